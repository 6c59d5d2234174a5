/* Tiny models and files, since a scenario runs hundreds of times. */
#ifndef TESTS_FAULTS_FIXTURES_H
#define TESTS_FAULTS_FIXTURES_H

#include <tiercel/tiercel.h>

#define FRAME_WIDTH 96
#define FRAME_HEIGHT 64

/*
 * A group's set-up, which makes a temporary folder the working one. It holds:
 *
 *     fixed.onnx, dynamic.onnx         find one "cat", with a mask, in whatever they see
 *     large.onnx, large-dynamic.onnx   the same at 320 pixels
 *     colours.onnx                     a classifier
 *     names.txt, labels.json           for the first two
 *     clip.mp4                         two frames of H.264
 *     folder, list.txt                 a JPEG, a PNG and a BMP; the folder and the clip
 */
int make_fixtures(void **state);
int remove_fixtures(void **state);

void remove_folder(const char *path);

/* Noise in host memory. */
tiercel_frame noise_frame(void);

/* One object with a mask and a track id, in that frame. */
tiercel_result cat_result(int64_t frame, bool still);

#endif
