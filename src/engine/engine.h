/* A function from rows to rows on a device. The native engine is one like any other. */
#ifndef TC_ENGINE_ENGINE_H
#define TC_ENGINE_ENGINE_H

#include <pthread.h>

#include <tiercel/engine.h>

#include "base/limits.h"
#include "base/shared.h"
#include "device/device.h"

struct tiercel_engine {
    tc_shared shared;
    tc_device *device;
    tiercel_engine_info info;
    tiercel_device_info device_info;
    tiercel_tensor inputs[TC_MAX_TENSORS], outputs[TC_MAX_TENSORS];
    tiercel_engine_fn *run;
    void (*release)(void *user);
    void *user;
    pthread_mutex_t lock;
    tc_event *idle; /* follows the latest batch, whichever stream had it */
};

/* Takes over the device, also after a failure. The options have `run` and their batch. */
tiercel_status tc_engine_open(tiercel_engine **opened, tc_device *device,
                              const tiercel_engine_options *options, tiercel_error *error);

/* The same for options that have `path`. */
tiercel_status tc_engine_open_native(tiercel_engine **opened, tc_device *device,
                                     const tiercel_engine_options *options, tiercel_error *error);

tiercel_status tc_engine_run(tiercel_engine *engine, const tiercel_batch *batch,
                             tiercel_error *error);

/* 0 for an unknown type. */
size_t tc_type_size(tiercel_type type);

#endif
