/* What every user of FFmpeg here needs. */
#ifndef TC_MEDIA_FFMPEG_H
#define TC_MEDIA_FFMPEG_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

#include "base/error.h"

/* Silences FFmpeg, unless the host program has chosen a log level. Call it before any other use. */
void tc_ffmpeg_start(void);

/* Fills `error` with "<what>: <FFmpeg's reason>". Running out of memory overrides `status`. */
tiercel_status tc_ffmpeg_failure(tiercel_error *error, tiercel_status status, const char *what,
                                 int code);

#endif
