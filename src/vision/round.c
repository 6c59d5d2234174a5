#include "vision/round.h"

#include "base/alloc.h"

tiercel_status tc_round_open(tc_round *round, const tc_group *group, tiercel_error *error) {
    tc_device *device = group->device;
    round->parts = tc_calloc((size_t)group->runner_count, sizeof *round->parts);
    if (!round->parts)
        return tc_out_of_memory(error);
    round->group = group;
    for (int32_t i = 0; i < group->runner_count; i++)
        round->parts[i].runner = group->runners[i];
    if (group->runner_count > 1) {
        TC_TRY(device->ops->queue_create(device, &round->queue, error));
        TC_TRY(device->ops->event_create(device, &round->joined, false, error));
    }
    return device->ops->event_create(device, &round->done, false, error);
}

static void drain(tc_round *round) {
    const tc_group *group = round->group;
    for (int32_t i = 0; i < group->runner_count; i++)
        tc_runner_drain(group->runners[i]);
    if (round->queue)
        (void)group->device->ops->queue_finish(group->device, round->queue, NULL);
}

void tc_round_close(tc_round *round) {
    if (!round->group)
        return;
    tc_device *device = round->group->device;
    drain(round);
    for (int32_t i = 0; i < round->group->runner_count; i++)
        tc_part_free(&round->parts[i]);
    tc_block_free(&round->pinned, device);
    tc_block_free(&round->memory, device);
    device->ops->event_destroy(device, round->joined);
    device->ops->event_destroy(device, round->done);
    device->ops->queue_destroy(device, round->queue);
    tc_free(round->subjects);
    tc_free(round->parts);
}

tiercel_status tc_round_resize(tc_round *round, int32_t count, tiercel_error *error) {
    if (!tc_reserve(&round->subjects, &round->subject_capacity, (size_t)count,
                    sizeof *round->subjects))
        return tc_out_of_memory(error);
    round->subject_count = count;
    return TIERCEL_OK;
}

static bool has_detections(const tc_part *part) {
    return part->pass_count > 0 && !tc_runner_classifies(part->runner);
}

/* How large a merge is. */
typedef struct merge_size {
    size_t passes, entries;
} merge_size;

static merge_size survey(const tc_round *round, tc_merge_job *job) {
    merge_size size = {0};
    for (int32_t i = 0; i < round->group->runner_count; i++) {
        const tc_part *part = &round->parts[i];
        if (!has_detections(part))
            continue;
        job->models |= size.passes > 0;
        for (int32_t pass = 0; pass < part->pass_count; pass++)
            job->slices |= part->planned[pass].sliced;
        size.passes += (size_t)part->pass_count;
        size.entries += part->store.detection_capacity;
    }
    job->scene_count = round->subject_count;
    return size;
}

static size_t carve_merge(tc_merge_job *job, char *base, merge_size size) {
    tc_carver carver = {base, 0};
    TC_CARVE(&carver, job->entries_used, 1);
    TC_CARVE(&carver, job->scenes, job->scene_count);
    TC_CARVE(&carver, job->passes, size.passes);
    TC_CARVE(&carver, job->entries, size.entries);
    return carver.bytes;
}

static void list_scenes(const tc_round *round, const tc_merge_job *staged) {
    int32_t count = 0;
    *staged->entries_used = 0;
    for (int32_t subject = 0; subject < round->subject_count; subject++) {
        const int32_t first = count;
        for (int32_t i = 0; i < round->group->runner_count; i++) {
            const tc_part *part = &round->parts[i];
            for (int32_t pass = part->firsts[subject];
                 has_detections(part) && pass < part->firsts[subject + 1]; pass++)
                staged->passes[count++] =
                    (tc_scene_pass){.pass = &part->sheet.passes[part->planned[pass].place]};
        }
        staged->scenes[subject] = (tc_scene){.first_pass = first, .pass_count = count - first};
    }
}

/* Leaves the job without scenes if there is nothing to merge. */
static tiercel_status send_scenes(tc_round *round, tc_queue *queue, tc_merge_job *job,
                                  tiercel_error *error) {
    tc_device *device = round->group->device;
    const merge_size size = survey(round, job), lists = {size.passes, 0};
    if (job->rule == TC_MERGE_NONE || !(job->slices || job->models))
        return TIERCEL_OK;
    tc_merge_job staged = *job;
    const size_t bytes = carve_merge(&staged, NULL, lists);
    TC_TRY(tc_block_reserve(&round->pinned, device, TC_MEMORY_PINNED, bytes, error));
    TC_TRY(tc_block_reserve(&round->memory, device, TC_MEMORY_DEVICE, carve_merge(job, NULL, size),
                            error));
    carve_merge(&staged, round->pinned.data, lists);
    carve_merge(job, round->memory.data, size);
    list_scenes(round, &staged);
    return tc_copy_bytes(device, queue, round->memory.data, round->pinned.data, bytes, error);
}

static tiercel_status join_parts(tc_round *round, tiercel_error *error) {
    tc_device *device = round->group->device;
    for (int32_t i = 0; round->queue && i < round->group->runner_count; i++) {
        if (!round->parts[i].lane)
            continue;
        TC_TRY(
            device->ops->event_record(device, round->joined, round->parts[i].lane->queue, error));
        TC_TRY(device->ops->queue_wait(device, round->queue, round->joined, error));
    }
    return TIERCEL_OK;
}

static tiercel_status enqueue(tc_round *round, tiercel_error *error) {
    const tc_group *group = round->group;
    tc_device *device = group->device;
    for (int32_t i = 0; i < group->runner_count; i++)
        TC_TRY(tc_part_begin(&round->parts[i], round->subjects, round->subject_count, error));
    for (int32_t i = 0; i < group->runner_count; i++)
        TC_TRY(tc_part_complete(&round->parts[i], error));
    const tc_lane *first = round->parts[0].lane ? round->parts[0].lane : group->runners[0]->lanes;
    tc_queue *queue = round->queue ? round->queue : first->queue;
    tc_merge_job merge = group->merge;
    TC_TRY(send_scenes(round, queue, &merge, error));
    TC_TRY(join_parts(round, error));
    if (merge.scenes)
        TC_TRY(device->vision->merge(device, queue, &merge, error));
    for (int32_t i = 0; i < group->runner_count; i++)
        if (has_detections(&round->parts[i]))
            TC_TRY(device->vision->publish(device, queue, &round->parts[i].store, error));
    return device->ops->event_record(device, round->done, queue, error);
}

/* After a failure the runners forget their needs, which may be what could not be met. */
static tiercel_status start_locked(tc_round *round, tiercel_error *error) {
    const tiercel_status status = enqueue(round, error);
    if (status == TIERCEL_OK)
        return status;
    drain(round);
    for (int32_t i = 0; i < round->group->runner_count; i++)
        round->group->runners[i]->needs = (tc_store_use){0};
    return status;
}

tiercel_status tc_round_start(tc_round *round, tiercel_error *error) {
    pthread_mutex_lock(round->group->lock);
    const tiercel_status status = start_locked(round, error);
    pthread_mutex_unlock(round->group->lock);
    return status;
}

static void raise_need(uint64_t *need, uint64_t needed) {
    if (needed > *need)
        *need = needed + needed / 2;
}

static tiercel_status redo_larger(tc_round *round, tiercel_error *error) {
    pthread_mutex_lock(round->group->lock);
    for (int32_t i = 0; i < round->group->runner_count; i++) {
        tc_store_use needed, *needs = &round->parts[i].runner->needs;
        tc_part_fitted(&round->parts[i], &needed);
        raise_need(&needs->detections, needed.detections);
        raise_need(&needs->tiles, needed.tiles);
        raise_need(&needs->words, needed.words);
    }
    const tiercel_status status = start_locked(round, error);
    pthread_mutex_unlock(round->group->lock);
    return status;
}

static bool all_fitted(const tc_round *round) {
    tc_store_use needed;
    for (int32_t i = 0; i < round->group->runner_count; i++)
        if (!tc_part_fitted(&round->parts[i], &needed))
            return false;
    return true;
}

tiercel_status tc_round_finish(tc_round *round, tiercel_error *error) {
    tc_device *device = round->group->device;
    for (;;) {
        TC_TRY(device->ops->event_wait(device, round->done, true, error));
        if (all_fitted(round))
            return TIERCEL_OK;
        TC_TRY(redo_larger(round, error));
    }
}
