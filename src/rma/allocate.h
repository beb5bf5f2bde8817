/* The device memory that MPI allocates for a program that gives the info hint gpumpi_memory. */
#ifndef GPUMPI_RMA_ALLOCATE_H
#define GPUMPI_RMA_ALLOCATE_H

#include "core/host.h"
#include "device/context.h"

/* A zeroed record is empty. */
struct allocated_memory {
    struct context *context;
    char *allocation;
    char *at; /* aligned as the hints ask */
};

/* Whether the hints ask for device memory. An unknown kind is an error. */
int allocate_wants_device(MPI_Info info, bool *wanted);

/* Whether the hints set `key` to "true". */
bool allocate_hint_is_set(MPI_Info info, const char *key);

/* In the calling thread's context. `size` is above zero. */
int allocate_device_memory(MPI_Aint size, MPI_Info info, struct allocated_memory *memory);
int allocate_give_back(struct allocated_memory *memory);

#endif
