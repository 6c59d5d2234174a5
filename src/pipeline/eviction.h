/*
 * On some processors a GPU copies what has just been written at less than half speed, while it lies
 * in the caches of the cores that wrote it. Those can push it out.
 */
#ifndef TC_PIPELINE_EVICTION_H
#define TC_PIPELINE_EVICTION_H

#include "device/device.h"

/* Pushing is slower than copying, so it pays only if at least this many threads share a batch. */
#define TC_EVICTING_THREADS 4

typedef enum tc_eviction {
    TC_EVICT_NOTHING,
    TC_EVICT_TO_SHARED_CACHE,
    TC_EVICT_TO_MEMORY,
} tc_eviction;

/* Times each way that this processor has, with a copy from pinned memory that it may overwrite. */
tiercel_status tc_choose_eviction(tc_eviction *chosen, tc_device *device, tc_queue *queue,
                                  tc_copy copy, tiercel_error *error);

void tc_evict(tc_eviction way, void *start, size_t bytes);

#endif
