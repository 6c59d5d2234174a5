/* One frame, error or event on its way through a pipeline. It ends as the caller's result. */
#ifndef TC_PIPELINE_JOB_H
#define TC_PIPELINE_JOB_H

#include <stdatomic.h>

#include "vision/analyzer.h"

/* Something that results point into, and so must keep alive. */
typedef struct tc_shared {
    atomic_long references;
    void (*destroy)(struct tc_shared *shared);
} tc_shared;

static inline tc_shared *tc_shared_retain(tc_shared *shared) {
    atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

static inline void tc_shared_release(tc_shared *shared) {
    if (shared && atomic_fetch_sub_explicit(&shared->references, 1, memory_order_acq_rel) == 1)
        shared->destroy(shared);
}

typedef struct tc_job {
    tiercel_result result;
    struct tc_job *next;
    struct tc_feed *feed;        /* not valid once the job is done */
    tc_frame *frame;             /* NULL for an error or an event, and once the job is done */
    int32_t share;               /* of a batch, in TC_WHOLE_BATCH parts */
    double due;                  /* when it has waited long enough for others to join its batch */
    void (*release)(void *user); /* of a submitted frame */
    tc_shared *models;
    void *findings, *pixels, *points;
    tiercel_error error;
    char name[];
} tc_job;

typedef struct tc_job_queue {
    tc_job *first, *last;
    int32_t count;
} tc_job_queue;

/* Gives NULL when out of memory. */
tc_job *tc_job_create(const char *name);

/* Gives the frame back to its decoder or its caller. */
void tc_job_release_frame(tc_job *job);
void tc_job_free(tc_job *job);

void tc_job_push(tc_job_queue *queue, tc_job *job);
tc_job *tc_job_pop(tc_job_queue *queue);
void tc_job_free_all(tc_job_queue *queue);

/* How many of the caller's callbacks this thread is inside. */
extern _Thread_local int tc_callback_depth;

#endif
