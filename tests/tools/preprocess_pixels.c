/*
 * preprocess_pixels DEVICE WIDTH HEIGHT X Y W H OUT_WIDTH OUT_HEIGHT FIT
 *
 * Reads packed RGB, and writes 16 views of its region as packed RGB: each quarter turn with no
 * flip, flip_x, flip_y and both.
 */
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"

enum {
    VIEWS = 16,
};

static tiercel_status run(const char *name, const int32_t *n, void *input, void *output,
                          tiercel_error *error) {
    tiercel_frame frames[VIEWS];
    tiercel_view views[VIEWS];
    for (int32_t i = 0; i < VIEWS; i++) {
        frames[i] = TIERCEL_FRAME(.width = n[0], .height = n[1], .planes = {input},
                                  .region = {n[2], n[3], n[4], n[5]}, .angle = 90 * (i >> 2));
        views[i] = TIERCEL_VIEW(.frame = &frames[i], .flip_x = i & 1, .flip_y = i & 2);
    }
    const tiercel_preprocessor_options options =
        TIERCEL_PREPROCESSOR_OPTIONS(.device = name, .width = n[6], .height = n[7],
                                     .fit = (tiercel_fit)n[8], .layout = TIERCEL_LAYOUT_NHWC,
                                     .type = TIERCEL_TYPE_UINT8, .fill = {114, 114, 114});
    tiercel_preprocessor *preprocessor;
    TC_TRY(tiercel_preprocessor_open(&preprocessor, &options, error));
    const tiercel_status status =
        tiercel_preprocess(preprocessor, views, VIEWS, output, NULL, NULL, error);
    tiercel_preprocessor_close(preprocessor);
    return status;
}

int main(int argc, char **argv) {
    int32_t n[9];
    if (argc != 11)
        return 2;
    for (int i = 0; i < 9; i++)
        n[i] = (int32_t)strtol(argv[i + 2], NULL, 10);
    const size_t in_bytes = (size_t)n[0] * n[1] * 3, out_bytes = (size_t)n[6] * n[7] * 3 * VIEWS;
    tiercel_error error = {.message = "too few pixels"};
    tc_device *device = NULL;
    void *memory = NULL;
    const bool done = tc_open_device(&device, argv[1], 1, (tc_notifier){0}, &error) == TIERCEL_OK &&
                      device->ops->alloc(device, &memory, out_bytes + in_bytes, TC_MEMORY_PINNED,
                                         &error) == TIERCEL_OK &&
                      fread((char *)memory + out_bytes, 1, in_bytes, stdin) == in_bytes &&
                      run(argv[1], n, (char *)memory + out_bytes, memory, &error) == TIERCEL_OK;
    if (done)
        fwrite(memory, 1, out_bytes, stdout);
    else
        fprintf(stderr, "%s\n", error.message);
    if (device) {
        device->ops->free(device, memory, TC_MEMORY_PINNED);
        device->ops->close(device);
    }
    return !done;
}
