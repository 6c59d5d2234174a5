/* Each target gives arbitrary bytes to one parser, and aborts if the outcome breaks a promise. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef void fuzz_fn(const uint8_t *bytes, size_t size);

fuzz_fn fuzz_model, fuzz_metadata, fuzz_names;
fuzz_fn fuzz_exif, fuzz_list, fuzz_bitstream, fuzz_truncation;
fuzz_fn fuzz_labels, fuzz_sources, fuzz_engine;

/* Ends the program if there is no such target. Makes a scratch folder the working one. */
fuzz_fn *start_target(const char *name);

/* Writes the bytes to a file of the scratch folder, and gives its name. */
const char *as_file(const uint8_t *bytes, size_t size);

_Noreturn void broken(const char *file, int line, const char *promise);
#define PROMISE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

/* Whether the status is TIERCEL_OK. Any other must have come with a line that says why. */
bool accepted(tiercel_status status, const tiercel_error *error);

/* These change the parsed form of `size` bytes in place. 0: they cannot. */
size_t mutate_model(uint8_t *bytes, size_t size, size_t room, uint64_t seed);
size_t mutate_json(uint8_t *bytes, size_t size, size_t room, uint64_t seed);

#endif
