/* Structs that start with their size, so that old programs and new libraries agree. */
#include <string.h>

#include "api/api.h"

enum {
    MAX_STRUCT_SIZE = 1 << 16
};

static tiercel_status stated_size(const void *theirs, size_t *size, const char *type,
                                  tiercel_error *error) {
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > MAX_STRUCT_SIZE)
        return tc_fail(error, TIERCEL_ERROR_ARGUMENT, "set struct_size to sizeof(%s), not %zu",
                       type, *size);
    return TIERCEL_OK;
}

tiercel_status tc_read_struct(void *ours, size_t size, const void *theirs, const char *type,
                              tiercel_error *error) {
    memset(ours, 0, size);
    size_t stated = 0;
    if (theirs) {
        TC_TRY(stated_size(theirs, &stated, type, error));
        memcpy(ours, theirs, stated < size ? stated : size);
    }
    for (size_t i = size; i < stated; i++)
        if (((const char *)theirs)[i])
            return tc_fail(error, TIERCEL_ERROR_UNSUPPORTED,
                           "%s sets a field that Tiercel " TC_VERSION " lacks; use a newer library",
                           type);
    memcpy(ours, &size, sizeof size);
    return TIERCEL_OK;
}

tiercel_status tc_write_struct(void *theirs, const void *ours, size_t size, const char *type,
                               tiercel_error *error) {
    size_t stated;
    TC_TRY(stated_size(theirs, &stated, type, error));
    memset(theirs, 0, stated);
    memcpy(theirs, ours, stated < size ? stated : size);
    memcpy(theirs, &stated, sizeof stated);
    return TIERCEL_OK;
}

const char *tiercel_version(void) {
    return TC_VERSION;
}
