/* Results as text and as pictures. */
#ifndef TIERCEL_OUTPUT_H
#define TIERCEL_OUTPUT_H

#include <tiercel/result.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a writer. */
typedef struct tiercel_writer tiercel_writer;

typedef enum tiercel_output {
    TIERCEL_OUTPUT_JSONL,   /* one JSON line a frame */
    TIERCEL_OUTPUT_COCO,    /* one JSON array of objects, as pycocotools' loadRes reads */
    TIERCEL_OUTPUT_YOLO,    /* one line of text an object */
    TIERCEL_OUTPUT_MOT,     /* MOTChallenge's line for each object that has a track id */
    TIERCEL_OUTPUT_DRAWING, /* JPEG, PNG or MP4; the pipeline needs `keep_frames` */
    TIERCEL_OUTPUT_POINTS,  /* TIERCEL_OUTPUT_JSONL without a frame's size and objects */
} tiercel_output;

typedef struct tiercel_writer_options {
    size_t struct_size;
    tiercel_output format;
    const char *path; /* default: standard output */
    /*
     * `path` is a folder, made if need be, that gets a file for each picture or video, named after
     * its source. Names never collide. For the YOLO, DRAWING and MOT formats.
     */
    bool folder;
    bool coco_categories; /* category ids are those of COCO's 80 classes, not class + 1 */
    bool scores;          /* end each line of TIERCEL_OUTPUT_YOLO with its score */
    /* Files, folders and lists that the writer refuses to overwrite any part of. */
    const char *const *inputs;
    size_t input_count;
} tiercel_writer_options;

#define TIERCEL_WRITER_OPTIONS(...)                                                                \
    ((tiercel_writer_options){.struct_size = sizeof(tiercel_writer_options), __VA_ARGS__})

TIERCEL_API tiercel_status tiercel_writer_open(tiercel_writer **writer,
                                               const tiercel_writer_options *options,
                                               tiercel_error *error);

/*
 * Failed results are left out. Text is buffered, and leaves in whole lines: after a failure a file
 * is cut back to the last one. A video is completed at its source's TIERCEL_EVENT_ENDED, or else
 * when the writer closes. Writing to a closed pipe raises SIGPIPE, unless the program ignores it.
 */
TIERCEL_API tiercel_status tiercel_writer_write(tiercel_writer *writer,
                                                const tiercel_result *result, tiercel_error *error);
TIERCEL_API tiercel_status tiercel_writer_flush(tiercel_writer *writer, tiercel_error *error);

/* Completes the output. The writer is freed, also when that fails. */
TIERCEL_API tiercel_status tiercel_writer_close(tiercel_writer *writer, tiercel_error *error);

/*
 * Draws masks, boxes, keypoints and labels on a picture of the result's size, with R, G, B for
 * each pixel, in host memory. `pitch` is the bytes from row to row.
 */
TIERCEL_API tiercel_status tiercel_draw(const tiercel_result *result, uint8_t *pixels, size_t pitch,
                                        tiercel_error *error);

/* The smallest rectangle that holds a mask of one of the result's objects; zeros if it is empty. */
TIERCEL_API tiercel_status tiercel_mask_bounds(const tiercel_result *result,
                                               const tiercel_mask *mask, tiercel_rect *bounds,
                                               tiercel_error *error);

/*
 * Sets the mask's pixels to 1 and leaves the others alone. `pixels` has a byte for each pixel of
 * `window`, which lies within the frame, or of the whole frame if that is NULL.
 */
TIERCEL_API tiercel_status tiercel_mask_fill(const tiercel_result *result, const tiercel_mask *mask,
                                             const tiercel_rect *window, uint8_t *pixels,
                                             size_t pitch, tiercel_error *error);

#ifdef __cplusplus
}
#endif
#endif
