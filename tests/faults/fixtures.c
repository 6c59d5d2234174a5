#include "faults/fixtures.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/colours.h"
#include "support/protobuf.h"

enum {
    CHANNELS = 8,
    ONNX_FLOAT = 1,
    ONNX_INT64 = 7,
    ONNX_INTS = 7,
};

static char home[] = "/tmp/tiercel-XXXXXX";
static uint8_t noise[FRAME_HEIGHT][FRAME_WIDTH][3];

static void add_constant(message *graph, const char *name, int type, const int32_t *dims,
                         const void *values) {
    message tensor = {0};
    size_t bytes = type == ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    for (; *dims; bytes *= (size_t)*dims++)
        add_number(&tensor, 1, *dims);
    add_number(&tensor, 2, type);
    add_text(&tensor, 8, name);
    add_bytes(&tensor, 9, values, bytes);
    add_message(graph, GRAPH_CONSTANT, &tensor);
}

static void add_repeated(message *node, const char *name, int32_t value, int32_t count) {
    message attribute = {0};
    add_text(&attribute, 1, name);
    while (count--)
        add_number(&attribute, 8, value);
    add_number(&attribute, 20, ONNX_INTS);
    add_message(node, 5, &attribute);
}

/* The weights are so small that the bias decides. */
static void add_conv(message *graph, const char *input, const char *output, int32_t inputs,
                     int32_t side, int32_t stride, const float bias[CHANNELS]) {
    float weights[CHANNELS * CHANNELS * 9];
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++)
        weights[i] = 0x1p-10F;
    char names[3][64];
    snprintf(names[0], sizeof *names, "%s.weights", output);
    snprintf(names[1], sizeof *names, "%s.bias", output);
    snprintf(names[2], sizeof *names, "%s %s.weights %s.bias", input, output, output);
    add_constant(graph, names[0], ONNX_FLOAT, (int32_t[]){CHANNELS, inputs, side, side, 0},
                 weights);
    add_constant(graph, names[1], ONNX_FLOAT, (int32_t[]){CHANNELS, 0}, bias);
    message node = onnx_node("Conv", names[2], output);
    add_repeated(&node, "strides", stride, 2);
    add_repeated(&node, "pads", side / 2, 4);
    add_message(graph, GRAPH_NODE, &node);
}

static void write_finder(const char *path, int32_t side, const char *usual_size) {
    const float ones[CHANNELS] = {1, 1, 1, 1, 1, 1, 1, 1};
    message graph = {0};
    add_conv(&graph, "images", "stem", 3, 3, 2, ones);
    add_node(&graph, "Sigmoid", "stem", "gate");
    add_node(&graph, "Mul", "stem gate", "half");
    add_conv(&graph, "half", "prototypes", CHANNELS, 3, 2, ones);
    add_conv(&graph, "prototypes", "coefficients", CHANNELS, 1, 2, ones);
    add_conv(&graph, "prototypes", "boxes", CHANNELS, 1, 2,
             (float[]){16.5F, 16.5F, 20, 20, 0.75F, 0, 0, 0});
    message join = onnx_node("Concat", "boxes coefficients", "cells"), axis = {0};
    add_text(&axis, 1, "axis");
    add_number(&axis, 3, 1);
    add_number(&axis, 20, 2);
    add_message(&join, 5, &axis);
    add_message(&graph, GRAPH_NODE, &join);
    add_constant(&graph, "flat", ONNX_INT64, (int32_t[]){3, 0}, (int64_t[]){1, 2 * CHANNELS, -1});
    add_node(&graph, "Reshape", "cells flat", "anchors");
    add_value(&graph, GRAPH_INPUT, "images", (int32_t[]){1, 3, side, side, 0});
    add_value(&graph, GRAPH_OUTPUT, "anchors", (int32_t[]){1, -1, -1, 0});
    add_value(&graph, GRAPH_OUTPUT, "prototypes", (int32_t[]){1, -1, -1, -1, 0});
    write_onnx(path, &graph,
               (const char *const[]){"task", "segment", "stride", "32", "imgsz", usual_size,
                                     "names", "{0: 'cat', 1: 'dog', 2: 'fox', 3: 'owl'}", NULL});
}

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static void write_pictures(const char *path, int64_t frames) {
    tiercel_error error;
    tiercel_writer *writer;
    assert_ok(tiercel_writer_open(
        &writer, &TIERCEL_WRITER_OPTIONS(.format = TIERCEL_OUTPUT_DRAWING, .path = path), &error));
    for (int64_t frame = 0; frame < frames; frame++) {
        const tiercel_result result = cat_result(frame, frames == 1);
        assert_ok(tiercel_writer_write(writer, &result, &error));
    }
    assert_ok(tiercel_writer_close(writer, &error));
}

int make_fixtures(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        ((uint8_t *)noise)[i] = (uint8_t)random_bits(&seed);
    assert_true(mkdtemp(home) && chdir(home) == 0 && mkdir("folder", 0700) == 0);
    write_finder("fixed.onnx", 64, "64");
    write_finder("dynamic.onnx", -1, "64");
    write_finder("large.onnx", 320, "320");
    write_finder("large-dynamic.onnx", -1, "320");
    write_colour_model("colours.onnx");
    write_text("names.txt", "cat\ndog\nfox\nowl\n");
    write_text(
        "labels.json",
        "{\"images\": [{\"id\": 1, \"file_name\": \"a.jpg\", \"width\": 96, \"height\": 64}],"
        " \"categories\": [{\"id\": 1, \"name\": \"cat\"}], \"annotations\": ["
        "{\"image_id\": 1, \"category_id\": 1, \"bbox\": [1, 4, 2, 8], \"area\": 16,"
        " \"segmentation\": [[1, 4, 3, 4, 3, 12, 1, 12]]},"
        "{\"image_id\": 1, \"category_id\": 1, \"bbox\": [0, 0, 1, 8], \"iscrowd\": 1,"
        " \"area\": 8, \"segmentation\": {\"size\": [64, 96], \"counts\": [0, 8, 6136]}}]}");
    write_pictures("clip.mp4", 2);
    write_pictures("folder/a.jpg", 1);
    write_pictures("folder/b.png", 1);
    const uint8_t one_pixel[58] = {
        'B', 'M', 58, [10] = 54, [14] = 40, [18] = 1, [22] = 1, [26] = 1, [28] = 24};
    write_file("folder/c.bmp", one_pixel, sizeof one_pixel);
    write_text("list.txt", "folder\nclip.mp4\n");
    return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type, (void)place;
    return remove(path);
}

void remove_folder(const char *path) {
    (void)nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int remove_fixtures(void **state) {
    (void)state;
    remove_folder(home);
    return 0;
}

tiercel_frame noise_frame(void) {
    return TIERCEL_FRAME(.width = FRAME_WIDTH, .height = FRAME_HEIGHT, .planes = {noise});
}

tiercel_result cat_result(int64_t frame, bool still) {
    static const uint32_t runs[] = {68, 8, 56, 8, FRAME_WIDTH * FRAME_HEIGHT - 140};
    static const tiercel_object cat = {
        .box = {1, 4, 3, 12}, .score = 0.75F, .name = "cat", .mask = {runs, 5}, .track = 1};
    return (tiercel_result){
        .source = still ? "a.jpg" : "a.mp4",
        .source_id = still ? 1 : 2,
        .frame = frame,
        .time = (double)frame / 25,
        .width = FRAME_WIDTH,
        .height = FRAME_HEIGHT,
        .objects = &cat,
        .object_count = 1,
        .frame_rate = still ? 0 : 25,
        .still = still,
        .pixels = **noise,
    };
}
