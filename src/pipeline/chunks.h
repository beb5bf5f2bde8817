/* The chunked copy pipeline. It cuts a range of bytes into chunks and passes each, in order,
 * through a few stages that its user supplies, such as download, host request and upload. A window
 * of chunks is in flight at once, so the stages overlap.
 *
 *   static const struct chunk_stage stages[] = {{download}, {send, .calls_host = true}, {0}};
 *   chunks_open(&chunks, &(struct chunk_plan){stages, user, .end = n, .step = 1 << 20, ...});
 *   while (!chunks_advance(&chunks)) ...;
 *   error = chunks_close(&chunks);
 *
 * The pipeline itself never waits, so an operation of the engine can resume it. One thread at a
 * time may use it, with or without the job lock.
 */
#ifndef GPUMPI_PIPELINE_CHUNKS_H
#define GPUMPI_PIPELINE_CHUNKS_H

#include <limits.h>
#include <sys/queue.h>

#include "core/error.h"
#include "staging/pool.h"

#define CHUNK_NOT_YET INT_MIN
#define CHUNKS_UNLIMITED UINT_MAX

enum {
    CHUNK_MOST_STAGES = 4
};

struct chunk {
    size_t index;         /* 0 for the first */
    size_t offset, bytes; /* its part of the plan's range */
    struct block out, in; /* bounce buffers, where the plan asks for them */
    struct block notes;   /* likewise pageable memory, as for the arrays of a request */
    /* A stage may set either or both. The chunk goes on when the mark has passed and the request
     * has completed, and the next stage finds that request's status here. */
    struct mark mark;
    MPI_Request request;
    MPI_Status status;
    STAILQ_ENTRY(chunk) link; /* private */
};

struct chunk_stage {
    /* Starts the stage's work on a chunk, or does all of it. Returns 0, an error, or CHUNK_NOT_YET
     * to be called again later, as for a word in shared memory. A stage that fails must leave no
     * GPU work behind but on the plan's `streams`. */
    int (*begin)(void *user, struct chunk *chunk);
    /* It calls the host MPI. Since that may block, all other work is queued first. */
    bool calls_host;
    /* After an error the other stages are skipped. This one still gets every chunk, so that peers
     * finish. */
    bool despite_error;
};

/* The bounce buffer that each chunk has for one direction. */
struct chunk_buffer {
    size_t bytes;            /* 0 for none */
    struct context *context; /* for which it is pinned if there is room; NULL for pageable */
    bool must_be_pinned;
};

struct chunk_plan {
    const struct chunk_stage *stages; /* ends with a zeroed entry */
    void *user;
    size_t start, end, step; /* Chunks of `step` bytes cover [start, end). */
    unsigned window;         /* It narrows, down to one chunk, while pinned memory is short. */
    struct chunk_buffer out, in;
    struct stream *streams[2];   /* on which stages use the buffers; may be NULL */
    const struct origin *origin; /* If set, an error is printed when it is met. */
    size_t note_bytes;
};

STAILQ_HEAD(chunk_list, chunk);

/* Must not be moved once open. A zeroed pipeline has ended, and may be closed. */
struct chunks {
    struct chunk_plan plan;
    int error;          /* the first */
    size_t next;        /* offset of the first byte that is in no chunk yet */
    unsigned in_flight; /* chunks */
    uint64_t moves;     /* grows whenever a chunk gets further */
    /* Private. */
    int stage_count;
    size_t begun;
    struct chunk_list queue, reserve;
    struct chunk *before[CHUNK_MOST_STAGES + 1]; /* the first chunk that has not begun each stage */
};

void chunks_open(struct chunks *chunks, const struct chunk_plan *plan);

/* Takes the window's buffers now, for ranks that must agree that they can all go on. Those of one
 * chunk are enough. */
int chunks_reserve(struct chunks *chunks);

/* Does what it can. Returns true once every chunk has passed every stage, or after an error once
 * nothing is in flight. Where progress_may_call_host says no, chunks stop before a host call. */
bool chunks_advance(struct chunks *chunks);

/* Whether every chunk has begun the stage with this index. */
static inline bool chunks_have_begun(const struct chunks *chunks, int stage)
{
    return chunks->next >= chunks->plan.end && !chunks->before[stage];
}

/* Whether a chunk has begun the stage before this one, and not yet this one. */
static inline bool chunks_any_before(const struct chunks *chunks, int stage)
{
    return chunks->before[stage] != chunks->before[stage - 1];
}

/* Lifts the window: all further chunks start at once, in pageable memory. */
void chunks_spill(struct chunks *chunks);

/* The same if the window holds any chunk back. Returns whether it did. */
bool chunks_spill_rest(struct chunks *chunks);

/* Starts no further chunk. Those in flight go on. A stage may call it. */
void chunks_stop(struct chunks *chunks);

/* Has the effect of an error in a stage. */
void chunks_fail(struct chunks *chunks, int error);

/* Words the result of a host call on a private communicator, which has no handler, as an error of
 * gpumpi's own. A chunk's request that fails is reported like this. */
int chunks_host_error(int result);

/* Returns the buffers and the error. Call before the first advance or after the end. */
int chunks_close(struct chunks *chunks);

/* Advances to the end without polling the engine, then closes. Put it inside BLOCKING if a stage
 * can wait for a peer. */
int chunks_run(struct chunks *chunks);

#endif
