/* Arithmetic on byte counts. */
#ifndef GPUMPI_CORE_SIZES_H
#define GPUMPI_CORE_SIZES_H

#include <stddef.h>

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

#endif
