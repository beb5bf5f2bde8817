/* A regular collective as a sequence of the host MPI's collectives, one for each chunk, with the
 * copies of other chunks under way meanwhile. Every rank makes the same host calls, whatever its
 * memory and its datatypes, and even after it has failed.
 *
 * Fill in the public fields and call exchange_open; run `chunks` to its end; call exchange_close.
 */
#ifndef GPUMPI_COLL_EXCHANGE_H
#define GPUMPI_COLL_EXCHANGE_H

#include "coll/coll.h"
#include "pipeline/chunks.h"
#include "topology/hierarchy.h"

enum {
    EXCHANGE_INTS_PER_RANK = 3
};

enum exchange_stage {
    EXCHANGE_DOWNLOAD,
    EXCHANGE_HOST_CALL,
    EXCHANGE_UPLOAD
};

struct exchange_side {
    int blocks; /* 1, one for each rank, or 0 if the call does not use the side here */
    /* They adjoin from packed byte `offset` on. Without a view, bytes of all ones stand in for the
     * input, and the output is dropped. */
    const struct view *view;
    size_t offset;
    bool is_direct; /* private: the host MPI gets the view's own memory */
};

/* Must not be moved once open. */
struct exchange {
    /* These are the same on every rank. */
    enum pattern pattern;
    MPI_Comm comm;
    int size, root;
    MPI_Op op;
    MPI_Datatype element; /* MPI_BYTE unless it reduces */
    size_t element_bytes, block_bytes;
    bool blocks; /* The host's calls are its blocking ones. */
    /* Set for a blocking Allreduce whose chunks go as coll/by_rail.h says. */
    const struct hierarchy *hierarchy;
    /* Set for a blocking Gather, Scatter, Allgather or Alltoall in which some ranks' blocks travel
     * another way, or not at all. It is room for EXCHANGE_INTS_PER_RANK ints for each rank. */
    int *counts;

    /* Those ranks, in rising order; or a root that works in place. A side that has a block for each
     * rank skips theirs, and they leave out a side that has one. */
    const int *omitted;
    int omitted_count;
    struct exchange_side send, recv;
    bool overlaps; /* The sides share memory. */
    const struct origin *origin;

    struct chunks chunks;
    int error;       /* the first; already printed */
    bool lost_input; /* Other ranks' results are false. */
    bool is_held;    /* private: no host call may be made */
};

/* Takes no bounce buffer yet. */
void exchange_open(struct exchange *x);

/* Takes all the memory that it needs now, for ranks that are about to agree. */
int exchange_reserve(struct exchange *x);

/* Queues the downloads of the first chunks, and calls nothing of the host MPI's. */
void exchange_download_ahead(struct exchange *x);

/* Call before the first chunk or after the last. Returns the first error. */
int exchange_close(struct exchange *x);

/* Counts the bytes of this rank's device buffers that it has moved. */
void exchange_report(const struct exchange *x);

#endif
