/* How the whole picture moved from one frame to the next. */
#ifndef TC_TRACK_CAMERA_H
#define TC_TRACK_CAMERA_H

#include <complex.h>

#include <tiercel/result.h>

/* A turn, a zoom and a shift: with points as x + iy, p goes to `factor` * p + `shift`. */
typedef struct tc_camera_motion {
    double complex factor, shift;
} tc_camera_motion;

#define TC_STILL_CAMERA ((tc_camera_motion){1.0, 0.0})

/* The motion that most points agree with, whatever the others do. With too few it is none. */
tc_camera_motion tc_estimate_camera(const tiercel_point *from, const tiercel_point *to,
                                    size_t count);

#endif
