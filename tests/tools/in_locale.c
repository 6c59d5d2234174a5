/*
 * A host program that takes its locale from the environment.
 *
 * in_locale MODEL IMAGE LABELS prints a half in that locale, then every kind of text with numbers
 * that the library makes, and the half again.
 */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include <tiercel/tiercel.h>

static tiercel_error error;

static void check(tiercel_status status) {
    if (status != TIERCEL_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void write_as(tiercel_output format, const tiercel_result *result) {
    tiercel_writer *writer;
    check(tiercel_writer_open(&writer, &TIERCEL_WRITER_OPTIONS(.format = format), &error));
    check(tiercel_writer_write(writer, result, &error));
    check(tiercel_writer_close(writer, &error));
}

static void print_score(const char *labels, const tiercel_result *result) {
    tiercel_eval *eval;
    const tiercel_eval_report *report;
    check(tiercel_eval_open(&eval, &TIERCEL_EVAL_OPTIONS(.labels_path = labels), &error));
    check(tiercel_eval_add(eval, result, &error));
    check(tiercel_eval_get_report(eval, &report, &error));
    printf("mAP %d\n", (int)(report->tables[0]->mean->ap * 100 + 0.5));
    tiercel_eval_close(eval);
}

int main(int argc, char **argv) {
    if (argc != 4 || !setlocale(LC_ALL, "") || setvbuf(stdout, NULL, _IONBF, 0))
        return 2;
    printf("%.1f\n", 0.5);
    tiercel_model_use use = TIERCEL_MODEL_USE(.iou = 1.5F);
    const tiercel_pipeline_options options =
        TIERCEL_PIPELINE_OPTIONS(.models = &use, .model_count = 1, .device = "cpu",
                                 .track = &TIERCEL_TRACK_OPTIONS());
    tiercel_pipeline *pipeline;
    const tiercel_result *result;
    check(tiercel_model_open(&use.model, argv[1], NULL, &error));
    if (tiercel_pipeline_open(&pipeline, &options, &error) != TIERCEL_OK)
        puts(error.message);
    use.iou = 0;
    check(tiercel_pipeline_open(&pipeline, &options, &error));
    check(tiercel_pipeline_add_source(pipeline, argv[2], NULL, NULL, &error));
    check(tiercel_pipeline_receive(pipeline, &result, TIERCEL_WAIT, &error));
    write_as(TIERCEL_OUTPUT_JSONL, result);
    write_as(TIERCEL_OUTPUT_COCO, result);
    write_as(TIERCEL_OUTPUT_YOLO, result);
    write_as(TIERCEL_OUTPUT_MOT, result);
    print_score(argv[3], result);
    printf("%.1f\n", 0.5);
    tiercel_result_release(result);
    tiercel_pipeline_close(pipeline);
    tiercel_model_close(use.model);
    return 0;
}
