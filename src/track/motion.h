/* Where an object is and where it is heading: a Kalman filter of constant velocity. */
#ifndef TC_TRACK_MOTION_H
#define TC_TRACK_MOTION_H

#include "track/camera.h"

enum {
    TC_CENTRE_X,
    TC_CENTRE_Y,
    TC_ASPECT, /* width over height */
    TC_HEIGHT,
    TC_MEASURES,
};

/* An object's box, plain or oriented. */
typedef struct tc_extent {
    double measures[TC_MEASURES], angle;
    bool oriented;
    float box[4];        /* its bounds */
    float covariance[3]; /* of the Gaussian that stands for it */
} tc_extent;

/* No noise couples two measures, so the 8x8 covariance is four blocks of 2x2. */
typedef struct tc_drift {
    double velocity;
    double variance, covariance, velocity_variance;
} tc_drift;

typedef struct tc_motion {
    tc_extent extent;
    tc_drift drifts[TC_MEASURES];
} tc_motion;

/* False for an object without area, which cannot be tracked. */
bool tc_extent_of(tc_extent *extent, const tiercel_object *object);

/* In the order of an oriented object's. */
void tc_extent_corners(const tc_extent *extent, tiercel_point corners[4]);

/* IoU, or probiou if either is oriented. */
float tc_extent_overlap(const tc_extent *a, const tc_extent *b);

tc_motion tc_motion_start(const tc_extent *seen);
void tc_motion_predict(tc_motion *motion);
void tc_motion_follow_camera(tc_motion *motion, tc_camera_motion camera);
void tc_motion_correct(tc_motion *motion, const tc_extent *seen);

#endif
