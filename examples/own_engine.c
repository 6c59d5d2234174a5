/*
 * Your own function as the model, changed while the batcher stays open. With .device = "cuda" the
 * same function would get device pointers, and launch its kernels on batch->stream.
 *
 *     cc own_engine.c $(pkg-config --cflags --libs tiercel) -o own_engine
 */
#include <stdio.h>

#include <tiercel/tiercel.h>

static tiercel_status scale(void *factor, const tiercel_batch *batch, tiercel_error *error) {
    (void)error;
    const float *input = batch->inputs[0];
    float *output = batch->outputs[0];
    for (int32_t row = 0; row < batch->rows; row++)
        output[row] = input[row] * *(const float *)factor;
    return TIERCEL_OK;
}

/* Opens the batcher the first time, and swaps its engine after that. */
static tiercel_status use_factor(tiercel_batcher **batcher, float *factor, tiercel_error *error) {
    const tiercel_tensor number = {.type = TIERCEL_TYPE_FP32};
    const tiercel_engine_options options =
        TIERCEL_ENGINE_OPTIONS(.device = "cpu", .run = scale, .user = factor, .inputs = &number,
                               .input_count = 1, .outputs = &number, .output_count = 1);
    tiercel_engine *engine;
    tiercel_status status = tiercel_engine_open(&engine, &options, error);
    if (status == TIERCEL_OK && *batcher)
        status = tiercel_batcher_swap(*batcher, engine, error);
    else if (status == TIERCEL_OK)
        status = tiercel_batcher_open(batcher, &TIERCEL_BATCHER_OPTIONS(.engine = engine), error);
    tiercel_engine_close(engine); /* the batcher keeps it alive */
    return status;
}

int main(void) {
    float factors[] = {2, 10};
    tiercel_batcher *batcher = NULL;
    tiercel_error error;
    tiercel_status status = TIERCEL_OK;
    for (int i = 0; i < 2 && status == TIERCEL_OK; i++) {
        float input = 21, output;
        status = use_factor(&batcher, &factors[i], &error);
        if (status == TIERCEL_OK)
            status = tiercel_batcher_run(batcher, 1, (const void *[]){&input}, (void *[]){&output},
                                         TIERCEL_WAIT, &error);
        if (status == TIERCEL_OK)
            printf("%g\n", output);
    }
    if (status != TIERCEL_OK)
        fprintf(stderr, "%s\n", error.message);
    tiercel_batcher_close(batcher);
    return status != TIERCEL_OK;
}
