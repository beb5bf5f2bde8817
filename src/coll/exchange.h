/* A collective as a sequence of the host MPI's collectives, one for each chunk, with the
 * copies of other chunks under way meanwhile. Every rank makes the same host calls, whatever its
 * memory and its datatypes, and even after it has failed.
 *
 * Fill in the public fields and call exchange_open; run `chunks`, and any `tails`, to the end; call
 * exchange_close.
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

/* A range of a view's packed bytes. */
struct exchange_block {
    const struct view *view;
    size_t offset, bytes;
};

struct exchange_side {
    int blocks; /* 1, one for each rank, or 0 if the call does not use the side here */
    /* They adjoin in it. Without a view, bytes of all ones stand in for the input, and the output
     * is dropped. */
    const struct view *view;
    /* The blocks of an irregular call instead. `view` is then one of theirs, a device one if any
     * is. */
    const struct exchange_block *list;
    /* Private. */
    char *direct;        /* set if the host MPI gets the program's own memory, from here on */
    MPI_Datatype spaced; /* for slices of `spaced_count` elements there, unless that is 0 */
    int spaced_count;
};

/* Must not be moved once open. */
struct exchange {
    /* These are the same on every rank. */
    enum pattern pattern;
    MPI_Comm comm;
    int size, root; /* Among neighbours, `size` is this rank's longer list of them. */
    MPI_Op op;
    MPI_Datatype element; /* MPI_BYTE unless it reduces */
    size_t element_bytes, block_bytes;
    /* If so, `block_bytes` sets only the number of chunks: see coll/irregular.h. */
    bool is_irregular;
    /* Set if an irregular call has one chunk, of at most `block_bytes` from each block, and the
     * rest goes as coll/tails.h says. Ranks without a tail may be making the program's own call, so
     * the chunk goes by the same function, and then in place if that is. */
    struct tails *tails;
    const struct coll_function *function;
    bool in_place;
    bool is_blocking; /* So are the host's calls. */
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
    /* Private. */
    bool is_held; /* No host call may be made. */
    size_t rounds, narrowest;
    size_t grain; /* Slices are multiples of it, and so hold whole elements. */
};

/* One of the host's collectives for an exchange `x`, which gives its `request` unless it blocks. */
#define EXCHANGE_CALL(blocking, nonblocking, ...)                                                  \
    (x->is_blocking ? host.blocking(__VA_ARGS__, x->comm)                                          \
                    : host.nonblocking(__VA_ARGS__, x->comm, request))

/* A buffer argument of the host's call. */
struct chunk_argument {
    void *at;
    int count;
    MPI_Datatype type;
};

/* Makes an argument whose slices adjoin into one for the side's own memory, in which they are
 * `block_bytes` apart. The type is the exchange's. */
int exchange_space_out(struct exchange_side *side, size_t block_bytes,
                       struct chunk_argument *argument);

/* Whether the stream, which may be NULL, can copy the block. */
static inline bool exchange_can_queue(struct exchange_block block, const struct stream *stream)
{
    return view_on_device(block.view) && stream && block.view->memory.context == stream->context;
}

/* Copies a block to `packed` if it `reads`, else from there: on the stream if it can, else now. */
int exchange_copy_block(struct exchange_block block, bool reads, struct spot packed,
                        struct stream *stream);

/* Has a chunk wait for the copies on the stream, which may be NULL. After an `error` in queueing
 * them, it waits for them itself. Returns the first error. */
int exchange_end_copies(struct chunk *chunk, struct stream *stream, int error);

/* Takes no bounce buffer yet. */
void exchange_open(struct exchange *x);

/* Takes all the memory that it needs now, for ranks that are about to agree. */
int exchange_reserve(struct exchange *x);

/* Queues the downloads of the first chunks, and calls nothing of the host MPI's. */
void exchange_download_ahead(struct exchange *x);

/* Call before the first chunk or after the last. Returns the first error. */
int exchange_close(struct exchange *x);

/* How much of a side comes from or goes to device memory. */
size_t exchange_device_bytes(const struct exchange *x, const struct exchange_side *side);

/* Counts the bytes of this rank's device buffers that it has moved. */
void exchange_report(const struct exchange *x);

#endif
