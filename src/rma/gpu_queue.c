#include "rma/gpu_queue.h"

#include "core/error.h"
#include "core/sizes.h"
#include "pipeline/chunks.h"
#include "pipeline/progress.h"

enum {
    MOST_ON_LOAN = 4 << 20,
    SPARE_LOANS = 4,
    PIECES_IN_FLIGHT = 4,
    MOST_TO_BOUNCE = 2 << 20 /* between two waits: about as slow as one process switch */
};

static struct context *context_of(const struct gpu_queue *queue)
{
    return queue->stream ? queue->stream->context : NULL;
}

int gpu_queue_follow_user_work(struct gpu_queue *queue)
{
    struct mark mark;
    TRY(mark_user_work(queue->stream->context, &mark));
    int error = stream_follow(queue->stream, &mark);
    mark_drop(&mark);
    return error;
}

int gpu_queue_wait(struct gpu_queue *queue)
{
    if (queue->ended == queue->queued)
        return 0;
    queue->ended = queue->queued;
    return stream_finish(queue->stream);
}

int gpu_queue_finish(struct gpu_queue *queue)
{
    int error = gpu_queue_wait(queue);
    while (queue->loan_count > 0) {
        struct gpu_loan *loan = &queue->loans[--queue->loan_count];
        if (loan->block.spot.at)
            pool_give(&loan->block, loan->bytes);
        if (loan->device.at)
            heap_give(&loan->device);
        import_release(loan->import);
    }
    queue->loan_bytes = 0;
    return error;
}

int gpu_queue_await(struct gpu_queue *queue)
{
    struct mark mark = {0};
    rma_lock();
    uint64_t queued = queue->queued;
    int error = queue->ended < queued ? stream_mark(queue->stream, &mark) : 0;
    rma_unlock();
    if (!error)
        error = progress_await(&mark);
    rma_lock();
    if (!error)
        queue->ended = larger(queue->ended, queued);
    /* Otherwise another thread has queued more, and will wait for it. */
    if (error || queue->ended == queue->queued)
        error = error_first(error, gpu_queue_finish(queue));
    rma_unlock();
    return error;
}

bool gpu_queue_has_room(const struct gpu_queue *queue)
{
    return queue->loan_count <= GPU_QUEUE_LOANS - SPARE_LOANS && queue->loan_bytes < MOST_ON_LOAN;
}

int gpu_queue_make_room(struct gpu_queue *queue)
{
    return gpu_queue_has_room(queue) ? 0 : gpu_queue_finish(queue);
}

static void add_loan(struct gpu_queue *queue, struct gpu_loan loan)
{
    queue->loans[queue->loan_count++] = loan;
    queue->loan_bytes += loan.bytes;
}

int gpu_queue_borrow_host(struct gpu_queue *queue, size_t bytes, struct spot *spot)
{
    struct gpu_loan loan = {.bytes = bytes};
    TRY(pool_take(context_of(queue), bytes, &loan.block));
    add_loan(queue, loan);
    *spot = loan.block.spot;
    return 0;
}

bool gpu_queue_borrow_device(struct gpu_queue *queue, size_t bytes, struct spot *spot)
{
    struct gpu_loan loan = {.bytes = bytes};
    if (!heap_take(queue->stream->context, bytes, &loan.device))
        return false;
    add_loan(queue, loan);
    *spot = (struct spot){loan.device.at, PLACE_DEVICE};
    return true;
}

int gpu_queue_keep_import(struct gpu_queue *queue, struct import *import)
{
    int error = queue->loan_count == GPU_QUEUE_LOANS ? gpu_queue_finish(queue) : 0;
    add_loan(queue, (struct gpu_loan){.import = import});
    return error;
}

bool gpu_queue_reaches(const struct gpu_queue *queue, const struct view *view)
{
    return view_on_device(view) && !view->mixed && view->memory.context == context_of(queue);
}

int gpu_queue_read(struct gpu_queue *queue, const struct view *view, size_t offset, size_t bytes,
                   struct spot to)
{
    if (!gpu_queue_reaches(queue, view))
        return view_fetch(view, offset, bytes, to);
    queue->queued++;
    return view_read(view, offset, bytes, to, queue->stream);
}

int gpu_queue_write(struct gpu_queue *queue, const struct view *view, size_t offset, size_t bytes,
                    struct spot from)
{
    if (!gpu_queue_reaches(queue, view))
        return view_store(view, offset, bytes, from);
    queue->queued++;
    return view_write(view, offset, bytes, from, queue->stream);
}

struct bounced_copy {
    struct gpu_queue *queue;
    const struct view *to, *from;
};

static int mark_if_queued(struct gpu_queue *queue, const struct view *view, struct chunk *chunk)
{
    return gpu_queue_reaches(queue, view) ? stream_mark(queue->stream, &chunk->mark) : 0;
}

static int read_chunk(void *user, struct chunk *chunk)
{
    const struct bounced_copy *copy = user;
    TRY(gpu_queue_read(copy->queue, copy->from, chunk->offset, chunk->bytes, chunk->out.spot));
    return mark_if_queued(copy->queue, copy->from, chunk);
}

static int write_chunk(void *user, struct chunk *chunk)
{
    const struct bounced_copy *copy = user;
    TRY(gpu_queue_write(copy->queue, copy->to, chunk->offset, chunk->bytes, chunk->out.spot));
    return mark_if_queued(copy->queue, copy->to, chunk);
}

static int copy_in_chunks(struct bounced_copy copy)
{
    static const struct chunk_stage stages[] = {{.begin = read_chunk}, {.begin = write_chunk}, {0}};
    struct stream *stream = copy.queue->stream;
    struct chunks chunks;
    chunks_open(&chunks, &(struct chunk_plan){.stages = stages,
                                              .user = &copy,
                                              .end = copy.from->bytes,
                                              .step = GPU_QUEUE_HOST_PIECE,
                                              .window = PIECES_IN_FLIGHT,
                                              .out = {.bytes = GPU_QUEUE_HOST_PIECE,
                                                      .context = context_of(copy.queue)},
                                              .streams = {stream}});
    return chunks_run(&chunks);
}

/* A single piece is left to the stream's own order, so that the call need not wait. */
static int copy_through_host(struct gpu_queue *queue, const struct view *to,
                             const struct view *from)
{
    struct spot piece;
    if (from->bytes > GPU_QUEUE_HOST_PIECE)
        return copy_in_chunks((struct bounced_copy){queue, to, from});
    TRY(gpu_queue_make_room(queue));
    TRY(gpu_queue_borrow_host(queue, from->bytes, &piece));
    TRY(gpu_queue_read(queue, from, 0, from->bytes, piece));
    bool cpu_may_read_it =
        !gpu_queue_reaches(queue, to) || !to->contiguous || piece.place != PLACE_PINNED;
    if (cpu_may_read_it && gpu_queue_reaches(queue, from))
        TRY(gpu_queue_wait(queue));
    return gpu_queue_write(queue, to, 0, from->bytes, piece);
}

static int copy_on_device(struct gpu_queue *queue, const struct view *to, const struct view *from)
{
    if (from->contiguous)
        return gpu_queue_write(queue, to, 0, from->bytes,
                               (struct spot){from->contiguous, PLACE_DEVICE});
    if (to->contiguous)
        return gpu_queue_read(queue, from, 0, from->bytes,
                              (struct spot){to->contiguous, PLACE_DEVICE});

    size_t room = smaller(from->bytes, GPU_QUEUE_DEVICE_PIECE);
    struct spot piece;
    TRY(gpu_queue_make_room(queue));
    if (!gpu_queue_borrow_device(queue, room, &piece))
        return copy_through_host(queue, to, from);
    for (size_t done = 0; done < from->bytes; done += room) {
        size_t bytes = smaller(from->bytes - done, room);
        TRY(gpu_queue_read(queue, from, done, bytes, piece));
        TRY(gpu_queue_write(queue, to, done, bytes, piece));
    }
    return 0;
}

/* On a GPU that processes share, a copy within the device waits for a process switch if another
 * used it last. A download and an upload never do, and for a small copy cost no more. */
static bool is_worth_bouncing(const struct gpu_queue *queue, size_t bytes)
{
    if (bytes <= GPU_QUEUE_SMALL_COPY)
        return queue->gpu_is_shared;
    return queue->contested && bytes <= GPU_QUEUE_HOST_PIECE &&
           queue->loan_bytes + bytes <= MOST_TO_BOUNCE;
}

/* Only pinned memory will do: a copy to pageable memory makes the caller wait. */
static int copy_by_bouncing(struct gpu_queue *queue, const struct view *to, const struct view *from)
{
    struct gpu_loan loan = {.bytes = from->bytes};
    TRY(gpu_queue_make_room(queue));
    if (!pool_take_pinned(queue->stream->context, loan.bytes, &loan.block))
        return copy_on_device(queue, to, from);
    add_loan(queue, loan);
    TRY(gpu_queue_read(queue, from, 0, loan.bytes, loan.block.spot));
    return gpu_queue_write(queue, to, 0, loan.bytes, loan.block.spot);
}

int gpu_queue_copy(struct gpu_queue *queue, const struct view *to, const struct view *from)
{
    if (from->bytes == 0)
        return 0;
    if (!gpu_queue_reaches(queue, to) || !gpu_queue_reaches(queue, from))
        return copy_through_host(queue, to, from);
    if (to->contiguous && from->contiguous && is_worth_bouncing(queue, from->bytes))
        return copy_by_bouncing(queue, to, from);
    return copy_on_device(queue, to, from);
}
