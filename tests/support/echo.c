#include "support/echo.h"

#include <stdio.h>

static const tiercel_tensor inputs[] = {{"wide", TIERCEL_TYPE_INT64, .rank = 0},
                                        {"narrow", TIERCEL_TYPE_UINT8, 1, .dims = {3}}};
static const tiercel_tensor outputs[] = {{"narrow", TIERCEL_TYPE_UINT8, 1, .dims = {3}},
                                         {"wide", TIERCEL_TYPE_INT64, .rank = 0},
                                         {"mark", TIERCEL_TYPE_UINT8, .rank = 0}};

static tiercel_status run(void *user, const tiercel_batch *batch, tiercel_error *error) {
    echo *self = user;
    tc_device *device = self->device;
    const size_t rows = (size_t)batch->rows;
    self->batches++;
    if (self->before)
        self->before(self);
    if (self->fails) {
        snprintf(error->message, sizeof error->message, "as planned");
        return TIERCEL_ERROR_NUMERIC;
    }
    TC_TRY(
        tc_copy_bytes(device, batch->stream, batch->outputs[0], batch->inputs[1], rows * 3, error));
    TC_TRY(
        tc_copy_bytes(device, batch->stream, batch->outputs[1], batch->inputs[0], rows * 8, error));
    return device->ops->fill(device, batch->stream, batch->outputs[2], self->mark, rows, error);
}

static void release(void *user) {
    ((echo *)user)->releases++;
}

tiercel_engine_options echo_options(echo *self, int32_t batch) {
    return TIERCEL_ENGINE_OPTIONS(.device = self->device->is_gpu ? "cuda" : "cpu", .batch = batch,
                                  .run = run, .inputs = inputs, .input_count = 2,
                                  .outputs = outputs, .output_count = 3, .user = self,
                                  .release = release);
}

tiercel_engine *open_echo(echo *self, int32_t batch) {
    const tiercel_engine_options options = echo_options(self, batch);
    tiercel_engine *engine;
    tiercel_error error;
    assert_ok(tiercel_engine_open(&engine, &options, &error));
    return engine;
}

void fill_echo_rows(void *wide, void *narrow, int32_t rows, uint32_t tag) {
    for (int32_t i = 0; i < rows; i++)
        ((int64_t *)wide)[i] = (int64_t)tag << 16 | i;
    for (uint32_t i = 0; i < 3 * (uint32_t)rows; i++)
        ((uint8_t *)narrow)[i] = (uint8_t)(tag * 7 + i);
}

void fill_echo_ticket(tiercel_ticket *ticket, int32_t rows, uint32_t tag) {
    fill_echo_rows(tiercel_ticket_input(ticket, 0), tiercel_ticket_input(ticket, 1), rows, tag);
}

int echo_mark(const void *narrow, const void *wide, const void *marks, int32_t rows, uint32_t tag) {
    const uint8_t *mark = marks;
    if (!narrow || !wide || !marks)
        return -1;
    for (int32_t i = 0; i < rows; i++)
        if (((const int64_t *)wide)[i] != ((int64_t)tag << 16 | i) || mark[i] != mark[0])
            return -1;
    for (uint32_t i = 0; i < 3 * (uint32_t)rows; i++)
        if (((const uint8_t *)narrow)[i] != (uint8_t)(tag * 7 + i))
            return -1;
    return mark[0];
}

int echo_ticket_mark(const tiercel_ticket *ticket, int32_t rows, uint32_t tag) {
    return echo_mark(tiercel_ticket_output(ticket, 0), tiercel_ticket_output(ticket, 1),
                     tiercel_ticket_output(ticket, 2), rows, tag);
}
