#include <math.h>

#include "api/api.h"
#include "base/alloc.h"
#include "vision/model_names.h"

_Static_assert((int)TIERCEL_TASK_CLASSIFY == (int)TC_TASK_CLASSIFY, "the tasks must agree");

static void destroy_model(tc_shared *shared) {
    tiercel_model *model = (tiercel_model *)shared;
    tc_model_close(model->model);
    tc_free(model->path);
    tc_free(model);
}

static tiercel_status check_options(const tiercel_model_options *options, tiercel_error *error) {
    if (options->width < 0 || options->height < 0 || !options->width != !options->height)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT, "input size %dx%d: give both sides, above 0",
                       options->width, options->height);
    for (int32_t c = 0; c < 3; c++) {
        if (options->mean && !(fabsf(options->mean[c]) <= 1.0F))
            return tc_fail(error, TIERCEL_ERROR_ARGUMENT,
                           "the mean must be on the 0-1 scale, not %g; divide it by 255",
                           options->mean[c]);
        if (options->std && !(options->std[c] >= 1e-6F && options->std[c] <= 1.0F))
            return tc_fail(error, TIERCEL_ERROR_ARGUMENT,
                           "the std must be above 0 and on the 0-1 scale, not %g", options->std[c]);
    }
    return TIERCEL_OK;
}

static tiercel_model_info describe(const tc_model *model, const char *path) {
    return (tiercel_model_info){
        .path = path,
        .family = model->family,
        .task = (tiercel_task)model->task,
        .task_name = tc_task_name(model->task),
        .width = model->width,
        .height = model->height,
        .dynamic = model->adapts,
        .end_to_end = model->output == TC_OUTPUT_ROWS,
        .coco_classes = tc_names_are_coco(model->names, model->class_count),
        .stride = model->stride,
        .class_count = model->class_count,
        .names = (const char *const *)model->names,
        .keypoint_count = model->keypoint_count,
    };
}

static tiercel_status load(tiercel_model *model, const char *path,
                           const tiercel_model_options *given, tiercel_error *error) {
    const tc_model_options options = {
        .family = given->family,
        .task = given->task,
        .names_path = given->names_path,
        .mean = given->mean,
        .std = given->std,
        .width = given->width,
        .height = given->height,
        .notifier = {given->notice, given->notice_user},
    };
    model->path = tc_strdup(path);
    if (!model->path)
        return tc_out_of_memory(error);
    TC_TRY(tc_model_open(&model->model, path, &options, error));
    model->info = describe(model->model, model->path);
    return TIERCEL_OK;
}

tiercel_status tiercel_model_open(tiercel_model **model, const char *path,
                                  const tiercel_model_options *options, tiercel_error *error) {
    TC_REQUIRE(model);
    *model = NULL;
    TC_REQUIRE(path);
    tiercel_model_options ours;
    TC_TRY(TC_READ_STRUCT(tiercel_model_options, &ours, options));
    TC_TRY(check_options(&ours, error));
    tiercel_model *made = tc_calloc(1, sizeof *made);
    if (!made)
        return tc_out_of_memory(error);
    atomic_init(&made->shared.references, 1);
    made->shared.destroy = destroy_model;
    const tiercel_status status = load(made, path, &ours, error);
    if (status == TIERCEL_OK)
        *model = made;
    else
        destroy_model(&made->shared);
    return status;
}

void tiercel_model_close(tiercel_model *model) {
    if (model)
        tc_shared_release(&model->shared);
}

const tiercel_model_info *tiercel_model_describe(const tiercel_model *model) {
    return model ? &model->info : NULL;
}

tiercel_status tiercel_model_plan(const tiercel_model *model, tiercel_precision precision,
                                  const tiercel_plan **plan, tiercel_error *error) {
    TC_REQUIRE(plan);
    *plan = NULL;
    TC_REQUIRE(model);
    const tc_model *inner = model->model;
    const tc_dtype type = precision == TIERCEL_PRECISION_FP32 ? TC_F32 : TC_F16;
    tc_plan *dense = NULL, *staged = NULL;
    tiercel_status status =
        tc_model_compile(&dense, inner, inner->width, inner->height, type, TC_HEAD_DENSE, error);
    if (status != TIERCEL_OK)
        return status;
    status =
        tc_model_compile(&staged, inner, inner->width, inner->height, type, TC_HEAD_DEMAND, error);
    if (status == TIERCEL_OK) {
        status = tc_describe_plan(plan, staged, dense, NULL, error);
        tc_plan_free(staged);
    }
    tc_plan_free(dense);
    return status;
}

void tiercel_plan_release(const tiercel_plan *plan) {
    tc_free((void *)plan);
}
