/* The parts of a type record that only src/datatype and the shortest paths use. */
#ifndef GPUMPI_DATATYPE_RECORD_H
#define GPUMPI_DATATYPE_RECORD_H

#include "datatype/datatype.h"
#include "datatype/layout.h"

/* Records of predefined types, in an open-addressed table that only grows. Readers take no lock. */
enum {
    PREDEFINED_SLOTS = 512
};
extern _Atomic(struct datatype *) predefined_slots[PREDEFINED_SLOTS];

static inline size_t predefined_home(MPI_Datatype handle)
{
    return (size_t)(((uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15)) >> 40) % PREDEFINED_SLOTS;
}

/* NULL if the type is derived, or has not been met yet. */
static inline struct datatype *predefined_find(MPI_Datatype handle)
{
    for (size_t at = predefined_home(handle);; at = (at + 1) % PREDEFINED_SLOTS) {
        struct datatype *type = atomic_load_explicit(&predefined_slots[at], memory_order_acquire);
        if (!type || type->handle == handle)
            return type;
    }
}

/* Analyses the type on first use. The record owns the layout, which never changes. */
int datatype_layout(struct datatype *type, const struct layout **layout);

#endif
