#include "base/alloc.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool byte_count(size_t count, size_t size, size_t *bytes) {
    if (__builtin_mul_overflow(count, size, bytes) || *bytes > PTRDIFF_MAX)
        return false;
    if (*bytes == 0)
        *bytes = 1;
    return true;
}

void *tc_calloc(size_t count, size_t size) {
    size_t bytes;
    return byte_count(count, size, &bytes) ? calloc(1, bytes) : NULL;
}

void *tc_malloc(size_t count, size_t size) {
    size_t bytes;
    return byte_count(count, size, &bytes) ? malloc(bytes) : NULL;
}

void *tc_malloc_aligned(size_t bytes) {
    void *memory = NULL;
    return byte_count(bytes, 1, &bytes) && posix_memalign(&memory, 256, bytes) == 0 ? memory : NULL;
}

char *tc_strdup(const char *text) {
    const size_t size = strlen(text) + 1;
    char *copy = tc_malloc(size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

void tc_free(void *memory) {
    free(memory);
}

bool tc_reserve(void *array, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity)
        return true;
    const size_t grown = count > *capacity * 2 ? count : *capacity * 2;
    size_t bytes;
    if (!byte_count(grown, size, &bytes))
        return false;
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, bytes);
    if (!items)
        return false;
    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return true;
}
