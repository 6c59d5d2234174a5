/* Named ranges on a thread's timeline in Nsight Systems, in the NVTX domain "tiercel". */
#ifndef TC_BASE_TRACE_H
#define TC_BASE_TRACE_H

#include <stdint.h>

/* Ranges nest. `frames` is shown beside the name. Without a profiler, these return at once. */
void tc_trace_begin(const char *name, int32_t frames);
void tc_trace_end(void);

#endif
