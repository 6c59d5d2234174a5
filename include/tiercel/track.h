/* Ids that follow objects from frame to frame. */
#ifndef TIERCEL_TRACK_H
#define TIERCEL_TRACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * ByteTrack, for each source of a pipeline. A result then holds the objects that continue a
 * confirmed track, with its id and its filtered box; if there are none, all objects, without ids.
 */
typedef struct tiercel_track_options {
    size_t struct_size;
    float high_score; /* objects from this score on are matched first; default 0.25 */
    float low_score;  /* those above this may keep a track going; default 0.1 */
    float new_score;  /* the least that starts a track; default 0.25 */
    float max_cost;   /* of a first match, as 1 - IoU * score; default 0.8 */
    int32_t buffer;   /* frames for which a lost track is kept; default 30 */
    /* Move tracks with the camera, judged from the pipeline's `points` or from points of its own.
     */
    bool compensate;
} tiercel_track_options;

#define TIERCEL_TRACK_OPTIONS(...)                                                                 \
    ((tiercel_track_options){.struct_size = sizeof(tiercel_track_options), __VA_ARGS__})

#endif
