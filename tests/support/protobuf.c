#include "support/protobuf.h"

#include <stdio.h>
#include <string.h>

#include "support/testing.h"

static void append(message *to, const void *bytes, size_t size) {
    assert_true(size <= sizeof to->bytes - to->size);
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void append_varint(message *to, uint64_t value) {
    for (; value > 127; value >>= 7)
        append(to, &(uint8_t){(uint8_t)(value | 128)}, 1);
    append(to, &(uint8_t){(uint8_t)value}, 1);
}

void add_number(message *to, int field, int64_t value) {
    append_varint(to, (uint64_t)field << 3);
    append_varint(to, (uint64_t)value);
}

void add_bytes(message *to, int field, const void *bytes, size_t size) {
    append_varint(to, (uint64_t)field << 3 | 2);
    append_varint(to, size);
    append(to, bytes, size);
}

void add_text(message *to, int field, const char *text) {
    add_bytes(to, field, text, strlen(text));
}

void add_message(message *to, int field, const message *inner) {
    add_bytes(to, field, inner->bytes, inner->size);
}

message onnx_node(const char *operation, const char *inputs, const char *output) {
    message node = {0};
    for (size_t length; (length = strcspn(inputs, " ")); inputs += length + (inputs[length] != 0))
        add_bytes(&node, 1, inputs, length);
    add_text(&node, 2, output);
    add_text(&node, 4, operation);
    return node;
}

void add_node(message *graph, const char *operation, const char *inputs, const char *output) {
    const message node = onnx_node(operation, inputs, output);
    add_message(graph, GRAPH_NODE, &node);
}

void add_value(message *graph, int field, const char *name, const int32_t *dims) {
    message shape = {0}, tensor = {0}, type = {0}, value = {0};
    for (; *dims; dims++) {
        message dim = {0};
        if (*dims > 0)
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

void write_onnx(const char *path, const message *graph, const char *const *metadata) {
    message opset = {0}, model = {0};
    add_number(&opset, 2, 13);
    add_number(&model, 1, 8);
    add_message(&model, 7, graph);
    add_message(&model, 8, &opset);
    for (; *metadata; metadata += 2) {
        message entry = {0};
        add_text(&entry, 1, metadata[0]);
        add_text(&entry, 2, metadata[1]);
        add_message(&model, 14, &entry);
    }
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(model.bytes, 1, model.size, file), model.size);
    assert_int_equal(fclose(file), 0);
}
