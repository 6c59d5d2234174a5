/*
 * Resizes packed RGB from standard input with the CPU's warp, and writes R, G, B, 0.
 *
 * usage: resize_pixels linear|antialiased WIDTH HEIGHT NEW_WIDTH NEW_HEIGHT
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "cpu/cpu.h"
#include "device/warp.h"

static tc_rect rect_from(char **sides) {
    return (tc_rect){0, 0, (int32_t)strtol(sides[0], NULL, 10),
                     (int32_t)strtol(sides[1], NULL, 10)};
}

int main(int count, char **arguments) {
    tc_device *device;
    if (count != 6 || tc_cpu_open(&device, 1, NULL) != TIERCEL_OK)
        return 2;
    const tc_warp_filter filter = arguments[1][0] == 'a' ? TC_FILTER_ANTIALIASED : TC_FILTER_LINEAR;
    const tc_rect from = rect_from(arguments + 2), to = rect_from(arguments + 4);
    const size_t old_pixels = (size_t)from.width * (size_t)from.height;
    const size_t new_pixels = (size_t)to.width * (size_t)to.height;
    uint8_t *input = tc_malloc(old_pixels, 3);
    const tc_warp_job job = {
        .picture =
            {{input}, {3 * from.width}, from.width, from.height, .format = TIERCEL_FORMAT_RGB},
        .source = from,
        .target = to,
    };
    const tc_tensor output = {
        tc_malloc(new_pixels, 4), 0, {TC_U8, 3, {to.height, to.width, 3}, {4 * to.width, 4, 1}}};
    const bool succeeded =
        input && output.data && fread(input, 3, old_pixels, stdin) == old_pixels &&
        device->warp->warp(device, NULL, &job, 1, filter, &output, NULL) == TIERCEL_OK &&
        fwrite(output.data, 4, new_pixels, stdout) == new_pixels;
    tc_free(input);
    tc_free(output.data);
    device->ops->close(device);
    return succeeded ? 0 : 1;
}
