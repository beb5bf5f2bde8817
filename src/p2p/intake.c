#include "p2p/intake.h"

#include "p2p/route.h"

static void note_error(struct intake *intake, int error)
{
    error_keep(intake->origin, &intake->error, error);
}

static struct piece *begin_piece(struct intake *intake, size_t bytes)
{
    struct piece *piece = &intake->pieces[intake->begun++ % WINDOW];
    *piece = (struct piece){.offset = intake->taken, .bytes = bytes, .request = MPI_REQUEST_NULL};
    intake->taken += bytes;
    return piece;
}

static void open_empty(struct intake *intake, const struct origin *origin, const struct view *view,
                       size_t bytes)
{
    intake->origin = origin;
    intake->view = view;
    intake->bytes = bytes;
    intake->taken = 0;
    intake->error = 0;
    intake->route = ROUTE_WHOLE;
    intake->claim = (struct claim){0};
    intake->diverted = false;
    intake->begun = intake->queued = intake->finished = 0;
}

void intake_open_image(struct intake *intake, const struct origin *origin, const struct view *view,
                       struct block *image, size_t bytes)
{
    open_empty(intake, origin, view, bytes);
    struct piece *piece = begin_piece(intake, bytes);
    piece->block = *image;
    *image = (struct block){0};
    pool_refresh(&piece->block, view->memory.context);
    piece->from = piece->block.spot;
}

void intake_open_offer(struct intake *intake, const struct origin *origin, const struct view *view,
                       const struct offer *offer)
{
    open_empty(intake, origin, view, offer->bytes);
    intake->sender = offer->sender;
    intake->tag = offer->tag;
    intake->chunk = offer->chunk;
    intake->diverted = offer->handoff < 0;
    if (!intake->diverted)
        note_error(intake, claim_open(&intake->claim, offer));
    if (intake->error)
        intake->taken = intake->bytes;
}

/* Takes no more. What the sender still has is spilled there, and discarded at MPI_Finalize. */
static void stop(struct intake *intake, int error)
{
    note_error(intake, error);
    intake->taken = intake->bytes;
    for (unsigned index = intake->queued; index < intake->begun; index++)
        if (intake->pieces[index % WINDOW].request != MPI_REQUEST_NULL)
            host.Cancel(&intake->pieces[index % WINDOW].request);
}

/* Returns false if it must wait for memory, of which one pageable chunk is always allowed. */
static bool request_chunk(struct intake *intake)
{
    const struct view *view = intake->view;
    size_t bytes = smaller(intake->chunk, intake->bytes - intake->taken);
    bool in_place = !view_on_device(view) && view->contiguous && !intake->error &&
                    intake->taken + bytes <= view->bytes;
    struct block block = {0};
    if (!in_place &&
        !(view_on_device(view) && pool_take_pinned(view->memory.context, bytes, &block))) {
        if (view_on_device(view) && intake->begun != intake->finished)
            return false;
        int error = pool_take(NULL, bytes, &block);
        if (error) {
            stop(intake, error);
            return false;
        }
    }

    struct piece *piece = begin_piece(intake, bytes);
    piece->block = block;
    piece->from = block.spot;
    intake->route = ROUTE_MESSAGES;
    if (host.Irecv(in_place ? view->contiguous + piece->offset : block.spot.at, (int)bytes,
                   MPI_BYTE, intake->sender, intake->tag, job.world,
                   &piece->request) != MPI_SUCCESS) {
        piece->request = MPI_REQUEST_NULL;
        stop(intake, fail(MPI_ERR_OTHER, "the host MPI could not receive part of the message"));
    }
    return true;
}

static bool has_arrived(struct intake *intake, struct piece *piece)
{
    if (piece->request == MPI_REQUEST_NULL)
        return true;
    int done = 0;
    MPI_Status status;
    int result = host.Test(&piece->request, &done, &status);
    if (!done && result == MPI_SUCCESS)
        return false;
    piece->request = MPI_REQUEST_NULL;
    if (!intake->error && (result != MPI_SUCCESS || (size_t)status_bytes(&status) != piece->bytes))
        stop(intake, fail(MPI_ERR_OTHER,
                          "buf: rank %d of MPI_COMM_WORLD could not send the whole message; see "
                          "its error",
                          intake->sender));
    return true;
}

static struct stream *stream_for(const struct intake *intake, struct spot from)
{
    const struct claim *claim = &intake->claim;
    bool on_device = view_on_device(intake->view);
    /* The download streams may be waiting for the program's work on behalf of a send. */
    if (from.place == PLACE_DEVICE)
        return context_stream(claim->context, on_device ? STREAM_LOCAL : STREAM_UP, claim->serial);
    return on_device ? context_stream(intake->view->memory.context, STREAM_UP, claim->serial)
                     : NULL;
}

/* For memory that is mapped in another context than the view's. */
static void bounce(struct intake *intake, struct piece *piece)
{
    struct stream *stream = &intake->claim.context->streams[STREAM_UP];
    int error = pool_take(NULL, piece->bytes, &piece->block);
    note_error(intake,
               error ? error : stream_copy(stream, piece->block.spot, piece->from, piece->bytes));
    note_error(intake, stream_wait(stream));
    claim_release(&intake->claim);
    piece->release_count = 0;
    piece->from = piece->block.spot;
}

static void queue_write(struct intake *intake, struct piece *piece)
{
    const struct view *view = intake->view;
    if (piece->from.place == PLACE_DEVICE && view_on_device(view) &&
        intake->claim.context != view->memory.context)
        bounce(intake, piece);
    struct stream *stream = piece->stream = stream_for(intake, piece->from);
    if (piece->from.at && !intake->error && piece->offset < view->bytes)
        note_error(intake, view_write_ready(view, piece->offset,
                                            smaller(piece->bytes, view->bytes - piece->offset),
                                            piece->from, stream));
    if (!stream) {
        if (piece->release_count)
            claim_release(&intake->claim);
        return;
    }
    int error = piece->release_count ? claim_release_after(&intake->claim, stream)
                                     : stream_mark(stream, &piece->written);
    note_error(intake, error);
    if (error)
        stream_wait(stream);
}

static void queue_arrived(struct intake *intake)
{
    for (; intake->queued != intake->begun; intake->queued++) {
        struct piece *piece = &intake->pieces[intake->queued % WINDOW];
        if (!has_arrived(intake, piece))
            return;
        queue_write(intake, piece);
    }
}

static bool claim_chunk(struct intake *intake)
{
    struct spot from;
    size_t bytes;
    switch (claim_next(&intake->claim, intake->view, &from, &bytes)) {
    case CLAIM_CHUNK: {
        struct piece *piece = begin_piece(intake, bytes);
        piece->from = from;
        piece->release_count = intake->claim.claimed;
        intake->route = from.place == PLACE_DEVICE ? intake->claim.route : ROUTE_RING;
        queue_arrived(intake);
        return true;
    }
    case CLAIM_DELIVERED:
        intake->taken = intake->bytes;
        intake->route = intake->claim.route;
        return false;
    case CLAIM_DIVERTED:
        intake->diverted = true;
        return true;
    case CLAIM_STRANDED:
        stop(intake, fail(MPI_ERR_OTHER,
                          "buf: the driver will no longer map the memory of rank %d of "
                          "MPI_COMM_WORLD, which is blocked; set GPUMPI_IPC=off",
                          intake->sender));
        return false;
    default:
        return false;
    }
}

static bool is_written(struct intake *intake, struct piece *piece)
{
    if (!piece->release_count) {
        note_error(intake, mark_poll(&piece->written));
        return mark_passed(&piece->written);
    }
    if (claim_is_released(&intake->claim, piece->release_count))
        return true;
    int error = stream_check(piece->stream);
    if (!error)
        return false;
    /* A GPU that has faulted will never send the word that it was to send. */
    note_error(intake, error);
    stream_wait(piece->stream);
    claim_release_if_current(&intake->claim);
    return true;
}

static void finish_written(struct intake *intake)
{
    for (; intake->finished != intake->queued; intake->finished++) {
        struct piece *piece = &intake->pieces[intake->finished % WINDOW];
        if (!is_written(intake, piece))
            return;
        pool_give(&piece->block, piece->bytes);
    }
}

bool intake_is_short_upload(const struct intake *intake)
{
    return intake->route == ROUTE_WHOLE && intake->begun && !intake->queued &&
           intake->bytes <= LARGEST_WHOLE;
}

bool intake_advance(struct intake *intake)
{
    finish_written(intake);
    bool more = true;
    while (more && intake->taken < intake->bytes && intake->begun - intake->finished < WINDOW)
        more = intake->diverted ? request_chunk(intake) : claim_chunk(intake);
    queue_arrived(intake);
    if (!view_on_device(intake->view))
        finish_written(intake);

    if (intake->taken < intake->bytes || intake->finished != intake->begun)
        return false;
    claim_close(&intake->claim);
    if (view_on_device(intake->view) && !intake->error)
        report_transfer(intake->origin, intake->route, smaller(intake->bytes, intake->view->bytes));
    return true;
}
