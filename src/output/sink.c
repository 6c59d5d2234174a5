#include "output/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static tiercel_status cannot_write(const tc_sink *sink, int code, tiercel_error *error) {
    return tc_fail(error, TIERCEL_ERROR_IO, "cannot write %s: %s",
                   sink->path ? sink->path : "to standard output",
                   code == EPIPE ? "its reader has gone" : strerror(code));
}

tiercel_status tc_sink_open(tc_sink *sink, const char *path, tiercel_error *error) {
    sink->path = path;
    sink->descriptor =
        path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : STDOUT_FILENO;
    return sink->descriptor < 0 ? cannot_write(sink, errno, error) : TIERCEL_OK;
}

/* Takes back the part of a line that was written. Only a regular file allows it. */
static bool cut_partial_line(const tc_sink *sink, const char *bytes, size_t written) {
    const char *newline = memrchr(bytes, '\n', written);
    const off_t partial = (off_t)(newline ? (size_t)(bytes + written - newline - 1) : written);
    const off_t end = partial ? lseek(sink->descriptor, -partial, SEEK_CUR) : -1;
    return end >= 0 && ftruncate(sink->descriptor, end) == 0;
}

tiercel_status tc_sink_write(tc_sink *sink, tc_text *text, tiercel_error *error) {
    const size_t size = text->size;
    text->size = 0;
    for (size_t written = 0; written < size;) {
        const ssize_t count = write(sink->descriptor, text->bytes + written, size - written);
        const int code = count < 0 ? errno : 0;
        if (code == EAGAIN) { /* someone else made the descriptor non-blocking */
            poll(&(struct pollfd){.fd = sink->descriptor, .events = POLLOUT}, 1, -1);
        } else if (code && code != EINTR) {
            cut_partial_line(sink, text->bytes, written);
            return cannot_write(sink, code, error);
        }
        written += count > 0 ? (size_t)count : 0;
    }
    return TIERCEL_OK;
}

tiercel_status tc_sink_close(tc_sink *sink, tiercel_error *error) {
    const bool failed = sink->path && sink->descriptor >= 0 && close(sink->descriptor) != 0;
    sink->descriptor = -1;
    return failed ? cannot_write(sink, errno, error) : TIERCEL_OK;
}
