/* Buffers as other programs and APIs make them. A test that cannot have one is skipped. */
#ifndef TESTS_SUPPORT_FOREIGN_H
#define TESTS_SUPPORT_FOREIGN_H

#include "support/colours.h"

/* A file in memory with these bytes from `offset` on, which stands in for a dma-buf. */
int make_memfd(const void *bytes, size_t count, size_t offset);

/* The descriptor of a new allocation on the first GPU that starts with these bytes, or -1. */
int make_shareable(const void *bytes, size_t count);

/* The frame of make_colour_frame, in a shareable allocation or else in a memfd. */
tiercel_frame share_colour_frame(intptr_t number, bool on_gpu);

/* A CUDA array of bytes, for the rest of the program's life. */
void *make_array(const void *bytes, size_t width, size_t height);

/* The EGLImage of a new RGBA texture, without a display, for the rest of the program's life. */
void *make_egl_image(const void *rgba, int width, int height);

/* Makes a new context current on the first GPU, and gives it. */
void *make_context(void);
void *current_context(void);
void destroy_context(void *context);

/* What the process holds. */
typedef struct holdings {
    int descriptors, mappings;
    size_t heap_bytes;
} holdings;

holdings count_holdings(void);

#endif
