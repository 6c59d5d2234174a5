/* The library's pieces beside the pipeline. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "faults/fixtures.h"
#include "faults/scenarios.h"

#define SUCCEEDS(function, ...) succeeds(run, function(__VA_ARGS__, &run->error))

const char *model_path;

void plan_model(outcome *run) {
    const tiercel_model_options options =
        TIERCEL_MODEL_OPTIONS(.names_path = model_path ? NULL : "names.txt");
    tiercel_model *model;
    const tiercel_plan *plan;
    if (!SUCCEEDS(tiercel_model_open, &model, model_path ? model_path : "dynamic.onnx", &options))
        return;
    const tiercel_model_info *info = tiercel_model_describe(model);
    for (int32_t i = 0; i < info->class_count; i++)
        add_to_digest(run, info->names[i], strlen(info->names[i]));
    if (SUCCEEDS(tiercel_model_plan, model, TIERCEL_PRECISION_FP16, &plan)) {
        const size_t facts[] = {plan->step_count, plan->arena_bytes, plan->on_demand};
        add_to_digest(run, facts, sizeof facts);
        tiercel_plan_release(plan);
    }
    tiercel_model_close(model);
}

void *shared_output;

void preprocess_frames(outcome *run) {
    const tiercel_preprocessor_options options =
        TIERCEL_PREPROCESSOR_OPTIONS(.device = run->device, .width = 8, .height = 8,
                                     .type = TIERCEL_TYPE_UINT8, .threads = 1);
    const tiercel_frame frame = noise_frame();
    const tiercel_view views[] = {TIERCEL_VIEW(.frame = &frame),
                                  TIERCEL_VIEW(.frame = &frame, .flip_x = true)};
    tiercel_preprocessor *preprocessor;
    if (!SUCCEEDS(tiercel_preprocessor_open, &preprocessor, &options))
        return;
    memset(shared_output, 0, SHARED_OUTPUT_BYTES);
    for (size_t count = 1; count <= 2; count++)
        SUCCEEDS(tiercel_preprocess, preprocessor, views, count, shared_output, NULL, NULL);
    tiercel_preprocessor_close(preprocessor);
    add_to_digest(run, shared_output, SHARED_OUTPUT_BYTES);
}

void follow_points(outcome *run) {
    const tiercel_frame frame = noise_frame();
    tiercel_point_finder *finder;
    if (!SUCCEEDS(tiercel_point_finder_open, &finder,
                  &TIERCEL_POINT_FINDER_OPTIONS(.device = run->device, .threads = 1)))
        return;
    const tiercel_point *corners;
    tiercel_point ends[4];
    tiercel_flow_status statuses[4];
    size_t count;
    if (SUCCEEDS(tiercel_find_corners, finder, &frame, NULL,
                 &TIERCEL_CORNER_OPTIONS(.max_corners = 4), &corners, &count) &&
        SUCCEEDS(tiercel_follow_points, finder, &frame, &frame, NULL, corners, count, ends,
                 statuses))
        add_to_digest(run, ends, count * sizeof *ends);
    tiercel_point_finder_close(finder);
}

static void use_batcher(outcome *run, tiercel_batcher *batcher) {
    float pixels[3 * 8 * 8], means[3];
    for (size_t i = 0; i < TC_COUNT_OF(pixels); i++)
        pixels[i] = (float)(i >> 6);
    if (SUCCEEDS(tiercel_batcher_run, batcher, 1, (const void *[]){pixels}, (void *[]){means},
                 TIERCEL_WAIT))
        add_to_digest(run, means, sizeof means);
    tiercel_ticket *ticket;
    if (!SUCCEEDS(tiercel_batcher_reserve, batcher, 1, &ticket, TIERCEL_WAIT))
        return;
    memcpy(tiercel_ticket_input(ticket, 0), pixels, sizeof pixels);
    if (SUCCEEDS(tiercel_ticket_submit, ticket) &&
        SUCCEEDS(tiercel_ticket_wait, ticket, TIERCEL_WAIT))
        add_to_digest(run, tiercel_ticket_output(ticket, 0), sizeof means);
    tiercel_ticket_release(ticket);
}

void batch_rows(outcome *run) {
    const tiercel_engine_options options =
        TIERCEL_ENGINE_OPTIONS(.device = run->device, .batch = 2, .path = "colours.onnx",
                               .threads = 1, .precision = TIERCEL_PRECISION_FP32);
    tiercel_engine *engine;
    tiercel_batcher *batcher;
    if (!SUCCEEDS(tiercel_engine_open, &engine, &options))
        return;
    if (SUCCEEDS(tiercel_batcher_open, &batcher, &TIERCEL_BATCHER_OPTIONS(.engine = engine))) {
        use_batcher(run, batcher);
        tiercel_batcher_close(batcher);
    }
    tiercel_engine_close(engine);
}

void time_model(outcome *run) {
    tiercel_model_use use = TIERCEL_MODEL_USE();
    if (!SUCCEEDS(tiercel_model_open, &use.model, "colours.onnx", NULL))
        return;
    const tiercel_pipeline_options pipeline =
        TIERCEL_PIPELINE_OPTIONS(.models = &use, .model_count = 1, .device = run->device,
                                 .threads = 1, .precision = TIERCEL_PRECISION_FP32, .batch = 1);
    const tiercel_bench_report *report;
    if (SUCCEEDS(tiercel_bench, &TIERCEL_BENCH_OPTIONS(.pipeline = &pipeline, .seconds = 1e-4),
                 &report)) {
        add_to_digest(run, &report->plan->step_count, sizeof report->plan->step_count);
        tiercel_bench_release(report);
    }
    tiercel_model_close(use.model);
}

static void digest_file(outcome *run, const char *path) {
    char bytes[4096];
    FILE *file = fopen(path, "rb");
    if (!file)
        return;
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));)
        add_to_digest(run, bytes, size);
    fclose(file);
}

static void write_as(outcome *run, tiercel_output format, const char *first, const char *second) {
    const tiercel_writer_options options =
        TIERCEL_WRITER_OPTIONS(.format = format, .path = second ? "out" : first, .folder = second,
                               .inputs = (const char *[]){"list.txt"}, .input_count = 1);
    tiercel_writer *writer;
    if (SUCCEEDS(tiercel_writer_open, &writer, &options)) {
        const tiercel_result results[] = {cat_result(0, true), cat_result(0, false)};
        for (size_t i = 0; i < TC_COUNT_OF(results); i++)
            SUCCEEDS(tiercel_writer_write, writer, &results[i]);
        SUCCEEDS(tiercel_writer_close, writer);
    }
    digest_file(run, first);
    if (second)
        digest_file(run, second);
    remove_folder(options.path);
}

void write_results(outcome *run) {
    write_as(run, TIERCEL_OUTPUT_JSONL, "out.jsonl", NULL);
    write_as(run, TIERCEL_OUTPUT_COCO, "out.json", NULL);
    write_as(run, TIERCEL_OUTPUT_YOLO, "out/a.txt", "out/a-2_1.txt");
    write_as(run, TIERCEL_OUTPUT_MOT, "out/a.txt", "out/a-2.txt");
    if (!run->first.status)
        write_as(run, TIERCEL_OUTPUT_DRAWING, "out/a.jpg", "out/a-2.mp4");
}

void evaluate_results(outcome *run) {
    const tiercel_result result = cat_result(0, true);
    const tiercel_eval_report *report;
    tiercel_eval *eval;
    if (!SUCCEEDS(tiercel_eval_open, &eval, &TIERCEL_EVAL_OPTIONS(.labels_path = "labels.json")))
        return;
    /* A failure changes nothing, so the image may be added again. */
    bool added = SUCCEEDS(tiercel_eval_add, eval, &result);
    if (!added) {
        const tiercel_status again = tiercel_eval_add(eval, &result, NULL);
        added = again == TIERCEL_OK;
        if (!added && again != TIERCEL_ERROR_MEMORY)
            run->breach = "a failure left the image half added";
    }
    if (added && SUCCEEDS(tiercel_eval_get_report, eval, &report))
        for (size_t i = 0; i < report->table_count; i++)
            add_to_digest(run, &report->tables[i]->mean->ap, sizeof(double));
    tiercel_eval_close(eval);
}
