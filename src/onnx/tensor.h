/* The numbers of an ONNX tensor, from the model or from a file beside it. */
#ifndef TC_ONNX_TENSOR_H
#define TC_ONNX_TENSOR_H

#include <onnx.pb-c.h>

#include "graph/graph.h"

/*
 * The constant may point into `tensor`. `model_path` says which folder external data may come from.
 */
tiercel_status tc_onnx_read_tensor(tc_constant *constant, tc_heap *heap,
                                   const TcOnnx__Tensor *tensor, const char *model_path,
                                   tiercel_error *error);

#define tc_onnx_damaged(error, format, ...)                                                        \
    tc_fail(error, TIERCEL_ERROR_FORMAT, "the model is damaged: " format "; export it again",      \
            __VA_ARGS__)

#endif
