#include "support/colours.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "output/image_file.h"

/* A protocol buffer message. Every length here fits in two bytes. */
typedef struct message {
    uint8_t bytes[512];
    size_t size;
} message;

static void add_number(message *to, int field, uint8_t value) {
    to->bytes[to->size++] = (uint8_t)(field << 3);
    to->bytes[to->size++] = value;
}

static void add_bytes(message *to, int field, const void *bytes, size_t size) {
    to->bytes[to->size++] = (uint8_t)(field << 3 | 2);
    to->bytes[to->size++] = (uint8_t)(size | 0x80);
    to->bytes[to->size++] = (uint8_t)(size >> 7);
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void add_text(message *to, int field, const char *text) {
    add_bytes(to, field, text, strlen(text));
}

static void add_message(message *to, int field, const message *inner) {
    add_bytes(to, field, inner->bytes, inner->size);
}

static void add_node(message *graph, const char *operator, const char * input, const char *output) {
    message node = {0};
    add_text(&node, 1, input);
    add_text(&node, 2, output);
    add_text(&node, 4, operator);
    add_message(graph, 1, &node);
}

static void add_value(message *graph, int field, const char *name, const uint8_t *dims) {
    message shape = {0}, tensor = {0}, type = {0}, value = {0};
    for (; *dims; dims++) {
        message dim = {0};
        add_number(&dim, 1, *dims);
        add_message(&shape, 1, &dim);
    }
    add_number(&tensor, 1, 1);
    add_message(&tensor, 2, &shape);
    add_message(&type, 1, &tensor);
    add_text(&value, 1, name);
    add_message(&value, 2, &type);
    add_message(graph, field, &value);
}

static message colour_model(void) {
    message graph = {0}, opset = {0}, names = {0}, model = {0};
    add_node(&graph, "GlobalAveragePool", "images", "mean");
    add_node(&graph, "Flatten", "mean", "logits");
    add_value(&graph, 11, "images", (const uint8_t[]){1, 3, 8, 8, 0});
    add_value(&graph, 12, "logits", (const uint8_t[]){1, 3, 0});
    add_number(&opset, 2, 13);
    add_text(&names, 1, "names");
    add_text(&names, 2, "['red', 'green', 'blue']");
    add_number(&model, 1, 8);
    add_message(&model, 7, &graph);
    add_message(&model, 8, &opset);
    add_message(&model, 14, &names);
    return model;
}

tiercel_model *open_colour_model(void) {
    const message bytes = colour_model();
    char path[] = "/tmp/tiercel-XXXXXX";
    const int file = mkstemp(path);
    assert_int_equal(write(file, bytes.bytes, bytes.size), bytes.size);
    close(file);
    tiercel_model *model;
    tiercel_error error;
    assert_ok(tiercel_model_open(&model, path, NULL, &error));
    remove(path);
    return model;
}

void write_grey_png(char path[32]) {
    uint8_t pixels[8 * 8 * 3];
    tiercel_error error;
    memset(pixels, 128, sizeof pixels);
    snprintf(path, 32, "/tmp/tiercel-XXXXXX.png");
    close(mkstemps(path, 4));
    assert_ok(tc_write_image(path, &(tc_surface){pixels, 24, 8, 8}, &error));
}

static int brightness(intptr_t number) {
    return 16 + (int)(number % 59) * 4;
}

void make_colour_frame(colour_frame *made, intptr_t number) {
    for (size_t i = 0; i < sizeof made->pixels; i++)
        made->pixels[i] = (uint8_t)(i % 3 ? 0 : brightness(number));
    made->frame =
        TIERCEL_FRAME(.width = 8, .height = 8, .planes = {made->pixels}, .user = (void *)number);
}

bool is_own_answer(const tiercel_result *result) {
    if (result->top_count != 3 || strcmp(result->top[0].name, "red") != 0)
        return false;
    const double logit = log((double)result->top[0].score / result->top[1].score);
    return fabs(logit * 255.0 - brightness((intptr_t)result->user)) < 1.5;
}

const char *device_under_test(void) {
    const char *name = getenv("TIERCEL_TEST_DEVICE");
    return name ? name : "cpu";
}
