/* replay_fuzz TARGET FILE...      Runs a target without libFuzzer. Paths must be absolute. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "fuzz/fuzz.h"

int main(int count, char **arguments) {
    fuzz_fn *target = start_target(count > 1 ? arguments[1] : "");
    for (int i = 2; i < count; i++) {
        printf("%s\n", arguments[i]);
        fflush(stdout);
        struct stat facts;
        FILE *file = fopen(arguments[i], "rb");
        PROMISE(file && fstat(fileno(file), &facts) == 0);
        const size_t size = (size_t)facts.st_size;
        uint8_t *bytes = tc_malloc(size, 1);
        PROMISE(bytes && fread(bytes, 1, size, file) == size);
        fclose(file);
        target(bytes, size);
        tc_free(bytes);
    }
    return 0;
}
