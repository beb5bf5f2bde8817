/* Message buffers of each kind of memory, and patterns to verify them with.
 *
 * A measure that gives MPI `buffer.mpi`, and brackets its calls with buffer_before_send and
 * buffer_after_receive, serves every kind, the copy-by-hand baseline included.
 */
#ifndef BENCH_SUPPORT_BUFFER_H
#define BENCH_SUPPORT_BUFFER_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

enum kind {
    KIND_DEVICE,  /* cudaMalloc */
    KIND_BY_HAND, /* cudaMalloc, which the program copies to and from pinned memory for MPI */
    KIND_HOST,    /* malloc */
    KIND_POOL,    /* cudaMallocAsync */
    KIND_VMM,     /* cuMemCreate */
    KIND_MANAGED, /* cudaMallocManaged */
    KIND_LARGE,   /* cut from one cudaMalloc of 8 GiB, as a program's own allocator would */
    KIND_MIXED,   /* of a whole point: KIND_HOST on odd ranks, and KIND_DEVICE on the others */
    KIND_COUNT
};

/* The kinds that a kernel can read on every rank, as 1 << kind. */
#define KINDS_FOR_KERNELS (~(1U << KIND_HOST | 1U << KIND_MIXED))

extern const char *const kind_names[KIND_COUNT];

struct buffer {
    enum kind kind;
    size_t bytes;
    char *data; /* where the program computes */
    char *mpi;  /* what it gives MPI: `data`, or by hand the pinned copy */
};

/* Ends the job unless a CUDA runtime call succeeds. */
#define CUDA(call) cuda_require((call), #call)
void cuda_require(cudaError_t result, const char *call);

/* Gives this rank a GPU by its rank on the node, and creates the context. Call it before MPI_Init,
 * where CUDA-aware MPIs look for one. */
void cuda_select_device(void);

/* Returns a zeroed buffer that lasts until the point ends. Allocations are recycled and never
 * freed, because some MPIs deliver stale data once a device address is reused. */
struct buffer buffer_get(enum kind kind, size_t bytes);

/* Makes every buffer available again. bench_main calls it between points. */
void buffer_recycle_all(void);

struct buffer buffer_slice(struct buffer buffer, size_t offset, size_t bytes);

/* The copies of the by-hand baseline. They do nothing for the other kinds. */
void buffer_before_send(struct buffer buffer);
void buffer_after_receive(struct buffer buffer);

/* The rest act on `data` and have finished on return. */
void buffer_clear(struct buffer buffer);
void buffer_write(struct buffer buffer, const void *source);
void buffer_read(struct buffer buffer, void *destination);

/* Writes, or checks for, a pattern that differs for each seed and each position. */
void buffer_fill(struct buffer buffer, unsigned seed);
bool buffer_holds(struct buffer buffer, unsigned seed);

/* Checks for the pattern in the first `row` bytes of every 2 * `row`, and for zeroes between. */
bool buffer_holds_rows(struct buffer buffer, unsigned seed, size_t row);

#endif
