/* What start-up says of a GPU that cannot be used. CUDA is a stand-in throughout. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda_runtime_api.h>

#include "faults/injection.h"

static int driver_version;
static bool launched;

WRAP(cudaError_t, cudaDriverGetVersion, int *version) {
    *version = driver_version;
    return cudaSuccess;
}

WRAP(cudaError_t, cudaGetDeviceCount, int *count) {
    *count = 1;
    return driver_version < CUDART_VERSION ? cudaErrorInsufficientDriver : cudaSuccess;
}

/* CUDA 12's header gives this call another name. */
#if CUDART_VERSION >= 13000
WRAP(cudaError_t, cudaGetDeviceProperties, struct cudaDeviceProp *properties, int ordinal) {
#else
WRAP(cudaError_t, cudaGetDeviceProperties_v2, struct cudaDeviceProp *properties, int ordinal) {
#endif
    (void)ordinal;
    *properties = (struct cudaDeviceProp){.name = "Tesla P4", .major = 6, .minor = 1};
    return cudaSuccess;
}

WRAP(cudaError_t, cudaDeviceGetAttribute, int *value, enum cudaDeviceAttr attribute, int ordinal) {
    (void)attribute, (void)ordinal;
    *value = 1;
    return cudaSuccess;
}

static int get_no_context(void **context) {
    *context = NULL;
    return 0;
}

WRAP(void *, dlopen, const char *path, int flags) {
    return __real_dlopen(path && strcmp(path, "libcuda.so.1") == 0 ? NULL : path, flags);
}

WRAP(void *, dlsym, void *library, const char *name) {
    return strcmp(name, "cuCtxGetCurrent") == 0 ? (void *)get_no_context
                                                : __real_dlsym(library, name);
}

WRAP(cudaError_t, cudaSetDevice, int ordinal) {
    (void)ordinal;
    return cudaSuccess;
}

WRAP(cudaError_t, cudaHostAlloc, void **memory, size_t bytes, unsigned flags) {
    (void)flags;
    return (*memory = malloc(bytes)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

WRAP(cudaError_t, cudaFreeHost, void *memory) {
    free(memory);
    return cudaSuccess;
}

WRAP(cudaError_t, cudaStreamCreateWithPriority, cudaStream_t *stream, unsigned flags,
     int priority) {
    (void)flags, (void)priority;
    *stream = NULL;
    return cudaSuccess;
}

WRAP(cudaError_t, tc_launch_self_test, void *report, cudaStream_t stream) {
    (void)report, (void)stream;
    launched = true;
    return cudaErrorNoKernelImageForDevice;
}

/* Not even "auto" passes over such a GPU. */
static tiercel_error refusal(int version) {
    tiercel_error error;
    tiercel_pipeline *pipeline;
    driver_version = version;
    const tiercel_pipeline_options options =
        TIERCEL_PIPELINE_OPTIONS(.points = &TIERCEL_POINT_OPTIONS());
    assert_int_equal(tiercel_pipeline_open(&pipeline, &options, &error), TIERCEL_ERROR_DEVICE);
    return error;
}

static void an_old_driver_is_named_with_both_versions(void **state) {
    (void)state;
    char words[96];
    snprintf(words, sizeof words, "supports CUDA 11.4, but this build needs CUDA %d",
             CUDART_VERSION / 1000);
    const tiercel_error error = refusal(11040);
    assert_non_null(strstr(error.message, words));
}

static void a_gpu_without_code_is_named_with_the_built_targets(void **state) {
    (void)state;
    const tiercel_error error = refusal(CUDART_VERSION);
    assert_true(launched);
    assert_non_null(
        strstr(error.message, "no code for the Tesla P4 (sm_61): it was built for sm_"));
}

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_driver_is_named_with_both_versions),
        cmocka_unit_test(a_gpu_without_code_is_named_with_the_built_targets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
