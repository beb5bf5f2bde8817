#include "p2p/outbound.h"

#include "core/recycler.h"
#include "p2p/parcels.h"
#include "p2p/route.h"
#include "p2p/supply.h"
#include "pipeline/progress.h"
#include "staging/pool.h"

/* How long a receiver may stand still before its payload is spilled: about as long as the spill
 * would take, so that guessing wrong at most doubles the cost. A receiver known to be inside gpumpi
 * is only being slow, and a rank about to block keeps its own program waiting. */
#define PATIENCE 2e-3
#define PATIENCE_WHEN_ATTENDED 0.25
#define PATIENCE_WHEN_DRAINING 2e-4
#define SPILL_BYTES_PER_SECOND 2e9
#define DRAIN_HASTE 4

struct outbound {
    struct operation operation;
    struct view view;
    struct peer *peer;    /* set if an offer goes to it, rather than a whole image */
    MPI_Request envelope; /* the send on the program's communicator */
    MPI_Status status;
    int error;
    bool read; /* The program's buffer is no longer needed. */
    bool cancelled;
    bool streaming; /* counted in `streaming` */
    struct block image;
    struct mark user_work;
    struct supply supply;
    struct parcels parcels;
    uint64_t steps;
    double stepped_at;
    struct offer offer;
};

static struct recycler spare_outbounds;

/* Sends that will queue more downloads later, and their bytes. */
static int streaming;
static size_t streaming_bytes;

int outbound_post_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request)
{
    return HOST_SEND(mode, Isend, Ibsend, Issend, Irsend)(args->buffer, (host_count)args->count,
                                                          args->type, args->peer, args->tag,
                                                          args->comm, request);
}

static void set_streaming(struct outbound *send, bool value)
{
    if (send->streaming == value)
        return;
    send->streaming = value;
    streaming += value ? 1 : -1;
    streaming_bytes =
        value ? streaming_bytes + send->view.bytes : streaming_bytes - send->view.bytes;
}

static void open_parcels(struct outbound *send, size_t offset)
{
    parcels_open(&send->parcels, &send->view, &send->offer, send->peer->rank, offset);
}

/* Moves what the receiver has not claimed to the private communicator. */
static void divert(struct outbound *send)
{
    if (send->parcels.view || !send->supply.handoff || send->supply.diverted)
        return;
    size_t offset = supply_divert(&send->supply);
    if (offset < send->view.bytes)
        open_parcels(send, offset);
}

static void spill(struct outbound *send)
{
    divert(send);
    if (parcels_are_posted(&send->parcels) || send->parcels.spilling)
        return;
    send->parcels.spilling = true;
    report_fallback(FALLBACK_SPILL);
}

/* The receiver is told, so that it fails too instead of waiting for ever. */
static void give_up(struct outbound *send, int error)
{
    error_keep(&send->operation.origin, &send->error, error);
    mark_drop(&send->user_work);
    divert(send);
    supply_abort(&send->supply);
    parcels_abort(&send->parcels);
}

static bool stands_alone(const struct outbound *send)
{
    return parcels_are_posted(&send->parcels) &&
           (!send->supply.handoff || supply_stands_alone(&send->supply));
}

static double patience(const struct outbound *send, bool draining)
{
    double spill_time = (double)streaming_bytes / SPILL_BYTES_PER_SECOND;
    if (send->supply.handoff && supply_is_attended(&send->supply))
        return PATIENCE_WHEN_ATTENDED + spill_time;
    return draining ? PATIENCE_WHEN_DRAINING + spill_time / DRAIN_HASTE : PATIENCE + spill_time;
}

/* Spills once it is the receiver's turn and the receiver has stood still for too long. */
static int watch_for_stall(struct outbound *send, bool matched, bool draining)
{
    struct supply *supply = &send->supply;
    uint64_t steps = (supply->handoff ? supply_steps(supply) : 0) + send->parcels.steps + matched;
    double now = job_clock();
    if (steps != send->steps || send->stepped_at == 0 || send->parcels.unsent) {
        send->steps = steps;
        send->stepped_at = now;
    }
    double still = now - send->stepped_at;

    if (supply->handoff && supply_is_working(supply)) {
        send->stepped_at = now;
        return stream_check(supply->stream);
    }
    if (supply->buffered)
        return 0;
    bool waited_for = draining && send->operation.depended_on;
    if (send->cancelled || ((matched || waited_for) && still > patience(send, waited_for)))
        spill(send);
    return 0;
}

static int advance_transfer(struct outbound *send, bool matched, bool draining)
{
    struct supply *supply = &send->supply;
    TRY(mark_poll(&send->user_work));
    if (!mark_passed(&send->user_work))
        return 0;

    if (supply->handoff) {
        TRY(supply_advance(supply, matched));
        if (supply->starved)
            divert(send);
        if (supply_is_over(supply))
            supply_close(supply);
    }
    if (supply->handoff || !parcels_are_posted(&send->parcels))
        TRY(watch_for_stall(send, matched, draining));
    return matched || send->parcels.spilling ? parcels_advance(&send->parcels) : 0;
}

static void note_if_read(struct outbound *send)
{
    if (send->read || send->supply.handoff || !parcels_are_posted(&send->parcels))
        return;
    send->read = true;
    set_streaming(send, false);
    if (!send->error)
        report_transfer(&send->operation.origin,
                        send->parcels.view ? ROUTE_MESSAGES : send->supply.route, send->view.bytes);
}

static void update_dependence(struct outbound *send)
{
    bool other_process = send->peer && send->peer->rank != job.rank;
    engine_set_depended_on(&send->operation, other_process && !stands_alone(send));
}

static bool advance(struct operation *operation, bool draining)
{
    struct outbound *send = (struct outbound *)operation;
    if (send->envelope != MPI_REQUEST_NULL) {
        int done = 0;
        int result = host.Test(&send->envelope, &done, &send->status);
        if (result != MPI_SUCCESS) {
            send->envelope = MPI_REQUEST_NULL;
            give_up(send, result);
        }
    }
    bool matched = send->envelope == MPI_REQUEST_NULL;

    if (send->peer) {
        int error = advance_transfer(send, matched, draining);
        if (error)
            give_up(send, error);
        note_if_read(send);
        update_dependence(send);
    }
    if (send->read && (matched || (send->peer && send->cancelled)))
        engine_report(operation, &send->status, send->error);
    return send->read && matched && parcels_are_delivered(&send->parcels);
}

/* An offer cannot be called back, so the send completes instead, without waiting for its peer. */
static void cancel(struct operation *operation)
{
    struct outbound *send = (struct outbound *)operation;
    send->cancelled = true;
    if (!send->peer && send->envelope != MPI_REQUEST_NULL)
        host.Cancel(&send->envelope);
}

static void destroy(struct operation *operation)
{
    struct outbound *send = (struct outbound *)operation;
    set_streaming(send, false);
    if (send->offer.tag)
        parcels_give_tag(send->offer.tag);
    mark_drop(&send->user_work);
    pool_give(&send->image, send->view.bytes);
    view_close(&send->view);
    recycler_give(&spare_outbounds, send);
}

static const char *state(const struct operation *operation)
{
    const struct outbound *send = (const struct outbound *)operation;
    if (!send->read && !mark_passed(&send->user_work))
        return "waiting for the program's GPU work";
    if (send->envelope != MPI_REQUEST_NULL)
        return "waiting for a matching receive";
    return "matched, and waiting for the receiver to take the payload";
}

static void describe(const struct operation *operation, char *text, size_t capacity)
{
    posting_describe(operation, state(operation), text, capacity);
}

static const struct operation_kind outbound_kind = {advance, cancel, destroy, describe};

/* Other types come back damaged from, or fail in, some hosts when an offer lands in them. */
static int survives_as_offer(struct datatype *type, bool *survives)
{
    MPI_Datatype element;
    TRY(datatype_element(type, &element));
    const MPI_Datatype unfit[] = {
        MPI_DATATYPE_NULL,
        MPI_PACKED,
        MPI_LONG_DOUBLE,
        MPI_C_LONG_DOUBLE_COMPLEX,
        MPI_CXX_LONG_DOUBLE_COMPLEX,
        MPI_FLOAT_INT,
        MPI_DOUBLE_INT,
        MPI_LONG_INT,
        MPI_SHORT_INT,
        MPI_LONG_DOUBLE_INT,
    };
    *survives = true;
    for (size_t index = 0; index < sizeof unfit / sizeof(MPI_Datatype); index++)
        *survives = *survives && element != unfit[index];
    return 0;
}

/* Sets `send->peer` if an offer is to be sent. */
static int plan_offer(struct outbound *send, struct posting *posting)
{
    const struct view *view = &send->view;
    struct peer *peer = NULL;
    bool survives = false;
    TRY(survives_as_offer(view->type, &survives));
    if (survives)
        TRY(communicator_peer(posting->communicator, posting->peer, &peer));
    if (!peer || (peer->node_rank < 0 && view->bytes <= LARGEST_WHOLE))
        return 0;

    send->offer = (struct offer){.token = {job.token[0], job.token[1]},
                                 .bytes = view->bytes,
                                 .chunk = route_chunk(view->bytes),
                                 .sender = job.rank};
    TRY(parcels_take_tag(&send->offer.tag));
    if (view->bytes > LARGEST_THROUGH_HOST)
        TRY(mark_poll(&send->user_work));
    if (!supply_open(&send->supply, view, mark_passed(&send->user_work), peer, &send->offer))
        send->offer.handoff = -1;
    if (send->supply.handoff || view->bytes > LARGEST_WHOLE)
        send->peer = peer;
    return 0;
}

/* A buffered send lets the GPU wait for the program's work, so it finishes with no further call.
 * That is not done ahead of an earlier send's chunks, which need not wait for that work. */
static int send_offer(struct outbound *send, struct posting *posting)
{
    struct supply *supply = &send->supply;
    if (supply->buffered && send->view.contiguous && !streaming) {
        TRY(stream_follow(supply_download_stream(supply), &send->user_work));
        mark_drop(&send->user_work);
    }
    TRY(mark_poll(&send->user_work));
    if (!supply->handoff)
        open_parcels(send, 0);
    else if (mark_passed(&send->user_work))
        TRY(supply_advance(supply, false));
    set_streaming(send, !supply->buffered);
    /* These two complete without a receive, so their offers count as matched once sent. */
    bool eager = supply->buffered || supply->on_trial;
    return outbound_post_in_host(eager ? SEND_STANDARD : SEND_SYNCHRONOUS,
                                 P2P_ARGS(&send->offer, OFFER_BYTES, MPI_BYTE, posting->peer,
                                          posting->tag, posting->communicator->handle),
                                 &send->envelope);
}

static int download(struct outbound *send)
{
    const struct view *view = &send->view;
    if (!view_on_device(view))
        return view_fetch(view, 0, view->bytes, send->image.spot);
    struct stream *stream = &view->memory.context->streams[STREAM_DOWN];
    struct mark downloaded;
    TRY(view->contiguous ? stream_follow(stream, &send->user_work)
                         : progress_await(&send->user_work));
    int error = view_read(view, 0, view->bytes, send->image.spot, stream);
    if (!error)
        error = stream_mark(stream, &downloaded);
    if (!error)
        error = progress_await(&downloaded);
    if (error)
        stream_wait(stream); /* before the image goes back to the pool */
    else
        report_transfer(&send->operation.origin, ROUTE_WHOLE, view->bytes);
    return error;
}

static int send_whole(struct outbound *send, struct posting *posting, bool snapshot)
{
    const struct view *view = &send->view;
    struct p2p_args args = {posting->buffer, posting->count, posting->type->handle,
                            posting->peer,   posting->tag,   posting->communicator->handle};
    if ((view_on_device(view) || snapshot) && view->bytes) {
        TRY(datatype_gapless(view->type, &args.type));
        TRY(pool_take(view->memory.context, view->bytes, &send->image));
        TRY(download(send));
        args.buffer = send->image.spot.at;
    }
    send->read = true;
    return outbound_post_in_host(posting->mode, &args, &send->envelope);
}

static int start(struct outbound *send, struct posting *posting, bool snapshot)
{
    const struct view *view = &send->view;
    TRY(posting_view(posting, &send->view, &send->user_work));

    /* A synchronous send must not complete on a probe, which takes an offer off the host's queue.
     */
    bool standard = posting->mode == SEND_STANDARD || posting->mode == SEND_READY;
    if (offers_in_use && standard && !snapshot && view_on_device(view) &&
        view->bytes >= SMALLEST_OFFERED) {
        job_lock();
        int error = plan_offer(send, posting);
        if (!error && send->peer)
            error = send_offer(send, posting);
        job_unlock();
        if (error || send->peer)
            return error;
    }
    return send_whole(send, posting, snapshot);
}

int outbound_start(struct posting *posting, bool snapshot)
{
    job_lock();
    struct outbound *send = recycler_take(&spare_outbounds, sizeof *send);
    job_unlock();
    if (!send)
        return fail_no_memory();
    *send = (struct outbound){
        .operation = {.kind = &outbound_kind, .origin = posting->request.origin},
        .envelope = MPI_REQUEST_NULL,
    };

    int error = start(send, posting, snapshot);
    job_lock();
    if (error) {
        supply_abort(&send->supply);
        destroy(&send->operation);
    } else {
        engine_add(&send->operation, &posting->request);
        update_dependence(send);
    }
    job_unlock();
    if (!error)
        engine_cover_blocked_threads();
    return error;
}
