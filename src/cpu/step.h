/* The ways in which the CPU runs a step. */
#ifndef TC_CPU_STEP_H
#define TC_CPU_STEP_H

#include "cpu/cpu.h"
#include "math/operation.h"

typedef struct tc_cpu_step tc_cpu_step;

typedef struct tc_cpu_kernel {
    const char *name;
    bool (*takes)(const tc_operation *operation);
    /* Sets the step's tasks, and its scratch and state if it needs them. */
    tiercel_status (*prepare)(tc_cpu_step *step, int32_t threads, tiercel_error *error);
    /* Tasks run in any order and at once. False: out of memory. */
    bool (*run)(const tc_cpu_step *step, int32_t sample, int64_t task, void *scratch);
    void (*release)(void *state); /* may be NULL */
} tc_cpu_kernel;

struct tc_cpu_step {
    tc_operation operation;
    const tc_cpu_kernel *kernel;
    int64_t tasks;        /* of one sample */
    size_t scratch_bytes; /* for each thread */
    void *state;
};

extern const tc_cpu_kernel tc_cpu_selection_kernel;
extern const tc_cpu_kernel tc_cpu_plain_kernel; /* takes every step */

#endif
