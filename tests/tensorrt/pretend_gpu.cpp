// Stands in front of the plugin, whose entry is renamed, since the double takes host memory.
#include <tiercel/plugin.h>

extern "C" tiercel_status real_plugin_open(const tiercel_plugin_request *request,
                                           tiercel_engine_options *engine, tiercel_error *error);

tiercel_status tiercel_plugin_open(const tiercel_plugin_request *request,
                                   tiercel_engine_options *engine, tiercel_error *error) {
    tiercel_device_info device = *request->device;
    tiercel_plugin_request changed = *request;
    device.is_gpu = true;
    changed.device = &device;
    return real_plugin_open(&changed, engine, error);
}
