/* Raw memory of each kind, for buffer.c. */
#ifndef GPUMPI_TESTS_MEMORY_H
#define GPUMPI_TESTS_MEMORY_H

#include "harness.h"

void *mem_allocate(enum mem_kind kind, size_t size);
void mem_free(enum mem_kind kind, void *memory, size_t size);

/* Copies between host memory and memory of `kind`, either way, and waits for that copy alone. */
void mem_copy(enum mem_kind kind, void *to, const void *from, size_t length);

#endif
