/* The files of a model: its own, and those of its external weights. */
#ifndef TC_ONNX_FILE_H
#define TC_ONNX_FILE_H

#include <onnx.pb-c.h>

#include "base/error.h"
#include "graph/heap.h"

/* The model has a graph, and belongs to `heap`, whose limit this sets from the file's size. */
tiercel_status tc_onnx_parse(const TcOnnx__Model **model, tc_heap *heap, const char *path,
                             tiercel_error *error);

/* What a tensor says about its external data, or NULL. */
const char *tc_onnx_external_field(const TcOnnx__Tensor *tensor, const char *key);

/* From a file in the model's folder or below it. `offset` may be NULL. Free also after a failure.
 */
tiercel_status tc_onnx_read_external(uint8_t **bytes, size_t count, const char *model_path,
                                     const char *location, const char *offset,
                                     tiercel_error *error);

#endif
