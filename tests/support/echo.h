/* An engine for any device that gives back its two inputs, crossed, and a mark of its own. */
#ifndef TESTS_SUPPORT_ECHO_H
#define TESTS_SUPPORT_ECHO_H

#include <stdatomic.h>

#include <tiercel/tiercel.h>

#include "support/testing.h"

typedef struct echo {
    tc_device *device;
    uint8_t mark;
    void (*before)(struct echo *self); /* each batch */
    atomic_bool fails;
    atomic_int batches, releases;
} echo;

tiercel_engine_options echo_options(echo *self, int32_t batch);
tiercel_engine *open_echo(echo *self, int32_t batch);

/* Rows that no other `tag` has. */
void fill_echo_rows(void *wide, void *narrow, int32_t rows, uint32_t tag);
void fill_echo_ticket(tiercel_ticket *ticket, int32_t rows, uint32_t tag);

/* The mark of the one engine that answered exactly those rows, or else -1. */
int echo_mark(const void *narrow, const void *wide, const void *marks, int32_t rows, uint32_t tag);
int echo_ticket_mark(const tiercel_ticket *ticket, int32_t rows, uint32_t tag);

#endif
