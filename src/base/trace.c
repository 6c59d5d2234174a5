#include "base/trace.h"

/* NVTX is headers alone. They come with the CUDA toolkit, and a profiler brings the rest. */
#if __has_include(<nvtx3/nvToolsExt.h>)

#include <pthread.h>

#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

static void create_domain(void) {
    domain = nvtxDomainCreateA("tiercel");
}

void tc_trace_begin(const char *name, int32_t frames) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    const nvtxEventAttributes_t range = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_INT64,
        .payload.llValue = frames,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    };
    nvtxDomainRangePushEx(domain, &range);
}

void tc_trace_end(void) {
    nvtxDomainRangePop(domain);
}

#else

void tc_trace_begin(const char *name, int32_t frames) {
    (void)name;
    (void)frames;
}

void tc_trace_end(void) {
}

#endif
