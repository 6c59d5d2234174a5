#include "output/mot.h"

#include "base/alloc.h"

static tc_sequence *find(const tc_sequences *sequences, int64_t source_id) {
    for (size_t i = 0; i < sequences->count; i++)
        if (sequences->items[i].source_id == source_id)
            return &sequences->items[i];
    return NULL;
}

tc_sequence *tc_sequence_of(const tc_sequences *sequences, const tiercel_result *result) {
    tc_sequence *last = find(sequences, result->source_id);
    return last && last->still == result->still && (last->still || result->frame >= last->frame)
               ? last
               : NULL;
}

tiercel_status tc_sequence_start(tc_sequences *sequences, tc_sequence **started, const char *path,
                                 const tiercel_result *result, tiercel_error *error) {
    tc_sequence made = {.source_id = result->source_id, .still = result->still};
    if (!tc_reserve((void *)&sequences->items, &sequences->capacity, sequences->count + 1,
                    sizeof made))
        return tc_out_of_memory(error);
    made.path = path ? tc_strdup(path) : NULL;
    if (path && !made.path)
        return tc_out_of_memory(error);
    const tiercel_status status = path ? tc_sink_open(&made.sink, made.path, error) : TIERCEL_OK;
    if (status != TIERCEL_OK) {
        tc_free(made.path);
        return status;
    }
    *started = &sequences->items[sequences->count++];
    **started = made;
    return TIERCEL_OK;
}

void tc_put_mot(tc_text *text, tc_sequence *sequence, const tiercel_result *result) {
    sequence->frame = (result->still ? sequence->frame : result->frame) + 1;
    for (size_t i = 0; i < result->object_count; i++) {
        const tiercel_object *object = &result->objects[i];
        const float *box = object->box;
        const float values[] = {box[0], box[1], box[2] - box[0], box[3] - box[1], object->score};
        if (!object->track)
            continue;
        tc_put_integer(text, sequence->frame);
        tc_put(text, ",");
        tc_put_integer(text, object->track);
        for (size_t j = 0; j < TC_COUNT_OF(values); j++) {
            tc_put(text, ",");
            tc_put_decimal(text, values[j], j < 4 ? 3 : 6);
        }
        tc_put(text, ",-1,-1,-1\n");
    }
}

tiercel_status tc_sequence_end(tc_sequences *sequences, int64_t source_id, tiercel_error *error) {
    tc_sequence *ended = find(sequences, source_id);
    if (!ended)
        return TIERCEL_OK;
    const tiercel_status status = ended->path ? tc_sink_close(&ended->sink, error) : TIERCEL_OK;
    tc_free(ended->path);
    *ended = sequences->items[--sequences->count];
    return status;
}

tiercel_status tc_sequences_close(tc_sequences *sequences, tiercel_error *error) {
    tiercel_status first = TIERCEL_OK;
    while (sequences->count) {
        const tiercel_status status = tc_sequence_end(sequences, sequences->items->source_id,
                                                      first == TIERCEL_OK ? error : NULL);
        first = first == TIERCEL_OK ? status : first;
    }
    tc_free(sequences->items);
    *sequences = (tc_sequences){0};
    return first;
}
