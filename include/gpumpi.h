/* gpumpi's own interface. A program needs none of it to run under gpumpi. Thread-safe. */
#ifndef GPUMPI_H
#define GPUMPI_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.2.3". */
const char *gpumpi_version(void);

enum gpumpi_memory {
    GPUMPI_MEMORY_UNKNOWN = -1, /* gpumpi is not running, or the driver failed */
    GPUMPI_MEMORY_HOST,         /* pageable, pinned or registered */
    GPUMPI_MEMORY_DEVICE,       /* from cudaMalloc, a pool or the virtual memory calls */
    GPUMPI_MEMORY_MANAGED
};

/* What gpumpi takes the pointer for. It runs from MPI_Init to MPI_Finalize, unless it is off. */
enum gpumpi_memory gpumpi_memory_kind(const void *pointer);

/* Creates gpumpi's streams and loads its kernels for the GPU that holds `buffer`, and pins `bytes`
 * of staging memory, so that the first calls need not. Loading waits for every stream. It also says
 * that the allocation around `buffer` will be used many times, so that other ranks map it at its
 * first large message rather than its third. Not collective. Returns 0, or -1 if `buffer` is host
 * memory, gpumpi is not running or the memory could not be pinned. */
int gpumpi_warm_up(const void *buffer, size_t bytes);

/* Reads one of this process's counters. Returns 0, or -1 if there is none of that name.
 *
 *   transfers.ROUTE, bytes.ROUTE   ROUTE is whole, ring, ipc, relay, messages, passthrough,
 *                                  stream or nccl
 *   fallbacks.REASON               REASON is spill, pinned_limit, pin_refused, device_memory,
 *                                  shared_memory, ipc_refused, no_kernels or host_memory
 *   detours.REASON                 transfers of 1 MiB or more that missed the best route, by the
 *                                  names that GPUMPI_REPORT gives their reasons
 *   evicted.mappings, evicted.bytes  mappings of other ranks' memory closed to make room
 *   held.MEMORY, peak.MEMORY       in bytes; MEMORY is pinned, device or mapped
 *   nanoseconds.default_stream     spent waiting for the program's own GPU work
 *   nanoseconds.kernel_load, nanoseconds.unmap  spent in driver calls that wait for all GPU work
 */
int gpumpi_counter(const char *name, unsigned long long *value);

/* Lists the counters: writes the name of the one at `index`, from 0. Returns 0, or -1 past the
 * last or if the name does not fit. */
int gpumpi_counter_name(int index, char *name, size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
