/* Reads the info values that describe a stream. */
#ifndef GPUMPI_ENQUEUE_INFO_H
#define GPUMPI_ENQUEUE_INFO_H

#include <stddef.h>

#include "core/host.h"

/* The value without surrounding spaces, cut to fit. Empty if there is none, or `info` is null. */
int info_get_trimmed(MPI_Info info, const char *key, char *text, size_t capacity);

/* The reverse of MPIX_Info_set_hex, for a value of exactly `size` bytes. */
int info_get_hex(MPI_Info info, const char *key, void *value, size_t size);

#endif
