/* Where output files go: never onto an input, and never onto each other. */
#ifndef TC_OUTPUT_PATHS_H
#define TC_OUTPUT_PATHS_H

#include <sys/stat.h>

#include <tiercel/result.h>

#include "base/error.h"

typedef struct tc_file_id {
    dev_t device;
    ino_t inode;
} tc_file_id;

/* The files that must not be written. Start from zero. */
typedef struct tc_guard {
    tc_file_id *files;
    size_t count, capacity;
} tc_guard;

/* Takes in the inputs, and the files of those that are folders or lists. */
tiercel_status tc_guard_open(tc_guard *guard, const char *const *inputs, size_t count,
                             tiercel_error *error);
tiercel_status tc_guard_check(const tc_guard *guard, const char *path, tiercel_error *error);
void tc_guard_close(tc_guard *guard);

/* The names that have been given out in a folder. Start from zero. */
typedef struct tc_namer {
    void *stems;   /* a tree of all */
    void *sources; /* a tree of the stem that each source is at */
} tc_namer;

/*
 * FOLDER/STEM.EXTENSION for tc_free, where STEM is that of the result's source, with -2, -3 and so
 * on if another file has had it. `numbered` adds a video's frame, counted from 1.
 */
tiercel_status tc_name_file(tc_namer *namer, char **path, const char *folder,
                            const tiercel_result *result, bool numbered, const char *extension,
                            tiercel_error *error);
void tc_namer_close(tc_namer *namer);

/* Makes the folder and those above it, unless they are there. */
tiercel_status tc_make_folder(const char *path, tiercel_error *error);

#endif
