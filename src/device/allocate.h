/* Device memory that gpumpi allocates for the program, outside its own limits. Thread-safe. */
#ifndef GPUMPI_DEVICE_ALLOCATE_H
#define GPUMPI_DEVICE_ALLOCATE_H

#include <stddef.h>

#include "device/context.h"

int device_allocate(struct context *context, size_t bytes, char **at);

/* Waits for the whole device, as the program's own cudaFree would. Safe after a reset. */
int device_free(struct context *context, const char *at);

#endif
