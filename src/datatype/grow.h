/* Arrays that double as they fill. */
#ifndef GPUMPI_DATATYPE_GROW_H
#define GPUMPI_DATATYPE_GROW_H

#include <stdlib.h>

#include "core/error.h"

/* `array` is the address of the pointer. Makes room for an item at index `count`. */
static inline int grow(void *array, size_t *capacity, size_t count, size_t item_bytes)
{
    if (count < *capacity)
        return 0;
    void *items = NULL;
    __builtin_memcpy((void *)&items, array, sizeof items);
    items = reallocarray(items, 2 * count + 4, item_bytes);
    if (!items)
        return fail_no_memory();
    __builtin_memcpy(array, (void *)&items, sizeof items);
    *capacity = 2 * count + 4;
    return 0;
}

#endif
