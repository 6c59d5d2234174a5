#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

/* What a list or a model may name. The first holds each input in turn. */
static const char *const files[] = {"input.txt", "weights", "photos/2.jpg", "photos/10.mp4",
                                    "photos/notes"};
static char scratch[PATH_MAX];
static int input;

_Noreturn void broken(const char *file, int line, const char *promise) {
    fprintf(stderr, "%s:%d: a promise is broken: %s\n", file, line, promise);
    abort();
}

bool accepted(tiercel_status status, const tiercel_error *error) {
    if (status == TIERCEL_OK)
        return true;
    PROMISE(status < 0 && error->status == status);
    PROMISE(error->message[0] && !strchr(error->message, '\n'));
    PROMISE(status != TIERCEL_ERROR_MEMORY); /* a limit must refuse it first */
    return false;
}

const char *as_file(const uint8_t *bytes, size_t size) {
    PROMISE(pwrite(input, bytes, size, 0) == (ssize_t)size && ftruncate(input, (off_t)size) == 0);
    return files[0];
}

static void remove_scratch(void) {
    for (size_t i = 0; i < TC_COUNT_OF(files); i++)
        unlink(files[i]);
    rmdir("photos");
    rmdir(scratch);
}

static void enter_scratch(void) {
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/tiercel-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    PROMISE(mkdtemp(scratch) && chdir(scratch) == 0 && atexit(remove_scratch) == 0);
    PROMISE(mkdir("photos", 0700) == 0);
    for (size_t i = 0; i < TC_COUNT_OF(files); i++) {
        const int file = creat(files[i], 0600);
        PROMISE(file >= 0 && ftruncate(file, 4096) == 0 && close(file) == 0);
    }
    input = open(files[0], O_WRONLY);
}

fuzz_fn *start_target(const char *name) {
    static const struct {
        const char *name;
        fuzz_fn *run;
    } targets[] = {
        {"model", fuzz_model},
        {"metadata", fuzz_metadata},
        {"names", fuzz_names},
        {"exif", fuzz_exif},
        {"list", fuzz_list},
        {"bitstream", fuzz_bitstream},
        {"truncation", fuzz_truncation},
        {"labels", fuzz_labels},
        {"sources", fuzz_sources},
        {"engine", fuzz_engine},
    };
    for (size_t i = 0; i < TC_COUNT_OF(targets); i++) {
        if (!strcmp(name, targets[i].name)) {
            enter_scratch();
            return targets[i].run;
        }
    }
    fprintf(stderr, "there is no fuzz target \"%s\"\n", name);
    exit(2);
}
