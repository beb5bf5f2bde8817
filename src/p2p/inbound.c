#include "p2p/inbound.h"

#include <string.h>

#include "core/recycler.h"
#include "core/sizes.h"
#include "p2p/detour.h"
#include "p2p/freed.h"
#include "p2p/network.h"
#include "p2p/network_receiver.h"
#include "p2p/node_receiver.h"
#include "p2p/route.h"
#include "p2p/truncation.h"
#include "pipeline/progress.h"
#include "staging/image.h"
#include "topology/node.h"

/* Receives that wait for a match leave the rest of the pinned limit to data that is moving. */
#define MOST_PINNED_FOR_ENVELOPES ((size_t)16 << 20)

enum receive_state {
    RECEIVE_PROBING,      /* It waits for a message to appear, and is posted only then. */
    RECEIVE_POSTED,       /* The host MPI has it. */
    RECEIVE_IN_IMAGE,     /* The payload has come whole, and waits for the program's GPU work. */
    RECEIVE_UPLOADING,    /* It is leaving the image. */
    RECEIVE_FROM_NODE,    /* An offer has come with a hand-off. */
    RECEIVE_FROM_NETWORK, /* One has come without. */
    RECEIVE_COMPLETE
};

struct inbound {
    struct operation operation;
    enum receive_state state;
    struct view view;
    struct mark user_work;
    const bool *is_being_sent; /* The buffer is not written while this holds. May be NULL. */
    MPI_Request envelope;      /* the receive on the program's communicator */
    struct image image;        /* where that puts the bytes, unless it uses the program's buffer */
    size_t pinned;             /* counted in `pinned_for_envelopes` */
    size_t bytes;              /* that the view gets */
    MPI_Status status;
    int error;
    TAILQ_ENTRY(inbound) link; /* while it is probing */
    struct freed_receive freed;
    /* The rest is set once an offer has come. */
    union {
        struct node_receiver node;
        struct network_receiver network;
    };
};

atomic_bool inbound_hosts_get_offers;

static struct recycler spare_inbounds;
static TAILQ_HEAD(, inbound) probing = TAILQ_HEAD_INITIALIZER(probing);
static size_t pinned_for_envelopes;

/* Whether the last large message for a device buffer was a payload rather than an offer. */
static bool large_payloads_come;

static void note_error(struct inbound *receive, int error)
{
    error_keep(&receive->operation.origin, &receive->error, error);
}

static void check_fit(struct inbound *receive, size_t bytes)
{
    size_t capacity = receive->view.bytes;
    receive->bytes = smaller(bytes, capacity);
    host.Status_set_elements_x(&receive->status, MPI_BYTE, (MPI_Count)receive->bytes);
    if (bytes > capacity)
        note_error(receive, fail(MPI_ERR_TRUNCATE,
                                 "buf: a message of %zu bytes was truncated to the %zu that fit; "
                                 "receive with a larger count",
                                 bytes, capacity));
}

static void drop_image(struct inbound *receive, size_t used)
{
    receive->image.used = used;
    image_give(&receive->image);
}

/* Tells the node's ranks whether a large message from host memory is worth an offer. */
static void post_destination(size_t bytes, bool on_device)
{
    struct notice *notice = node_own_notice();
    if (notice && bytes > LARGEST_EAGER && notice->receives_on_device != on_device)
        notice->receives_on_device = on_device;
}

static void open_receiver(struct inbound *receive, const struct offer *offer)
{
    receive->state = offer->handoff ? RECEIVE_FROM_NODE : RECEIVE_FROM_NETWORK;
    if (offer->handoff)
        node_receiver_open(&receive->node, &receive->operation.origin, &receive->view, offer);
    else
        network_receiver_open(&receive->network, &receive->operation.origin, &receive->view, offer);
}

static void accept_offer(struct inbound *receive, const struct offer *offer)
{
    drop_image(receive, 0);
    check_fit(receive, offer->bytes);
    if (view_on_device(&receive->view)) {
        node_announce(receive->view.memory.context);
    } else {
        inbound_hosts_get_offers = true;
        post_destination(offer->bytes, false);
    }
    if (receive->view.bytes > LARGEST_WHOLE)
        large_payloads_come = false;
    open_receiver(receive, offer);
}

static void accept_image(struct inbound *receive, size_t bytes)
{
    receive->bytes = smaller(bytes, receive->view.bytes);
    if (bytes > receive->view.bytes)
        check_fit(receive, bytes);
    receive->image.used = smaller(bytes, receive->image.bytes);
    receive->state = RECEIVE_IN_IMAGE;
    if (!view_on_device(&receive->view))
        return;
    detour_whole(&receive->operation.origin, &receive->view, receive->bytes, DETOUR_STAGED_WHOLE);
    if (bytes > LARGEST_WHOLE)
        large_payloads_come = true;
    post_destination(bytes, true);
}

/* An offer is wiped from the program's buffer, in case no payload follows. */
static bool take_offer(struct inbound *receive, struct offer *offer)
{
    static const struct offer blank;
    const struct view *view = &receive->view;
    if ((!image_exists(&receive->image) && view->bytes < OFFER_BYTES) ||
        !offer_is_possible(&receive->status))
        return false;
    if (image_exists(&receive->image)) {
        memcpy(offer, image_at(&receive->image), OFFER_BYTES);
        return offer_is_genuine(offer);
    }
    if (view_fetch(view, 0, OFFER_BYTES, (struct spot){(char *)offer, PLACE_PAGEABLE}) != 0 ||
        !offer_is_genuine(offer))
        return false;
    (void)view_store(view, 0, OFFER_BYTES, (struct spot){(char *)&blank, PLACE_PAGEABLE});
    return true;
}

/* The host MPI has delivered something, with `receive->status`. */
static void accept(struct inbound *receive, int host_result)
{
    int cancelled = 0;
    int class = MPI_SUCCESS;
    struct offer offer;
    if (host_result != MPI_SUCCESS)
        host.Error_class(host_result, &class);
    host.Test_cancelled(&receive->status, &cancelled);
    receive->state = RECEIVE_COMPLETE;
    if (cancelled || (class != MPI_SUCCESS && class != MPI_ERR_TRUNCATE))
        return;
    if (class == MPI_SUCCESS && take_offer(receive, &offer)) {
        accept_offer(receive, &offer);
    } else if (image_exists(&receive->image)) {
        accept_image(receive, (size_t)status_bytes(&receive->status));
    }
}

static int post_into(struct inbound *receive, const struct p2p_request *p2p, MPI_Message *message,
                     void *buffer, MPI_Count count, MPI_Datatype type)
{
    if (message)
        return HOST_LARGE(Imrecv)(buffer, (host_count)count, type, message, &receive->envelope);
    return HOST_LARGE(Irecv)(buffer, (host_count)count, type, p2p->peer, p2p->tag,
                             p2p->communicator->handle, &receive->envelope);
}

static int post_as_bytes(struct inbound *receive, const struct p2p_request *p2p,
                         MPI_Message *message, size_t bytes, bool guarded)
{
    char *image = image_at(&receive->image);
    MPI_Datatype type;
    if (!guarded && bytes <= INT_MAX)
        return post_into(receive, p2p, message, image, (MPI_Count)bytes, MPI_BYTE);
    TRY(truncation_bytes_type(bytes, guarded, &type));
    int error = post_into(receive, p2p, message, image, 1, type);
    datatype_free(&type);
    return error;
}

/* A large image is usually left untouched, since an offer comes instead, so it is pinned only while
 * large payloads are what comes. Pinning may pause the lock, so this comes before any matching. */
static int take_device_image(struct inbound *receive, bool guarded)
{
    if (!view_on_device(&receive->view))
        return 0;
    size_t room = larger(receive->view.bytes, OFFER_BYTES);
    bool pin =
        !offers_in_use || (room > LARGEST_WHOLE ? large_payloads_come
                                                : pinned_for_envelopes < MOST_PINNED_FOR_ENVELOPES);
    receive->pinned = pin && room <= LARGEST_WHOLE ? room : 0;
    pinned_for_envelopes += receive->pinned;
    bool allowed = job_allow_pauses(true);
    int error = image_take(&receive->image, pin ? receive->view.memory.context : NULL,
                           room + (guarded ? TRUNCATION_GUARD_BYTES : 0));
    job_allow_pauses(allowed);
    return error;
}

/* Keeps the image of a device buffer, unless the message is too long for it. */
static int ensure_image(struct inbound *receive, size_t bytes)
{
    if (bytes <= receive->image.bytes)
        return 0;
    drop_image(receive, 0);
    return image_take(&receive->image, NULL, bytes);
}

/* `room` is what must fit even if the view is smaller: an offer, or a message of known size.
 * `guarded` says that the host MPI would let a longer one run past the image. */
static int post(struct inbound *receive, const struct p2p_request *p2p, MPI_Message *message,
                size_t room, bool guarded)
{
    const struct view *view = &receive->view;
    MPI_Datatype type = p2p->type->handle;
    MPI_Datatype bytewise = offers_in_use && !message ? datatype_bytewise(p2p->type) : type;
    if (!view_on_device(view) && room <= view->bytes && !p2p->part)
        return post_into(receive, p2p, message, p2p->buffer, p2p->count, bytewise);

    room = larger(room, view->bytes);
    TRY(ensure_image(receive, room + (guarded ? TRUNCATION_GUARD_BYTES : 0)));
    if (guarded || room > view->bytes || bytewise != type || p2p->part)
        return post_as_bytes(receive, p2p, message, room, guarded);
    TRY(datatype_gapless(view->type, &type));
    return post_into(receive, p2p, message, image_at(&receive->image), p2p->count, type);
}

static int receive_unexpected(struct inbound *receive, const struct p2p_request *p2p,
                              struct unexpected *record)
{
    TRY(unexpected_examine(record));
    if (record->message != MPI_MESSAGE_NULL)
        return post(receive, p2p, &record->message, (size_t)status_bytes(&record->status), false);
    receive->status = record->status;
    if (offer_is_genuine(&record->content)) {
        if (!record->content.handoff)
            network_notify(&record->content);
        accept_offer(receive, &record->content);
        return 0;
    }
    TRY(ensure_image(receive, OFFER_BYTES));
    memcpy(image_at(&receive->image), &record->content, OFFER_BYTES);
    accept_image(receive, OFFER_BYTES);
    return 0;
}

/* Takes the record out of the queue, unless it fails. */
static int take_unexpected(struct inbound *receive, const struct p2p_request *p2p,
                           struct unexpected *record)
{
    TRY(receive_unexpected(receive, p2p, record));
    unexpected_remove(record);
    unexpected_destroy(record);
    return 0;
}

static const struct p2p_request *owner_of(const struct inbound *receive)
{
    return (const struct p2p_request *)receive->operation.owner;
}

static void stop_probing(struct inbound *receive, enum receive_state next)
{
    TAILQ_REMOVE(&probing, receive, link);
    receive->state = next;
}

/* The oldest receive that a message matches gets the earliest of its own. */
static void give_to_oldest(const struct communicator *communicator, const MPI_Status *status)
{
    struct inbound *oldest = TAILQ_FIRST(&probing);
    const struct p2p_request *p2p;
    while (!(p2p = owner_of(oldest)) || p2p->communicator != communicator ||
           !status_matches(status, p2p->peer, p2p->tag))
        oldest = TAILQ_NEXT(oldest, link);
    stop_probing(oldest, RECEIVE_POSTED);
    int error =
        take_unexpected(oldest, p2p, unexpected_find(communicator->handle, p2p->peer, p2p->tag));
    note_error(oldest, error);
    if (error)
        oldest->state = RECEIVE_COMPLETE;
}

static void advance_probe(struct inbound *receive)
{
    const struct p2p_request *p2p = owner_of(receive);
    MPI_Comm comm = p2p ? p2p->communicator->handle : MPI_COMM_NULL;
    struct unexpected *record = p2p ? unexpected_find(comm, p2p->peer, p2p->tag) : NULL;
    int found = 0, error = 0;
    MPI_Status status;
    if (p2p && !record && !(error = host.Iprobe(p2p->peer, p2p->tag, comm, &found, &status)) &&
        found)
        error = unexpected_collect(comm, &status, &record);
    note_error(receive, error);
    if (error || !p2p)
        stop_probing(receive, RECEIVE_COMPLETE);
    else if (record)
        give_to_oldest(p2p->communicator, &record->status);
}

static void advance_envelope(struct inbound *receive)
{
    int done = 0;
    int result = host.Test(&receive->envelope, &done, &receive->status);
    if (!done && result == MPI_SUCCESS)
        return;
    /* An adopted request that is persistent is still there. */
    if (receive->envelope != MPI_REQUEST_NULL && receive->operation.freed)
        host.Request_free(&receive->envelope);
    note_error(receive, result);
    accept(receive, result);
}

static int advance_upload(struct inbound *receive)
{
    struct request *owner = receive->operation.owner;
    if (receive->state == RECEIVE_IN_IMAGE) {
        receive->state = RECEIVE_UPLOADING;
        if (owner && receive->bytes <= LARGEST_WHOLE)
            owner->landing = true;
        if (view_on_device(&receive->view) && receive->bytes <= LARGEST_WHOLE)
            image_repin(&receive->image, receive->view.memory.context, receive->bytes);
        image_recheck(&receive->image);
        TRY(image_queue(&receive->image, IMAGE_UPLOAD,
                        (struct image_part){&receive->view, .bytes = receive->bytes}));
    }
    return image_advance(&receive->image);
}

static void finish_payload(struct inbound *receive, enum route route, int error)
{
    receive->state = RECEIVE_COMPLETE;
    receive->error = error_first(receive->error, error);
    if (view_on_device(&receive->view) && !error)
        report_transfer(&receive->operation.origin, route, receive->bytes);
}

static void advance_payload(struct inbound *receive)
{
    int error = 0;
    switch (receive->state) {
    case RECEIVE_IN_IMAGE:
    case RECEIVE_UPLOADING:
        error_keep(&receive->operation.origin, &error, advance_upload(receive));
        if (image_is_idle(&receive->image))
            finish_payload(receive, ROUTE_WHOLE, error);
        break;
    case RECEIVE_FROM_NODE:
        if (node_receiver_advance(&receive->node))
            finish_payload(receive, receive->node.route, receive->node.error);
        break;
    case RECEIVE_FROM_NETWORK:
        if (network_receiver_advance(&receive->network))
            finish_payload(receive, ROUTE_MESSAGES, receive->network.error);
        break;
    default:
        break;
    }
}

/* A sender on the node relies on a receiver that has begun. */
static void update_needs(struct inbound *receive)
{
    if (receive->state == RECEIVE_FROM_NODE &&
        !engine_set_background(&receive->operation, BACKGROUND_ON))
        engine_set_depended_on(&receive->operation, true);
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct inbound *receive = (struct inbound *)operation;
    note_error(receive, mark_poll(&receive->user_work));
    if (receive->state == RECEIVE_PROBING)
        advance_probe(receive);
    if (receive->state == RECEIVE_POSTED)
        advance_envelope(receive);
    if (receive->state <= RECEIVE_POSTED)
        return false;
    operation->arriving = operation->freed;
    if (mark_passed(&receive->user_work) && !(receive->is_being_sent && *receive->is_being_sent))
        advance_payload(receive);
    update_needs(receive);
    if (receive->state == RECEIVE_COMPLETE)
        engine_report(operation, &receive->status, receive->error);
    return receive->state == RECEIVE_COMPLETE;
}

static void cancel(struct operation *operation)
{
    struct inbound *receive = (struct inbound *)operation;
    if (receive->state == RECEIVE_POSTED)
        host.Cancel(&receive->envelope);
    if (receive->state != RECEIVE_PROBING)
        return;
    stop_probing(receive, RECEIVE_COMPLETE);
    host.Status_set_cancelled(&receive->status, 1);
}

static void destroy(struct operation *operation)
{
    struct inbound *receive = (struct inbound *)operation;
    pinned_for_envelopes -= receive->pinned;
    freed_remove(&receive->freed);
    mark_drop(&receive->user_work);
    drop_image(receive, receive->state == RECEIVE_POSTED ? 0 : receive->image.used);
    view_close(&receive->view);
    recycler_give(&spare_inbounds, receive);
}

static void describe(const struct operation *operation, char *text, size_t capacity)
{
    const struct inbound *receive = (const struct inbound *)operation;
    const char *state = "matched, and waiting for the payload";
    if (receive->state <= RECEIVE_POSTED)
        state = "waiting for a matching send";
    else if (!mark_passed(&receive->user_work))
        state = "matched, and waiting for the program's GPU work";
    p2p_request_describe(operation, state, text, capacity);
}

static const struct operation_kind inbound_kind = {advance, cancel, destroy, describe};

static struct inbound *take_inbound(const struct origin *origin)
{
    job_lock();
    struct inbound *receive = recycler_take(&spare_inbounds, sizeof *receive);
    job_unlock();
    if (!receive)
        return NULL;
    memset(receive, 0, offsetof(struct inbound, node));
    receive->operation = (struct operation){.kind = &inbound_kind, .origin = *origin};
    receive->state = RECEIVE_POSTED;
    receive->envelope = MPI_REQUEST_NULL;
    return receive;
}

/* Returns with the lock held, even on failure. */
static int begin(const struct p2p_request *p2p, struct inbound **started)
{
    struct inbound *receive = *started = take_inbound(&p2p->request.origin);
    int error =
        receive ? p2p_request_view(p2p, &receive->view, &receive->user_work) : fail_no_memory();
    job_lock();
    if (!error && view_on_device(&receive->view)) {
        receive->is_being_sent = p2p->replaces ? &p2p->replaces->is_reading : NULL;
        route_note_receive();
    }
    return error;
}

/* Ends a start that began with `begin`, and releases the lock. */
static int commit(struct inbound *receive, struct p2p_request *p2p, int error)
{
    if (!error) {
        engine_add(&receive->operation, &p2p->request);
        update_needs(receive);
    } else if (receive) {
        destroy(&receive->operation);
    }
    job_unlock();
    return error;
}

int inbound_start(struct p2p_request *p2p)
{
    struct inbound *receive;
    bool guarded = !p2p->probes_first && truncation_can_overrun(p2p->communicator->handle);
    int error = begin(p2p, &receive);
    if (!error)
        error = take_device_image(receive, guarded);
    struct unexpected *record = unexpected_find(p2p->communicator->handle, p2p->peer, p2p->tag);
    if (!error && p2p->probes_first) {
        receive->state = RECEIVE_PROBING;
        TAILQ_INSERT_TAIL(&probing, receive, link);
    } else if (!error) {
        error = record ? take_unexpected(receive, p2p, record)
                       : post(receive, p2p, NULL, offers_in_use ? OFFER_BYTES : 0, guarded);
    }
    return commit(receive, p2p, error);
}

int inbound_start_matched(struct p2p_request *p2p, MPI_Message *message, struct unexpected *record)
{
    struct inbound *receive;
    int error = begin(p2p, &receive);
    if (!error && !(error = take_device_image(receive, false)))
        error = record ? receive_unexpected(receive, p2p, record)
                       : post(receive, p2p, message, 0, false);
    if (record) {
        *message = record->message;
        unexpected_destroy(record);
    }
    return commit(receive, p2p, error);
}

int inbound_adopt(struct p2p_request *p2p, MPI_Request request)
{
    struct inbound *receive;
    int error = begin(p2p, &receive);
    if (!error)
        receive->envelope = request;
    return commit(receive, p2p, error);
}

void inbound_note_freed(const struct p2p_request *p2p)
{
    struct inbound *receive = (struct inbound *)p2p->request.operation;
    if (!receive)
        return;
    engine_set_freed(&receive->operation, true);
    freed_add(&receive->freed, p2p, &receive->view);
}

int inbound_resume(struct p2p_request *p2p, const MPI_Status *status)
{
    struct inbound *receive;
    int error = begin(p2p, &receive);
    if (!error) {
        receive->status = *status;
        accept(receive, MPI_SUCCESS);
    }
    return commit(receive, p2p, error);
}

/* Chunks between nodes are received into an empty view, for nobody. */
void inbound_decline(const struct offer *offer, size_t bytes)
{
    static const struct origin origin = {.call = "a truncated receive"};
    if (bytes >= offsetof(struct offer, bytes) && offer->handoff) {
        node_receiver_announce(offer->handoff, RECEIVER_GONE);
        return;
    }
    struct inbound *receive =
        bytes >= offsetof(struct offer, synchronous) ? take_inbound(&origin) : NULL;
    if (!receive)
        return;
    job_lock();
    open_receiver(receive, offer);
    engine_add(&receive->operation, NULL);
    job_unlock();
}
