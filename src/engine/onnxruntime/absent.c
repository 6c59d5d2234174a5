/* Stands in for ONNX Runtime in a build that did not have its headers. */
#include "engine/onnxruntime/session.h"

tiercel_status tc_onnxruntime_open(tc_device *device, const tiercel_plugin_request *request,
                                   tiercel_engine_options *engine, tiercel_error *error) {
    (void)device, (void)request, (void)engine;
    return tc_fail(error, TIERCEL_ERROR_UNSUPPORTED,
                   "this build was made without ONNX Runtime's headers; docs/engines.md says how "
                   "to add them");
}
