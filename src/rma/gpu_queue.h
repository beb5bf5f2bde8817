/* The GPU work of one window's direct accesses, in order on one stream, and what that work has
 * borrowed. The caller holds rma_lock, and orders the work after the program's own.
 */
#ifndef GPUMPI_RMA_GPU_QUEUE_H
#define GPUMPI_RMA_GPU_QUEUE_H

#include "datatype/view.h"
#include "device/heap.h"
#include "rma/lock.h"
#include "staging/import.h"
#include "staging/pool.h"

enum {
    GPU_QUEUE_LOANS = 128,
    GPU_QUEUE_SMALL_COPY = 32 << 10,  /* `contested` does not matter up to this size */
    GPU_QUEUE_HOST_PIECE = 1 << 20,   /* the most that goes through host memory at a time */
    GPU_QUEUE_DEVICE_PIECE = 16 << 20 /* likewise through device memory */
};

/* One of three things that must last until the stream's work has ended. */
struct gpu_loan {
    struct block block;
    struct heap_block device;
    struct import *import;
    size_t bytes;
};

/* Set the first two fields and zero the rest. */
struct gpu_queue {
    struct stream *stream;  /* NULL while this rank has no context; the CPU then does the work */
    bool gpu_is_shared;     /* with another rank of the window, as far as is known */
    bool contested;         /* Such a rank has made copies lately too. */
    uint64_t queued, ended; /* counts of work: whoever queues some on `stream` raises the first */
    int loan_count;
    size_t loan_bytes;
    struct gpu_loan loans[GPU_QUEUE_LOANS];
};

/* Waits for the queued work and returns the loans. */
int gpu_queue_finish(struct gpu_queue *queue);

/* The same, but call it without the lock. It polls the engine meanwhile, since the work may be
 * behind a kernel of the program's that waits for a message. */
int gpu_queue_await(struct gpu_queue *queue);

/* Makes later work wait on the GPU for the program's own, as GPUMPI_SYNC says. */
int gpu_queue_follow_user_work(struct gpu_queue *queue);

/* Waits for the queued work and keeps the loans. */
int gpu_queue_wait(struct gpu_queue *queue);

/* Whether little is on loan, so that at least four more things can be borrowed. */
bool gpu_queue_has_room(const struct gpu_queue *queue);

/* Finishes unless it has room. */
int gpu_queue_make_room(struct gpu_queue *queue);

/* Memory that lasts until the next gpu_queue_finish or gpu_queue_make_room. */
int gpu_queue_borrow_host(struct gpu_queue *queue, size_t bytes, struct spot *spot);
bool gpu_queue_borrow_device(struct gpu_queue *queue, size_t bytes, struct spot *spot);

/* Takes over a mapping that queued work may be using, even if it fails. */
int gpu_queue_keep_import(struct gpu_queue *queue, struct import *import);

/* Whether the stream can do all the work on the view. */
bool gpu_queue_reaches(const struct gpu_queue *queue, const struct view *view);

/* view_read and view_write, queued if the stream reaches the view. Otherwise they are done on
 * return, and the spot must be in host memory that no queued work writes. */
int gpu_queue_read(struct gpu_queue *queue, const struct view *view, size_t offset, size_t bytes,
                   struct spot to);
int gpu_queue_write(struct gpu_queue *queue, const struct view *view, size_t offset, size_t bytes,
                    struct spot from);

/* Starts copying all of `from` to the start of `to`. The views may be closed on return. It does not
 * wait if the queue has room and reaches both views, and both are contiguous. */
int gpu_queue_copy(struct gpu_queue *queue, const struct view *to, const struct view *from);

#endif
