/* Writing small ONNX files by hand. */
#ifndef TESTS_SUPPORT_PROTOBUF_H
#define TESTS_SUPPORT_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

/* Starts as zeros. */
typedef struct message {
    uint8_t bytes[8192];
    size_t size;
} message;

enum {
    GRAPH_NODE = 1,
    GRAPH_CONSTANT = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
};

void add_number(message *to, int field, int64_t value);
void add_bytes(message *to, int field, const void *bytes, size_t size);
void add_text(message *to, int field, const char *text);
void add_message(message *to, int field, const message *inner);

/* `inputs` are separated by spaces. The node is still to be added to its graph. */
message onnx_node(const char *operation, const char *inputs, const char *output);
void add_node(message *graph, const char *operation, const char *inputs, const char *output);

/* A graph's input or output, in FP32. `dims` end with 0, and -1 leaves one open. */
void add_value(message *graph, int field, const char *name, const int32_t *dims);

/* `metadata` holds keys and values in turn, and ends with NULL. */
void write_onnx(const char *path, const message *graph, const char *const *metadata);

#endif
