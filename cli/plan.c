/* The steps of a compiled network, as a table and as JSON. */
#include <math.h>

#include "cli.h"

static double floor_of(const tiercel_step *step) {
    return fmax(step->memory_floor_seconds, step->arithmetic_floor_seconds);
}

static void print_times(const tiercel_step *step) {
    if (step->seconds > 0)
        printf(" %9.1f", step->seconds * 1e6);
    else
        printf(" %9s", "fused");
    printf(" %8.1f %8.1f", step->memory_floor_seconds * 1e6, step->arithmetic_floor_seconds * 1e6);
    if (step->seconds > 0 && floor_of(step) > 0)
        printf(" %7.1f", step->seconds / floor_of(step));
    else
        printf(" %7s", "");
    printf("  %-30s ", step->kernel);
}

static void print_costs(const tiercel_step *step) {
    printf(" %9.1f %8.2f  %-8s ", step->flops * 1e-6, step->bytes * 1e-6, step->stage);
}

static void print_totals(const tiercel_plan *plan, bool timed) {
    tiercel_step total = {0};
    double floors = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        total.flops += plan->steps[i]->flops;
        total.bytes += plan->steps[i]->bytes;
        total.seconds += plan->steps[i]->seconds;
        floors += floor_of(plan->steps[i]);
    }
    printf("%zu steps, %.2f GFLOP, %.1f MB", plan->step_count, total.flops * 1e-9,
           total.bytes * 1e-6);
    if (timed)
        printf("; each timed alone, %.3f ms in all", total.seconds * 1e3);
    if (floors > 0)
        printf(", against a floor of %.3f ms", floors * 1e3);
    putchar('\n');
}

void print_steps(const tiercel_plan *plan, bool timed) {
    printf("\n%4s  %-25s %-12s", "step", "operation", "output");
    if (timed)
        printf(" %9s %8s %8s %7s  %-30s node\n", "us", "memory", "math", "x floor", "kernel");
    else
        printf(" %9s %8s  %-8s node\n", "MFLOP", "MB", "stage");
    for (size_t i = 0; i < plan->step_count; i++) {
        const tiercel_step *step = plan->steps[i];
        printf("%4zu  %-25s %-12s", i, step->operation, step->shape);
        (timed ? print_times : print_costs)(step);
        print_text(step->name, 0);
        putchar('\n');
    }
    print_totals(plan, timed);
}

json_t *steps_as_json(const tiercel_plan *plan, bool timed) {
    json_t *steps = json_array();
    for (size_t i = 0; i < plan->step_count; i++) {
        const tiercel_step *step = plan->steps[i];
        json_t *entry = json_pack("{s:o, s:s, s:s, s:s, s:f, s:f}", "node", json_text(step->name),
                                  "operation", step->operation, "output", step->shape, "stage",
                                  step->stage, "flops", step->flops, "bytes", step->bytes);
        if (timed)
            json_object_update_new(entry, json_pack("{s:s, s:f, s:f, s:f}", "kernel", step->kernel,
                                                    "ms", step->seconds * 1e3, "memory_floor_ms",
                                                    step->memory_floor_seconds * 1e3,
                                                    "arithmetic_floor_ms",
                                                    step->arithmetic_floor_seconds * 1e3));
        json_array_append_new(steps, entry);
    }
    return steps;
}
