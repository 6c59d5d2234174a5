/*
 * run_rows MODEL DEVICE PRECISION BATCH ROWS
 *
 * Reads that many rows of each input in turn from standard input, and runs them through a batcher.
 * Writes a line for each output (name, integer or not, sides), and then the rows of each.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tiercel/tiercel.h>

#include "base/error.h"

static void print_outputs(const tiercel_engine_info *info, tiercel_ticket *ticket, size_t rows) {
    for (const tiercel_tensor *t = info->outputs; t < info->outputs + info->output_count; t++) {
        printf("%s %d", t->name, t->type == TIERCEL_TYPE_INT32);
        for (int32_t axis = 0; axis < t->rank; axis++)
            printf(" %d", t->dims[axis]);
        printf("\n");
    }
    for (size_t i = 0; i < info->output_count; i++)
        fwrite(tiercel_ticket_output(ticket, i), info->outputs[i].row_bytes, rows, stdout);
}

static tiercel_status run(const tiercel_engine_info *info, tiercel_ticket *ticket, size_t rows,
                          tiercel_error *error) {
    for (size_t i = 0; i < info->input_count; i++)
        if (fread(tiercel_ticket_input(ticket, i), info->inputs[i].row_bytes, rows, stdin) != rows)
            return tc_fail(error, TIERCEL_ERROR_IO, "too little of %s", info->inputs[i].name);
    TC_TRY(tiercel_ticket_submit(ticket, error));
    TC_TRY(tiercel_ticket_wait(ticket, TIERCEL_WAIT, error));
    print_outputs(info, ticket, rows);
    return TIERCEL_OK;
}

int main(int argc, char **argv) {
    if (argc != 6)
        return 2;
    const int32_t rows = (int32_t)strtol(argv[5], NULL, 10);
    const tiercel_engine_options options =
        TIERCEL_ENGINE_OPTIONS(.path = argv[1], .device = argv[2],
                               .batch = (int32_t)strtol(argv[4], NULL, 10),
                               .precision = strcmp(argv[3], "fp16") ? TIERCEL_PRECISION_FP32
                                                                    : TIERCEL_PRECISION_FP16);
    tiercel_error error;
    tiercel_engine *engine = NULL;
    tiercel_batcher *batcher = NULL;
    tiercel_ticket *ticket = NULL;
    tiercel_status status = tiercel_engine_open(&engine, &options, &error);
    if (status == TIERCEL_OK)
        status = tiercel_batcher_open(&batcher, &TIERCEL_BATCHER_OPTIONS(.engine = engine), &error);
    if (status == TIERCEL_OK)
        status = tiercel_batcher_reserve(batcher, rows, &ticket, TIERCEL_WAIT, &error);
    if (status == TIERCEL_OK)
        status = run(tiercel_engine_describe(engine), ticket, (size_t)rows, &error);
    if (status != TIERCEL_OK)
        fprintf(stderr, "%s\n", error.message);
    tiercel_ticket_release(ticket);
    tiercel_batcher_close(batcher);
    tiercel_engine_close(engine);
    return status != TIERCEL_OK;
}
