#include "pipeline/eviction.h"

#include <math.h>

#include "base/clock.h"

enum {
    LINE_BYTES = 64,
    TRIAL_BYTES = 512 << 10, /* fit a core's cache, and outlast the start of a copy */
    TRIALS = 7,
};

#define LEAST_GAIN 0.1

#ifdef __x86_64__
#include <cpuid.h>

static bool is_available(tc_eviction way) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    (void)__get_cpuid_count(7, 0, &a, &b, &c, &d);
    return way == TC_EVICT_NOTHING || (way == TC_EVICT_TO_MEMORY ? b & bit_CLWB : c & bit_CLDEMOTE);
}

void tc_evict(tc_eviction way, void *start, size_t bytes) {
    for (size_t at = 0; way != TC_EVICT_NOTHING && at < bytes; at += LINE_BYTES)
        if (way == TC_EVICT_TO_MEMORY)
            __asm__ volatile("clwb %0" : : "m"(((char *)start)[at]));
        else
            __asm__ volatile("cldemote %0" : : "m"(((char *)start)[at]));
}
#else
static bool is_available(tc_eviction way) {
    return way == TC_EVICT_NOTHING;
}

void tc_evict(tc_eviction way, void *start, size_t bytes) {
    (void)way, (void)start, (void)bytes;
}
#endif

typedef struct trial {
    tc_device *device;
    tc_queue *queue;
    tc_event *done;
    tc_copy copy;
} trial;

/* Writes line by line, since memset may pass the cache by, and polls, since waking up is slow. */
static tiercel_status time_way(const trial *t, tc_eviction way, double *least,
                               tiercel_error *error) {
    const double start = tc_now();
    for (size_t at = 0; at < TRIAL_BYTES; at += LINE_BYTES)
        ((volatile char *)t->copy.from)[at] = 0;
    tc_evict(way, (void *)t->copy.from, TRIAL_BYTES);
    const double written = tc_now();
    TC_TRY(t->device->ops->copy(t->device, t->queue, &t->copy, error));
    TC_TRY(t->device->ops->event_record(t->device, t->done, t->queue, error));
    tiercel_status status;
    do
        status = t->device->ops->event_wait(t->device, t->done, false, error);
    while (status == TIERCEL_AGAIN);
    *least = fmin(*least, (written - start) / TC_EVICTING_THREADS + tc_now() - written);
    return status;
}

static tiercel_status compare_ways(const trial *t, tc_eviction *chosen, tiercel_error *error) {
    double best = INFINITY;
    for (tc_eviction way = TC_EVICT_NOTHING; way <= TC_EVICT_TO_MEMORY; way++) {
        double seconds = INFINITY;
        for (int i = is_available(way) ? TRIALS : 0; i > 0; i--)
            TC_TRY(time_way(t, way, &seconds, error));
        if (seconds < best) {
            best = way == TC_EVICT_NOTHING ? seconds * (1 - LEAST_GAIN) : seconds;
            *chosen = way;
        }
    }
    return TIERCEL_OK;
}

tiercel_status tc_choose_eviction(tc_eviction *chosen, tc_device *device, tc_queue *queue,
                                  tc_copy copy, tiercel_error *error) {
    *chosen = TC_EVICT_NOTHING;
    if (!device->is_gpu || copy.bytes < TRIAL_BYTES)
        return TIERCEL_OK;
    copy.bytes = TRIAL_BYTES;
    trial t = {device, queue, NULL, copy};
    TC_TRY(device->ops->event_create(device, &t.done, false, error));
    const tiercel_status status = compare_ways(&t, chosen, error);
    device->ops->event_destroy(device, t.done);
    return status;
}
