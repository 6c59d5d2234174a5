/* fuzzer --target=NAME [libFuzzer's options] FOLDER...      Paths must be absolute. */
#include <string.h>

#include "fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static fuzz_fn *target;

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *name = *count > 1 ? strchr((*arguments)[1], '=') : NULL;
    target = start_target(name ? name + 1 : "");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    target(bytes, size);
    return 0;
}

/* Most changed bytes only break the syntax, which is another library's to parse. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    size_t changed = 0;
    if (seed % 8 && target == fuzz_model)
        changed = mutate_model(bytes, size, room, seed);
    else if (seed % 4 && (target == fuzz_labels || target == fuzz_sources || target == fuzz_engine))
        changed = mutate_json(bytes, size, room, seed);
    return changed ? changed : LLVMFuzzerMutate(bytes, size, room);
}
