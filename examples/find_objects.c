/*
 * The main job: prints the objects in a video, an image or a folder.
 *
 *     cc find_objects.c $(pkg-config --cflags --libs tiercel) -o find_objects
 *     ./find_objects yolov8n-seg.onnx video.mp4
 */
#include <stdio.h>

#include <tiercel/tiercel.h>

static void print_objects(const tiercel_result *result) {
    for (size_t i = 0; i < result->object_count; i++) {
        const tiercel_object *object = &result->objects[i];
        printf("frame %lld: %s %.2f at %.0f %.0f %.0f %.0f\n", (long long)result->frame,
               object->name, object->score, object->box[0], object->box[1], object->box[2],
               object->box[3]);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL.onnx SOURCE\n", argv[0]);
        return 2;
    }
    tiercel_error error;
    tiercel_model_use use = TIERCEL_MODEL_USE(.confidence = 0.5F);
    const tiercel_pipeline_options options =
        TIERCEL_PIPELINE_OPTIONS(.models = &use, .model_count = 1);
    tiercel_pipeline *pipeline = NULL;

    tiercel_status status = tiercel_model_open(&use.model, argv[1], NULL, &error);
    if (status == TIERCEL_OK)
        status = tiercel_pipeline_open(&pipeline, &options, &error);
    if (status == TIERCEL_OK)
        status = tiercel_pipeline_add_source(pipeline, argv[2], NULL, NULL, &error);
    tiercel_pipeline_finish(pipeline);

    while (status == TIERCEL_OK) {
        const tiercel_result *result;
        status = tiercel_pipeline_receive(pipeline, &result, TIERCEL_WAIT, &error);
        if (status == TIERCEL_OK)
            print_objects(result);
        tiercel_result_release(result);
    }
    if (status != TIERCEL_END)
        fprintf(stderr, "%s\n", error.message);

    tiercel_pipeline_close(pipeline);
    tiercel_model_close(use.model);
    return status != TIERCEL_END;
}
