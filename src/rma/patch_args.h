/* The parameter of the patch kernel, shared by its C caller and its CUDA source. */
#ifndef GPUMPI_RMA_PATCH_ARGS_H
#define GPUMPI_RMA_PATCH_ARGS_H

#include <stddef.h>
#include <stdint.h>

/* Stores in `to` each byte of `after` that differs from `before`, and no other. */
struct patch_args {
    char *to;
    const uint64_t *before, *after;
    size_t words;
};

#endif
