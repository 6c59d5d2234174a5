/* A file that only ever ends in a whole line. */
#ifndef TC_OUTPUT_SINK_H
#define TC_OUTPUT_SINK_H

#include "base/error.h"
#include "output/text.h"

typedef struct tc_sink {
    int descriptor;
    const char *path; /* NULL: standard output */
} tc_sink;

/* The path must outlive the sink. */
tiercel_status tc_sink_open(tc_sink *sink, const char *path, tiercel_error *error);

/* Writes whole lines, and empties the text whether or not that works. */
tiercel_status tc_sink_write(tc_sink *sink, tc_text *text, tiercel_error *error);
tiercel_status tc_sink_close(tc_sink *sink, tiercel_error *error);

#endif
