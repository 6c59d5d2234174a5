#include "onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "onnx/onnx.h"

/* An empty node is two bytes in a file and a hundred once parsed. */
#define MAX_PARSER_OVERHEAD ((size_t)256 << 20)

/* Does not wait if the path is a pipe. */
static tiercel_status open_regular(int *file, size_t *size, const char *path, int flags,
                                   tiercel_error *error) {
    char reason[128];
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (*file < 0)
        return tc_fail(error, TIERCEL_ERROR_IO, "cannot open it: %s; check the path",
                       strerror_r(errno, reason, sizeof reason));
    struct stat facts;
    if (fstat(*file, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(*file);
        return tc_fail(error, TIERCEL_ERROR_IO, "it is not a regular file; check the path");
    }
    *size = (size_t)facts.st_size;
    return TIERCEL_OK;
}

static tiercel_status read_bytes(int file, void *bytes, size_t count, size_t offset,
                                 tiercel_error *error) {
    char reason[128];
    for (size_t done = 0; done < count;) {
        const ssize_t got = pread(file, (char *)bytes + done, count - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return tc_fail(error, TIERCEL_ERROR_IO, "cannot read it: %s; copy it again",
                           got ? strerror_r(errno, reason, sizeof reason) : "it ends too soon");
        done += (size_t)got;
    }
    return TIERCEL_OK;
}

static void *parser_alloc(void *heap, size_t size) {
    return tc_heap_alloc(heap, size, 1);
}

static void parser_free(void *heap, void *memory) {
    (void)heap;
    (void)memory;
}

static tiercel_status refuse_bytes(const uint8_t *bytes, size_t size, tiercel_error *error) {
    static const char pointer[] = "version https://git-lfs";
    const char *reason = "it is not an ONNX model, or it was cut short; export or copy it again";
    if (size == 0)
        reason = "the file is empty; export or copy the model again";
    else if (size >= 4 && !memcmp(bytes, "PK\3\4", 4))
        reason = "it is a PyTorch checkpoint or another archive; export the model to ONNX";
    else if (size >= sizeof pointer && !memcmp(bytes, pointer, sizeof pointer - 1))
        reason = "it is a Git LFS pointer, not the model; run `git lfs pull`";
    return tc_fail(error, TIERCEL_ERROR_FORMAT, "%s", reason);
}

static tiercel_status unpack(const TcOnnx__Model **model, tc_heap *heap, const uint8_t *bytes,
                             size_t size, tiercel_error *error) {
    heap->limit = 8 * size + MAX_PARSER_OVERHEAD;
    ProtobufCAllocator allocator = {parser_alloc, parser_free, heap};
    *model = tc_onnx__model__unpack(&allocator, size, bytes);
    if (heap->full)
        return tc_fail(error, TIERCEL_ERROR_LIMIT,
                       "parsing it passes the limit of 8 times its size and %zu MiB of memory",
                       MAX_PARSER_OVERHEAD >> 20);
    if (heap->failed)
        return tc_out_of_memory(error);
    heap->limit += TC_MAX_WEIGHT_BYTES;
    return *model && (*model)->graph ? TIERCEL_OK : refuse_bytes(bytes, size, error);
}

tiercel_status tc_onnx_parse(const TcOnnx__Model **model, tc_heap *heap, const char *path,
                             tiercel_error *error) {
    int file;
    size_t size;
    TC_TRY(open_regular(&file, &size, path, 0, error));
    uint8_t *bytes = NULL;
    tiercel_status status;
    if (size > TC_MAX_MODEL_BYTES)
        status = tc_fail(error, TIERCEL_ERROR_LIMIT,
                         "it is larger than an ONNX file can be (2 GiB); check the path");
    else if (!(bytes = tc_malloc(size, 1)))
        status = tc_out_of_memory(error);
    else
        status = read_bytes(file, bytes, size, 0, error);
    close(file);
    if (status == TIERCEL_OK)
        status = unpack(model, heap, bytes, size, error);
    tc_free(bytes);
    return status;
}

/* Cuts a path down to its folder, with the last slash. */
static char *keep_folder(char *path) {
    char *slash = strrchr(path, '/');
    *(slash ? slash + 1 : path) = '\0';
    return path;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool descends(const char *location) {
    for (const char *at = location; (at = strstr(at, "..")); at++)
        if ((at == location || at[-1] == '/') && (!at[2] || at[2] == '/'))
            return false;
    return location[0] != '/';
}

/*
 * Links are followed before the folder is checked. Download caches link both the model and its
 * weights into one other folder, so the folder that the model really lies in counts as well.
 */
static tiercel_status resolve(char resolved[PATH_MAX], const char *model_path, const char *location,
                              tiercel_error *error) {
    char folder[PATH_MAX], path[2 * PATH_MAX], real[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", model_path);
    snprintf(path, sizeof path, "%s%s", keep_folder(folder), location);
    if (descends(location) && !realpath(path, resolved))
        return tc_fail(error, TIERCEL_ERROR_IO, "it is missing; put it beside the model");
    if (descends(location) && realpath(*folder ? folder : ".", real)) {
        snprintf(path, sizeof path, "%s%s", real, real[1] ? "/" : "");
        if (starts_with(resolved, path) ||
            (realpath(model_path, real) && starts_with(resolved, keep_folder(real))))
            return TIERCEL_OK;
    }
    return tc_fail(error, TIERCEL_ERROR_FORMAT,
                   "it is outside the model's folder; export the model with its weights beside it");
}

static tiercel_status read_range(uint8_t **bytes, size_t count, const char *path,
                                 const char *offset_text, tiercel_error *error) {
    char *end = NULL;
    const size_t offset = offset_text ? strtoull(offset_text, &end, 10) : 0;
    int file;
    size_t size;
    TC_TRY(open_regular(&file, &size, path, O_NOFOLLOW, error));
    tiercel_status status;
    if ((end && *end) || offset > size || count > size - offset)
        status = tc_fail(error, TIERCEL_ERROR_FORMAT, "it is too short; copy it again");
    else if (!(*bytes = tc_malloc(count, 1)))
        status = tc_out_of_memory(error);
    else
        status = read_bytes(file, *bytes, count, offset, error);
    close(file);
    return status;
}

tiercel_status tc_onnx_read_external(uint8_t **bytes, size_t count, const char *model_path,
                                     const char *location, const char *offset,
                                     tiercel_error *error) {
    char path[PATH_MAX];
    *bytes = NULL;
    TC_TRY(resolve(path, model_path, location, error));
    return read_range(bytes, count, path, offset, error);
}

const char *tc_onnx_external_field(const TcOnnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (tensor->external_data[i]->key && !strcmp(tensor->external_data[i]->key, key))
            return tensor->external_data[i]->value;
    return NULL;
}

typedef struct stream {
    const char *model_path, *last_location;
    tc_bytes_fn *take;
    void *user;
} stream;

static tiercel_status stream_file(const stream *to, const char *path, tiercel_error *error) {
    uint8_t bytes[1 << 14];
    int file;
    size_t size;
    TC_TRY(open_regular(&file, &size, path, 0, error));
    to->take(to->user, (const uint8_t *)&size, sizeof size);
    tiercel_status status = TIERCEL_OK;
    for (size_t done = 0; done < size && status == TIERCEL_OK; done += sizeof bytes) {
        const size_t count = size - done < sizeof bytes ? size - done : sizeof bytes;
        status = read_bytes(file, bytes, count, done, error);
        if (status == TIERCEL_OK)
            to->take(to->user, bytes, count);
    }
    close(file);
    return status;
}

/* Tensors usually share one file, or have one each. */
static tiercel_status stream_weights(stream *to, const TcOnnx__Tensor *tensor,
                                     tiercel_error *error) {
    char path[PATH_MAX];
    const char *location = tensor ? tc_onnx_external_field(tensor, "location") : NULL;
    if (!location || !strcmp(location, to->last_location))
        return TIERCEL_OK;
    to->last_location = location;
    TC_TRY(resolve(path, to->model_path, location, error));
    return stream_file(to, path, error);
}

static tiercel_status stream_model(stream *to, tc_heap *heap, tiercel_error *error) {
    const TcOnnx__Model *model;
    TC_TRY(tc_onnx_parse(&model, heap, to->model_path, error));
    const TcOnnx__Graph *graph = model->graph;
    for (size_t i = 0; i < graph->n_initializer; i++)
        TC_TRY(stream_weights(to, graph->initializer[i], error));
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_attribute; j++)
            TC_TRY(stream_weights(to, graph->node[i]->attribute[j]->t, error));
    return stream_file(to, to->model_path, error);
}

tiercel_status tc_onnx_stream(const char *path, tc_bytes_fn *take, void *user,
                              tiercel_error *error) {
    tc_heap heap = {0};
    const tiercel_status status = stream_model(&(stream){path, "", take, user}, &heap, error);
    tc_heap_free(&heap);
    return status;
}
