/* A growing text, with number and string formatting that knows no locale and needs no printf. */
#ifndef TC_OUTPUT_TEXT_H
#define TC_OUTPUT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/utf8.h"

/* Start from zero. Out of memory, `failed` is set and stays, so that it is checked only once. */
typedef struct tc_text {
    char *bytes;
    size_t size, capacity;
    bool failed;
} tc_text;

/* Room for `count` more bytes at the end, or NULL. The caller adds what it uses to `size`. */
char *tc_text_room(tc_text *text, size_t count);

static inline void tc_put_bytes(tc_text *text, const char *bytes, size_t count) {
    char *to = tc_text_room(text, count);
    if (to) {
        memcpy(to, bytes, count);
        text->size += count;
    }
}

static inline void tc_put(tc_text *text, const char *string) {
    tc_put_bytes(text, string, strlen(string));
}

void tc_put_integer(tc_text *text, int64_t value);

/* Rounded to at most `decimals` places, 1 to 9, and with at least one. Not finite: null. */
void tc_put_decimal(tc_text *text, double value, int decimals);

/* In quotes. Bytes that are not UTF-8 become U+FFFD. */
void tc_put_json_string(tc_text *text, const char *string);

#endif
