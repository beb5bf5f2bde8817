#include "p2p/outbound.h"

#include <string.h>

#include "core/recycler.h"
#include "p2p/detour.h"
#include "p2p/network_sender.h"
#include "p2p/node_sender.h"
#include "p2p/route.h"
#include "pipeline/progress.h"
#include "topology/node.h"
#include "topology/sync.h"

/* How long a receiver may stand still before a send goes on without it, besides about as long as a
 * spill would take, so that guessing wrong at most doubles the cost. One that has begun is probably
 * only slow. A buffered send, and a rank about to block, keep their own program waiting. */
#define PATIENCE_WHEN_POSTED 0.25
#define PATIENCE_IN_HASTE 2e-4
#define SPILL_BYTES_PER_SECOND 2e9
#define DRAIN_HASTE 4

enum send_state {
    SEND_AFTER_WORK,  /* A whole image waits for the program's GPU work. */
    SEND_DOWNLOADING, /* It is being filled. */
    SEND_QUEUED,      /* The image or the offer waits for an earlier send. */
    SEND_POSTED,      /* The host MPI has it. */
    SEND_MATCHED,     /* The host MPI has completed it. */
    SEND_COMPLETE     /* The program has been told. A spilled payload may still be on its way. */
};

struct outbound {
    struct operation operation;
    enum send_state state;
    enum send_mode mode; /* of the envelope */
    bool is_buffered, cancelled;
    bool withdrawn; /* The host MPI has cancelled its offer. */
    struct view view;
    struct mark user_work;
    /* The send on the program's communicator. One that has been queued is a persistent request. */
    MPI_Request envelope;
    struct send_place place;
    MPI_Status status;
    int error;
    struct image image;
    struct sender *sender; /* NULL for a whole image */
    LIST_ENTRY(outbound) link;
    /* The rest is set only with `sender`. */
    union {
        struct node_sender node;
        struct network_sender network;
    };
    struct offer offer;
};

unsigned senders_downloading_later;

static struct recycler spare_outbounds;
static LIST_HEAD(, outbound) offered;
static size_t incomplete_bytes;       /* of those */
static _Atomic size_t buffered_bytes; /* of those that are buffered, complete or not */

int outbound_post_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request)
{
    return HOST_SEND(mode, Isend, Ibsend, Issend, Irsend)(args->buffer, (host_count)args->count,
                                                          args->type, args->peer, args->tag,
                                                          args->comm, request);
}

int outbound_init_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request)
{
    return HOST_SEND(mode, Send_init, Bsend_init, Ssend_init,
                     Rsend_init)(args->buffer, (host_count)args->count, args->type, args->peer,
                                 args->tag, args->comm, request);
}

static bool is_on_node(const struct outbound *send)
{
    return send->sender && send->offer.handoff;
}

static int advance_download(struct outbound *send)
{
    if (send->state == SEND_AFTER_WORK) {
        TRY(mark_poll(&send->user_work));
        if (!mark_passed(&send->user_work))
            return 0;
        TRY(image_queue(&send->image, IMAGE_DOWNLOAD, image_all_of(&send->view)));
        send->state = SEND_DOWNLOADING;
    }
    TRY(image_advance(&send->image));
    if (!image_is_idle(&send->image))
        return 0;
    mark_drop(&send->user_work);
    if (view_on_device(&send->view))
        report_transfer(&send->operation.origin, ROUTE_WHOLE, send->view.bytes);
    send->state = SEND_QUEUED;
    return 0;
}

static void end_envelope(struct outbound *send)
{
    if (send->envelope != MPI_REQUEST_NULL)
        host.Request_free(&send->envelope);
    if (send->state == SEND_POSTED)
        send->state = SEND_MATCHED;
}

static void fail_send(struct outbound *send, int error)
{
    if (error && send->sender)
        send->sender->kind->abort(send->sender, error);
    else
        error_keep(&send->operation.origin, &send->error, error);
    if (error)
        mark_drop(&send->user_work);
}

static void advance_envelope(struct outbound *send)
{
    int done = 0;
    int result = progress_may_call_host() ? host.Test(&send->envelope, &done, &send->status) : 0;
    fail_send(send, result);
    if (done || result)
        end_envelope(send);
}

/* A cancelled send must complete without its peer, so only a host MPI's answer that comes at once
 * is of use. That is so for a send to this rank itself. */
static void try_to_withdraw(struct outbound *send)
{
    int withdrawn = 0;
    if (send->state != SEND_POSTED || send->sender->peer->rank != job.rank)
        return;
    host.Cancel(&send->envelope);
    advance_envelope(send);
    if (send->state == SEND_MATCHED)
        host.Test_cancelled(&send->status, &withdrawn);
    if ((send->withdrawn = withdrawn))
        send->sender->kind->withdraw(send->sender);
}

/* A whole image that has failed or been cancelled never leaves. */
static bool is_dropped(const struct outbound *send)
{
    return !send->sender && (send->error || send->cancelled);
}

static void advance_in_queue(struct outbound *send)
{
    if (!is_dropped(send) && send->state < SEND_QUEUED) {
        fail_send(send, mark_poll(&send->user_work));
        fail_send(send, send->error ? 0 : advance_download(send));
    }
    bool dropped = is_dropped(send);
    if (!progress_may_call_host() || (!dropped && (send->state < SEND_QUEUED || send->place.ahead)))
        return;
    send_queue_leave(&send->place);
    int result = dropped ? 0 : host.Start(&send->envelope);
    send->state = SEND_POSTED;
    fail_send(send, result);
    if (dropped || result)
        end_envelope(send);
    if (dropped)
        host.Status_set_cancelled(&send->status, !send->error);
    else if (send->cancelled)
        try_to_withdraw(send);
}

static void advance_payload(struct outbound *send)
{
    fail_send(send, mark_poll(&send->user_work));
    if (mark_passed(&send->user_work))
        send->sender->kind->advance(send->sender, send->state >= SEND_POSTED &&
                                                      send->envelope == MPI_REQUEST_NULL);
}

static double spill_seconds(void)
{
    return (double)incomplete_bytes / SPILL_BYTES_PER_SECOND;
}

static bool has_stalled(const struct outbound *send, enum receiver_state receiver)
{
    double patience = receiver >= RECEIVER_POSTED ? PATIENCE_WHEN_POSTED
                      : send->is_buffered         ? PATIENCE_IN_HASTE
                                                  : send->sender->kind->patience;
    return send->cancelled || send->sender->stalled_for > patience + spill_seconds();
}

/* Whether MPI lets the send complete. If so and the program is waiting for that, it does not wait
 * for ever on a receiver that may be blocked inside the host MPI: it spills. */
static bool offer_may_complete(struct outbound *send)
{
    struct sender *sender = send->sender;
    const struct request *owner = send->operation.owner;
    if (send->state != SEND_MATCHED && !(send->cancelled && send->state == SEND_POSTED))
        return false;
    if (send->withdrawn)
        return true;
    enum receiver_state receiver = sender->kind->receiver(sender);
    if (receiver == RECEIVER_PROBED && send->mode == SEND_SYNCHRONOUS && !send->cancelled)
        return false;
    if (sender->state >= SENDER_DETACHED)
        return true;
    if (!owner || !owner->awaited || !mark_passed(&send->user_work) || !has_stalled(send, receiver))
        return false;
    sender->kind->spill(sender);
    return sender->state != SENDER_READING;
}

static void complete(struct outbound *send)
{
    const struct sender *sender = send->sender;
    if (sender) {
        incomplete_bytes -= send->view.bytes;
        send->error = sender->error;
        if (!send->error && !send->withdrawn && view_on_device(&send->view))
            report_transfer(&send->operation.origin, sender->route, send->view.bytes);
    }
    send->state = SEND_COMPLETE;
    engine_report(&send->operation, &send->status, send->error);
}

/* Chunks between nodes need host calls, so they are all posted before this rank blocks. */
static void drain_if_stalled(struct outbound *send)
{
    if (send->sender && !is_on_node(send) && send->state >= SEND_POSTED &&
        mark_passed(&send->user_work) &&
        send->sender->stalled_for > PATIENCE_IN_HASTE + spill_seconds() / DRAIN_HASTE)
        send->sender->kind->spill(send->sender);
}

static void update_needs(struct outbound *send)
{
    bool queued = send->state < SEND_POSTED;
    bool in_chunks = send->sender && !is_on_node(send) && send->sender->state != SENDER_DONE;
    enum background background = BACKGROUND_OFF;
    if (job.multiple && (queued || in_chunks))
        background = BACKGROUND_WITH_HOST;
    else if (is_on_node(send) && !node_sender_stands_alone(&send->node))
        background = BACKGROUND_ON;
    bool needs_host = queued || (in_chunks && send->sender->state == SENDER_READING &&
                                 send->sender->peer->rank != job.rank);
    bool covered = engine_set_background(&send->operation, background) && job.multiple;
    engine_set_depended_on(&send->operation, needs_host && !covered);
}

/* A cancelled send may leave a download behind. */
static bool has_ended(struct outbound *send)
{
    (void)image_advance(&send->image);
    return send->envelope == MPI_REQUEST_NULL && image_is_idle(&send->image) &&
           (!send->sender || send->sender->state == SENDER_DONE);
}

static bool advance(struct operation *operation, bool draining)
{
    struct outbound *send = (struct outbound *)operation;
    if (send->state < SEND_POSTED)
        advance_in_queue(send);
    if (send->state >= SEND_QUEUED && operation->owner)
        ((struct p2p_request *)operation->owner)->is_reading = false;
    if (send->state >= SEND_POSTED && send->envelope != MPI_REQUEST_NULL)
        advance_envelope(send);
    if (send->sender)
        advance_payload(send);
    if (draining && operation->depended_on)
        drain_if_stalled(send);
    if (progress_may_call_host() &&
        (send->sender ? offer_may_complete(send) : send->state == SEND_MATCHED))
        complete(send);
    update_needs(send);
    return send->state == SEND_COMPLETE && has_ended(send);
}

/* If an offer cannot be called back, the send completes instead, without waiting for its peer. */
static void cancel(struct operation *operation)
{
    struct outbound *send = (struct outbound *)operation;
    send->cancelled = true;
    if (send->sender)
        try_to_withdraw(send);
    else if (send->state == SEND_POSTED)
        host.Cancel(&send->envelope);
}

static void destroy(struct operation *operation)
{
    struct outbound *send = (struct outbound *)operation;
    if (send->sender) {
        bool unsent = send->state != SEND_COMPLETE;
        incomplete_bytes -= unsent ? send->view.bytes : 0;
        buffered_bytes -= send->is_buffered ? send->view.bytes : 0;
        send->sender->kind->close(send->sender, unsent);
        LIST_REMOVE(send, link);
    }
    mark_drop(&send->user_work);
    image_give(&send->image);
    view_close(&send->view);
    recycler_give(&spare_outbounds, send);
}

static void describe(const struct operation *operation, char *text, size_t capacity)
{
    static const char *const states[] = {
        [SEND_AFTER_WORK] = "waiting for the program's GPU work",
        [SEND_DOWNLOADING] = "waiting for its download",
        [SEND_QUEUED] = "waiting for an earlier send",
        [SEND_POSTED] = "waiting for a matching receive",
        [SEND_MATCHED] = "matched, and waiting for the receiver to take the payload",
        [SEND_COMPLETE] = "complete"};
    const struct outbound *send = (const struct outbound *)operation;
    p2p_request_describe(operation,
                         states[mark_passed(&send->user_work) ? send->state : SEND_AFTER_WORK],
                         text, capacity);
}

static const struct operation_kind outbound_kind = {advance, cancel, destroy, describe};

static bool receives_on_device(const struct peer *peer)
{
    const struct notice *notice = node_notice(peer->node_rank);
    return notice && notice->receives_on_device;
}

/* Buffered offers together get as much room as the attached buffer has. A send that finds none goes
 * whole, for the host MPI to put in that buffer or to refuse. */
static bool has_room(const struct outbound *send)
{
    return !send->is_buffered || p2p_fits_attached_buffer(buffered_bytes + send->view.bytes);
}

static bool may_be_offered(const struct outbound *send, const struct p2p_request *p2p)
{
    return offers_in_use && !p2p->needs_snapshot && send->view.bytes >= OFFER_BYTES &&
           has_room(send);
}

static bool open_on_node(struct outbound *send, struct sender sender, struct route_request *request)
{
    if (view_on_device(&send->view))
        node_announce(send->view.memory.context);
    sender.route = route_choose(request);
    send->node = (struct node_sender){.sender = sender};
    return node_sender_open(&send->node, &send->offer);
}

/* Sets `send->sender` if an offer is to be sent. */
static int open_sender(struct outbound *send, const struct p2p_request *p2p)
{
    struct sender sender = {&send->operation.origin, &send->view, .route = ROUTE_MESSAGES};
    TRY(communicator_peer(p2p->communicator, p2p->peer, &sender.peer));
    if (!sender.peer || (!view_on_device(&send->view) &&
                         (send->view.bytes <= LARGEST_EAGER || !receives_on_device(sender.peer))))
        return 0;
    send->offer = (struct offer){.opening = job.token[0],
                                 .bytes = send->view.bytes,
                                 .sender = job.rank,
                                 .synchronous = p2p->mode == SEND_SYNCHRONOUS,
                                 .closing = job.token[1]};
    struct route_request request = {&send->view, sender.peer, !p2p->is_blocking,
                                    node_notice(sender.peer->node_rank) && background_start()};
    if (request.has_handoff && open_on_node(send, sender, &request)) {
        send->sender = &send->node.sender;
        return 0;
    }
    if (sender.peer->node_rank >= 0 && !node_notice(sender.peer->node_rank))
        report_fallback(FALLBACK_SHARED_MEMORY);
    request.has_handoff = false;
    if (route_choose(&request) == ROUTE_WHOLE)
        return 0;
    if (sender.peer->node_rank >= 0)
        report_detour(sender.origin, DETOUR_NO_RESOURCES, send->view.bytes);
    send->network = (struct network_sender){.sender = sender};
    TRY(network_sender_open(&send->network, &send->offer));
    send->sender = &send->network.sender;
    return 0;
}

/* Whether a download stream may be made to wait for the program's work. That holds up every later
 * download, so each of those must have to wait for the same work. */
static bool may_follow_on_gpu(unsigned own_downloads)
{
    return senders_downloading_later <= own_downloads && sync_is_uniform();
}

/* The offer of a send that completes without a receive counts as matched once it has left. */
static int prepare_offer(struct outbound *send, struct p2p_args *args)
{
    struct notice *receiver = node_notice(send->sender->peer->node_rank);
    if (receiver)
        receiver->unseen_offers++;
    LIST_INSERT_HEAD(&offered, send, link);
    incomplete_bytes += send->view.bytes;
    buffered_bytes += send->is_buffered ? send->view.bytes : 0;
    bool eager = send->is_buffered || (is_on_node(send) && node_sender_is_eager(&send->node) &&
                                       send->mode != SEND_SYNCHRONOUS);
    send->mode = eager ? SEND_STANDARD : SEND_SYNCHRONOUS;
    send->state = SEND_QUEUED;
    *args =
        (struct p2p_args){&send->offer, OFFER_BYTES, MPI_BYTE, args->peer, args->tag, args->comm};
    if (!is_on_node(send) || node_sender_would_wait(&send->node))
        return 0;
    if (may_follow_on_gpu(1))
        TRY(node_sender_follow(&send->node, &send->user_work));
    advance_payload(send);
    return 0;
}

/* Where the GPU can wait for the program's work, the download is queued at once. */
static int prepare_image(struct outbound *send, const struct p2p_request *p2p,
                         struct p2p_args *args)
{
    const struct view *view = &send->view;
    send->state = SEND_QUEUED;
    if (!view->bytes || (!view_on_device(view) && !p2p->needs_snapshot))
        return 0;
    detour_whole(&send->operation.origin, view, view->bytes,
                 may_be_offered(send, p2p) ? DETOUR_COMMUNICATOR : DETOUR_SEND_MODE);
    if (p2p->part) {
        args->count = (MPI_Count)view->bytes;
        args->type = MPI_BYTE;
    } else {
        TRY(datatype_describe_image(view->type, &args->count, &args->type));
    }
    TRY(image_take(&send->image, view->memory.context, view->bytes));
    args->buffer = image_at(&send->image);
    send->state = SEND_AFTER_WORK;
    if (!view->contiguous || send->image.block.spot.place != PLACE_PINNED || !may_follow_on_gpu(0))
        return 0;
    TRY(stream_follow(&view->memory.context->streams[STREAM_DOWN], &send->user_work));
    send->state = SEND_DOWNLOADING;
    return image_queue(&send->image, IMAGE_DOWNLOAD, image_all_of(view));
}

/* Only the program's own calls can give an image to the host MPI, and it may make none for a long
 * time. So a download that nothing holds up, some microseconds, is seen through here. So is any
 * where ranks are threads, since the host takes the thread that posts a send for its source. */
static int download_if_prompt(struct outbound *send, const struct p2p_request *p2p)
{
    double deadline = send_queue_length ? 0 : job_clock() + IDLE_GPU_SECONDS;
    for (unsigned turns = 0;; progress_turn(&turns)) {
        bool late = !p2p->is_blocking && job_clock() > deadline;
        if (!p2p->is_blocking)
            TRY(mark_poll(&send->user_work));
        if (late && !mark_passed(&send->user_work) && !p2p->communicator->of_threads)
            return 0;
        TRY(advance_download(send));
        if (send->state == SEND_QUEUED)
            return 0;
    }
}

/* The host MPI checks the arguments now, even of a send that it will start later. */
static int post_or_queue(struct outbound *send, const struct p2p_args *args)
{
    if (send->state == SEND_QUEUED && !send_queue_holds(args->comm, args->peer)) {
        TRY(outbound_post_in_host(send->mode, args, &send->envelope));
        send->state = SEND_POSTED;
        return 0;
    }
    TRY(outbound_init_in_host(send->mode, args, &send->envelope));
    send->place = (struct send_place){.operation = &send->operation, .user_work = &send->user_work};
    int error = send_queue_join(&send->place, args->comm, args->peer);
    if (error)
        host.Request_free(&send->envelope);
    return error;
}

static int prepare(struct outbound *send, const struct p2p_request *p2p, struct p2p_args *args)
{
    TRY(p2p_request_view(p2p, &send->view, &send->user_work));
    *args = p2p_request_args(p2p);
    send_queue_hurry();
    if (!has_room(send))
        progress_poll();
    job_lock();
    bool allowed = job_allow_pauses(true);
    int error = may_be_offered(send, p2p) ? open_sender(send, p2p) : 0;
    if (!error)
        error = send->sender ? prepare_offer(send, args) : prepare_image(send, p2p, args);
    job_allow_pauses(allowed);
    job_unlock();
    return error || send->state == SEND_QUEUED ? error : download_if_prompt(send, p2p);
}

int outbound_start(struct p2p_request *p2p)
{
    struct p2p_args args;
    job_lock();
    struct outbound *send = recycler_take(&spare_outbounds, sizeof *send);
    job_unlock();
    if (!send)
        return fail_no_memory();
    memset(send, 0, offsetof(struct outbound, node));
    send->operation = (struct operation){.kind = &outbound_kind, .origin = p2p->request.origin};
    send->mode = p2p->mode;
    send->is_buffered = p2p->mode == SEND_BUFFERED;
    send->envelope = MPI_REQUEST_NULL;

    int error = prepare(send, p2p, &args);
    job_lock();
    if (error || (error = post_or_queue(send, &args))) {
        destroy(&send->operation);
    } else {
        p2p->is_reading = send->state < SEND_QUEUED;
        engine_add(&send->operation, &p2p->request);
        update_needs(send);
    }
    job_unlock();
    if (!error)
        engine_cover_blocked_threads();
    return error;
}

static bool is_for_a_device(const struct p2p_args *args, struct datatype *held)
{
    struct datatype *found = NULL;
    struct communicator *communicator = NULL;
    struct peer *peer = NULL;
    if (!held)
        (void)datatype_get(args->type, &found);
    const struct datatype *type = held ? held : found;
    bool large = type && (double)type->size * (double)args->count > (double)LARGEST_EAGER;
    datatype_release(found);
    if (large && (communicator = communicator_find(args->comm)))
        (void)communicator_peer(communicator, args->peer, &peer);
    return peer && receives_on_device(peer);
}

bool outbound_examine_host_send(const struct p2p_args *args, struct datatype *type)
{
    if (args->peer == MPI_PROC_NULL)
        return false;
    send_queue_hurry();
    job_lock();
    bool driven =
        send_queue_holds(args->comm, args->peer) ||
        (offers_in_use && args->count >= OUTBOUND_LARGE_COUNT && is_for_a_device(args, type));
    job_unlock();
    return driven;
}

static bool any_is_undelivered(void)
{
    job_lock();
    const struct outbound *send = LIST_FIRST(&offered);
    while (send && (send->sender->state == SENDER_DONE ||
                    (!is_on_node(send) && !network_sender_holds_up_finalize(&send->network))))
        send = LIST_NEXT(send, link);
    job_unlock();
    return send != NULL;
}

/* The drain posts the chunks of sends that nothing has matched, to be received late or dropped. */
void outbound_finish(void)
{
    for (unsigned turns = 0; any_is_undelivered(); progress_turn(&turns)) {
        progress_block();
        progress_unblock();
        if (offers_in_use)
            network_discard();
    }
}
