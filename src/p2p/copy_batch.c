#include "p2p/copy_batch.h"

#include "core/error.h"
#include "core/recycler.h"
#include "datatype/moves.h"

enum {
    MOST_COPIES = 64
};

struct copy_batch {
    struct context *context;
    unsigned count, members;
    bool is_queued;
    int error;
    struct mark ended;
    struct {
        char *to, *from;
        size_t bytes;
    } copies[MOST_COPIES];
};

static struct recycler spare_batches;
static struct copy_batch *gathering;

static int queue(struct copy_batch *batch, struct stream *stream)
{
    struct moves moves;
    if (batch->count == 1)
        return stream_copy(stream, (struct spot){batch->copies[0].to, PLACE_DEVICE},
                           (struct spot){batch->copies[0].from, PLACE_DEVICE},
                           batch->copies[0].bytes);
    moves_begin(&moves, stream);
    for (unsigned index = 0; index < batch->count; index++)
        TRY(moves_add(&moves, batch->copies[index].from, &batch->copies[index].to, 1,
                      batch->copies[index].bytes));
    return moves_end(&moves);
}

/* Batches take turns on the streams, which hides the gaps between them. Queueing may pause the
 * lock, and other threads then gather the next batch. */
static void send_off(void)
{
    static unsigned turn;
    struct copy_batch *batch = gathering;
    struct stream *stream = context_stream(batch->context, STREAM_LOCAL, turn++);
    gathering = NULL;
    if ((batch->error = queue(batch, stream)) ||
        (batch->error = stream_mark(stream, &batch->ended)))
        stream_wait(stream);
    batch->is_queued = true;
}

int copy_batch_join(struct context *context, char *to, char *from, size_t bytes,
                    struct copy_batch **batch)
{
    while (gathering && (gathering->context != context || gathering->count == MOST_COPIES))
        send_off();
    if (!gathering) {
        if (!(gathering = recycler_take(&spare_batches, sizeof *gathering)))
            return fail_no_memory();
        gathering->context = context;
        gathering->count = gathering->members = 0;
        gathering->is_queued = false;
        gathering->ended = (struct mark){0};
    }
    gathering->copies[gathering->count].to = to;
    gathering->copies[gathering->count].from = from;
    gathering->copies[gathering->count++].bytes = bytes;
    gathering->members++;
    *batch = gathering;
    return 0;
}

int copy_batch_poll(struct copy_batch **batch)
{
    struct copy_batch *own = *batch;
    if (!own || (own != gathering && !own->is_queued))
        return 0;
    bool failed_earlier = own != gathering && own->error;
    if (own == gathering)
        send_off();
    else if (!own->error)
        own->error = mark_poll(&own->ended);
    if (!mark_passed(&own->ended))
        return 0;
    int error =
        failed_earlier ? fail(-own->error, "buf: a copy within the GPU failed") : own->error;
    if (--own->members == 0)
        recycler_give(&spare_batches, own);
    *batch = NULL;
    return error;
}
