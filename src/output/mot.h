/* MOTChallenge's text format, in which a file holds the tracks of one sequence. */
#ifndef TC_OUTPUT_MOT_H
#define TC_OUTPUT_MOT_H

#include <tiercel/result.h>

#include "output/sink.h"

typedef struct tc_sequence {
    int64_t source_id;
    int64_t frame; /* the last one written, from 1 */
    bool still;
    char *path; /* with `sink`, if the sequence has a file of its own */
    tc_sink sink;
} tc_sequence;

/* Those that are being written: at most one for each source. Start from zero. */
typedef struct tc_sequences {
    tc_sequence *items;
    size_t count, capacity;
} tc_sequences;

/* The one that the result carries on, or NULL. A source's images are one sequence. */
tc_sequence *tc_sequence_of(const tc_sequences *sequences, const tiercel_result *result);

/* `path` may be NULL. The source must have no sequence. */
tiercel_status tc_sequence_start(tc_sequences *sequences, tc_sequence **started, const char *path,
                                 const tiercel_result *result, tiercel_error *error);

/* Appends a line for each object that has an id. */
void tc_put_mot(tc_text *text, tc_sequence *sequence, const tiercel_result *result);

/* Does nothing if the source has no sequence. */
tiercel_status tc_sequence_end(tc_sequences *sequences, int64_t source_id, tiercel_error *error);

/* Ends them all, and gives the first failure. */
tiercel_status tc_sequences_close(tc_sequences *sequences, tiercel_error *error);

#endif
