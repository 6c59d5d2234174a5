#include "engine/engine.h"

#include <string.h>

#include "api/api.h"

enum {
    DEFAULT_BATCH = 256
};

static tiercel_status check_options(const tiercel_engine_options *options, tiercel_error *error) {
    if (!options->path == !options->run)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT, "give an engine either `path` or `run`");
    if (options->run && (!options->device || !strcmp(options->device, "auto")))
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT,
                       "name the device whose memory `run` expects: cpu, cuda or cuda:N");
    if (options->batch < 0 || options->batch > TC_MAX_ENGINE_BATCH)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT, "a batch of %d is outside 1 to %d",
                       options->batch, TC_MAX_ENGINE_BATCH);
    if (options->threads < 0 || (unsigned)options->precision > TIERCEL_PRECISION_FP32)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT,
                       "threads may not be negative, and precision must be a tiercel_precision");
    return TIERCEL_OK;
}

tiercel_status tiercel_engine_open(tiercel_engine **engine, const tiercel_engine_options *options,
                                   tiercel_error *error) {
    TC_REQUIRE(engine);
    *engine = NULL;
    TC_REQUIRE(options);
    tiercel_engine_options ours;
    TC_TRY(TC_READ_STRUCT(tiercel_engine_options, &ours, options));
    TC_TRY(check_options(&ours, error));
    ours.batch = ours.batch ? ours.batch : DEFAULT_BATCH;
    tc_device *device;
    TC_TRY(tc_open_device(&device, ours.device, ours.run ? 1 : ours.threads,
                          (tc_notifier){ours.notice, ours.notice_user}, error));
    TC_TRY((ours.run ? tc_engine_open : tc_engine_open_native)(engine, device, &ours, error));
    (*engine)->device_info = tc_describe_device(device);
    return TIERCEL_OK;
}

const tiercel_engine_info *tiercel_engine_describe(const tiercel_engine *engine) {
    return engine ? &engine->info : NULL;
}

tiercel_status tc_check_rows(int32_t rows, int32_t capacity, tiercel_error *error) {
    if (rows < 1 || rows > capacity)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT,
                       "%d rows are outside 1 to the engine's batch of %d", rows, capacity);
    return TIERCEL_OK;
}

tiercel_status tiercel_engine_run(tiercel_engine *engine, const tiercel_batch *batch,
                                  tiercel_error *error) {
    TC_REQUIRE(engine);
    TC_REQUIRE(batch);
    tiercel_batch ours;
    TC_TRY(TC_READ_STRUCT(tiercel_batch, &ours, batch));
    TC_TRY(tc_check_rows(ours.rows, engine->info.batch, error));
    const void *const *inputs = ours.inputs;
    void *const *outputs = ours.outputs;
    for (size_t i = 0; i < engine->info.input_count; i++)
        TC_REQUIRE(inputs && inputs[i]);
    for (size_t i = 0; i < engine->info.output_count; i++)
        TC_REQUIRE(outputs && outputs[i]);
    return tc_engine_run(engine, &ours, error);
}

void tiercel_engine_close(tiercel_engine *engine) {
    if (engine)
        tc_shared_release(&engine->shared);
}
