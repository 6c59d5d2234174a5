#include "engine/timing.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "engine/describe.h"

void tc_fill_with_noise(uint8_t *bytes, size_t count) {
    uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        bytes[i] = (uint8_t)(state >> 24);
    }
}

int32_t tc_runs_within(double seconds, double each) {
    return (int32_t)fmin(fmax(seconds / fmax(each, 1e-9), 3.0), TC_MAX_TIMED_RUNS);
}

static int compare_seconds(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

void tc_report_latencies(tiercel_bench_report *report, double *seconds, int32_t count) {
    qsort(seconds, (size_t)count, sizeof *seconds, compare_seconds);
    report->runs = count;
    report->fastest = seconds[0];
    report->median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2.0;
    report->p90 = seconds[(count * 90 + 99) / 100 - 1];
    report->p99 = seconds[(count * 99 + 99) / 100 - 1];
}

static tiercel_status fill_input(tc_timer *timer, tiercel_error *error) {
    const tc_tensor input = tc_network_tensor(timer->network, &timer->network->plan->input);
    const size_t bytes = (size_t)input.sample_stride * (size_t)timer->network->capacity;
    uint8_t *pixels = tc_malloc(bytes, 1);
    if (!pixels)
        return tc_out_of_memory(error);
    tc_fill_with_noise(pixels, bytes);
    for (size_t i = 3; i < bytes; i += 4)
        pixels[i] = 0;
    tiercel_status status =
        tc_copy_bytes(timer->device, timer->queue, input.data, pixels, bytes, error);
    if (status == TIERCEL_OK)
        status = timer->device->ops->queue_finish(timer->device, timer->queue, error);
    tc_free(pixels);
    return status;
}

static tiercel_status run(tc_timer *timer, tiercel_error *error) {
    return timer->ops->run(timer->network, timer->queue, TC_STAGE_TRUNK, timer->network->capacity,
                           NULL, error);
}

tiercel_status tc_timer_open(tc_timer *timer, const tc_network_ops *ops, tc_network *network,
                             tiercel_error *error) {
    tc_device *device = network->device;
    *timer = (tc_timer){.device = device, .ops = ops, .network = network};
    TC_TRY(device->ops->queue_create(device, &timer->queue, error));
    for (size_t i = 0; i < TC_COUNT_OF(timer->events); i++)
        TC_TRY(device->ops->event_create(device, &timer->events[i], true, error));
    TC_TRY(fill_input(timer, error));
    TC_TRY(run(timer, error));
    return device->ops->queue_finish(device, timer->queue, error);
}

void tc_timer_close(tc_timer *timer) {
    tc_device *device = timer->device;
    if (!device)
        return;
    if (timer->queue)
        device->ops->queue_finish(device, timer->queue, NULL);
    timer->ops->close(timer->network);
    for (size_t i = 0; i < TC_COUNT_OF(timer->events); i++)
        device->ops->event_destroy(device, timer->events[i]);
    device->ops->queue_destroy(device, timer->queue);
    *timer = (tc_timer){0};
}

/*
 * Times `count` intervals of `runs` batches each. On a GPU all are queued behind one more batch
 * before any is waited for, so that they hold the device's time and none of the host's.
 */
static tiercel_status time_intervals(tc_timer *timer, int32_t count, int32_t runs, double *seconds,
                                     tiercel_error *error) {
    tc_device *device = timer->device;
    if (device->is_gpu)
        TC_TRY(run(timer, error));
    TC_TRY(device->ops->event_record(device, timer->events[0], timer->queue, error));
    for (int32_t i = 1; i <= count; i++) {
        for (int32_t k = 0; k < runs; k++)
            TC_TRY(run(timer, error));
        TC_TRY(device->ops->event_record(device, timer->events[i], timer->queue, error));
    }
    TC_TRY(device->ops->event_wait(device, timer->events[count], true, error));
    for (int32_t i = 0; i < count; i++)
        TC_TRY(device->ops->event_seconds(device, timer->events[i], timer->events[i + 1],
                                          &seconds[i], error));
    return TIERCEL_OK;
}

tiercel_status tc_timer_measure(tc_timer *timer, double seconds, tiercel_bench_report *report,
                                tiercel_error *error) {
    const int32_t at_once = (int32_t)TC_COUNT_OF(timer->events) - 1;
    double latencies[TC_MAX_TIMED_RUNS], each, total;
    TC_TRY(time_intervals(timer, 1, 1, &each, error));
    const int32_t warm_up = tc_runs_within(seconds * 0.2, each);
    TC_TRY(time_intervals(timer, 1, warm_up, &total, error));
    const int32_t count = tc_runs_within(seconds * 0.5, total / warm_up);
    for (int32_t done = 0; done < count; done += at_once)
        TC_TRY(time_intervals(timer, count - done < at_once ? count - done : at_once, 1,
                              latencies + done, error));
    tc_report_latencies(report, latencies, count);
    const int32_t steady = tc_runs_within(seconds * 0.3, report->median);
    TC_TRY(time_intervals(timer, 1, steady, &total, error));
    report->steady = total / steady;
    return TIERCEL_OK;
}

tiercel_status tc_timer_profile(tc_timer *timer, const tiercel_plan **description,
                                tiercel_error *error) {
    const tc_plan *plan = timer->network->plan;
    tc_step_profile *steps = tc_calloc((size_t)plan->step_count, sizeof *steps);
    if (!steps)
        return tc_out_of_memory(error);
    const tc_plan_profile profile = {timer->device, timer->network->capacity, steps};
    tiercel_status status =
        timer->ops->profile(timer->network, timer->queue, profile.batch, steps, error);
    if (status == TIERCEL_OK)
        status = tc_describe_plan(description, plan, plan, &profile, error);
    tc_free(steps);
    return status;
}
