/* What memory a pointer names. No verdict is cached, since addresses are reused. Thread-safe. */
#ifndef GPUMPI_PTRQUERY_MEMORY_H
#define GPUMPI_PTRQUERY_MEMORY_H

#include "device/context.h"

enum memory_kind {
    MEMORY_HOST,    /* pageable, pinned or registered: the host MPI can use it */
    MEMORY_DEVICE,  /* cudaMalloc and its kin, pools, VMM, __device__ variables */
    MEMORY_MANAGED, /* staged like device memory, but never shared by IPC */
};

struct memory {
    enum memory_kind kind;
    /* The rest is set unless the kind is MEMORY_HOST. */
    struct context *context;
    struct allocation allocation; /* `bytes` is 0 if the driver gives no bounds */
    bool exportable;              /* CUDA IPC can map it */
};

/* Learns the address ranges that are certainly host memory, and loads the driver. */
void memory_start(void);

/* Whether the CPU may use the pointer; true for NULL and MPI's sentinels. A few nanoseconds for the
 * stack, the heap and static data, and one driver query otherwise. */
bool memory_is_host(const void *pointer);

/* Whether all of [first, first + bytes) lies in one range that is host memory without asking the
 * driver, or no device memory can exist at all. */
bool memory_is_plainly_host(const void *first, size_t bytes);

/* Asks the kernel, for where the driver is no help: it refuses questions in a stream callback, and
 * calls the address space between its allocations host memory. */
bool memory_cpu_would_fault(const void *pointer);

/* The full answer. For device memory it also finds the context record. */
int memory_query(const void *pointer, struct memory *memory);

#endif
