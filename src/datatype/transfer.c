/* Moves a range of a view's packed bytes, by whichever means can reach both sides. */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "datatype/gather.h"
#include "datatype/stretch.h"
#include "device/signal.h"

static void copy_on_host(const struct transfer *transfer)
{
    const struct view *view = transfer->view;
    if (!view->contiguous) {
        struct cursor cursor =
            cursor_at(view_layout(view), view_piece(view), transfer->offset, transfer->bytes);
        cursor_copy(&cursor, transfer->direction, view->base, transfer->packed.at);
    } else if (transfer->direction == PACK) {
        memcpy(transfer->packed.at, view->contiguous + transfer->offset, transfer->bytes);
    } else {
        memcpy(view->contiguous + transfer->offset, transfer->packed.at, transfer->bytes);
    }
}

static struct stream *stream_for(struct context *context, enum direction direction,
                                 struct spot packed)
{
    if (packed.place == PLACE_DEVICE)
        return &context->streams[STREAM_LOCAL];
    return &context->streams[direction == PACK ? STREAM_DOWN : STREAM_UP];
}

/* Moves data that the transfer's stream cannot reach, to or from host memory, and waits. `context`
 * is the data's, or NULL on the host. */
static int move_aside(const struct transfer *transfer, void *context)
{
    if (!context) {
        copy_on_host(transfer);
        return 0;
    }
    struct transfer aside = *transfer;
    aside.packed.place = PLACE_PAGEABLE; /* It may be pinned only for the other context. */
    aside.stream = stream_for(context, aside.direction, aside.packed);
    return wait_after(aside.stream, gather_on_device(&aside));
}

/* The same with the packed bytes in any place. */
static int move_foreign(const struct transfer *transfer, struct context *context)
{
    if (transfer->packed.place != PLACE_DEVICE)
        return move_aside(transfer, context);
    char *bounce = malloc(bounce_bytes(transfer));
    if (!bounce)
        return fail_no_memory();
    int error = transfer_via(transfer, (struct spot){bounce, PLACE_PAGEABLE}, move_aside, context);
    free(bounce);
    return error;
}

static int move_mixed(const struct transfer *transfer)
{
    struct stretch stretch = {0};
    /* The CPU must not overtake work queued earlier, which may be filling the packed bytes. */
    TRY(stream_wait(transfer->stream));
    for (size_t done = 0; done < transfer->bytes; done += stretch.bytes) {
        TRY(stretch_at(transfer->view, "buffer", transfer->offset + done, &stretch));
        struct transfer part = transfer_part(transfer, done, stretch.bytes);
        struct context *context =
            stretch.memory.kind == MEMORY_HOST ? NULL : stretch.memory.context;
        TRY(context == transfer->stream->context ? gather_on_device(&part)
                                                 : move_foreign(&part, context));
    }
    return 0;
}

static int move(const struct transfer *transfer)
{
    const struct view *view = transfer->view;
    bool on_device = view_on_device(view);
    if (transfer->bytes == 0)
        return 0;
    if (view->contiguous && (on_device || transfer->packed.place == PLACE_DEVICE))
        return transfer_copy(transfer, (struct spot){view->contiguous + transfer->offset,
                                                     on_device ? PLACE_DEVICE : PLACE_PAGEABLE});
    if (!on_device)
        return move_foreign(transfer, NULL);
    return view->mixed ? move_mixed(transfer) : gather_on_device(transfer);
}

/* A layout knows only the whole of a view. */
static struct transfer in_whole_view(struct transfer transfer)
{
    if (transfer.view->whole) {
        transfer.offset += transfer.view->start;
        transfer.view = transfer.view->whole;
    }
    return transfer;
}

int view_read(const struct view *view, size_t offset, size_t bytes, struct spot to,
              struct stream *stream)
{
    struct transfer transfer =
        in_whole_view((struct transfer){view, PACK, offset, bytes, to, stream});
    return move(&transfer);
}

int view_write(const struct view *view, size_t offset, size_t bytes, struct spot from,
               struct stream *stream)
{
    struct transfer transfer =
        in_whole_view((struct transfer){view, UNPACK, offset, bytes, from, stream});
    return move(&transfer);
}

int view_write_ready(const struct view *view, size_t offset, size_t bytes, struct spot from,
                     struct stream *stream)
{
    if (view->contiguous && view->memory.kind == MEMORY_DEVICE && from.place != PLACE_DEVICE &&
        signal_write(stream, view->contiguous + offset, from.at, bytes))
        return 0;
    return view_write(view, offset, bytes, from, stream);
}

static int move_and_wait(struct transfer transfer)
{
    transfer = in_whole_view(transfer);
    const struct view *view = transfer.view;
    if (!view_on_device(view) || transfer.bytes == 0)
        return move(&transfer);
    struct stream *stream = stream_for(view->memory.context, transfer.direction, transfer.packed);
    return wait_after(stream, (transfer.direction == PACK ? view_read : view_write_ready)(
                                  view, transfer.offset, transfer.bytes, transfer.packed, stream));
}

int view_fetch(const struct view *view, size_t offset, size_t bytes, struct spot to)
{
    return move_and_wait((struct transfer){view, PACK, offset, bytes, to, NULL});
}

int view_store(const struct view *view, size_t offset, size_t bytes, struct spot from)
{
    return move_and_wait((struct transfer){view, UNPACK, offset, bytes, from, NULL});
}
