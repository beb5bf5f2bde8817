#include "p2p/inbound.h"

#include <string.h>

#include "core/recycler.h"
#include "p2p/intake.h"
#include "p2p/route.h"
#include "p2p/truncation.h"

/* Receives that wait for a match leave the rest of the pinned limit to data that is moving. */
#define MOST_PINNED_FOR_ENVELOPES ((size_t)16 << 20)

struct inbound {
    struct operation operation;
    struct view view;
    struct mark user_work;
    MPI_Request envelope; /* the receive on the program's communicator */
    struct block image;   /* where that puts the bytes, unless it uses the program's buffer */
    size_t pinned;        /* counted in `pinned_for_envelopes` */
    MPI_Status status;
    int error;
    bool raises_itself; /* See truncation_would_be_fatal. */
    bool taking_in;
    struct intake intake;
};

static struct recycler spare_inbounds;
static atomic_bool hosts_get_offers;
static size_t pinned_for_envelopes;

/* Whether the last large message for a device buffer was a payload rather than an offer. */
static bool large_payloads_come;

bool inbound_hosts_get_offers(void)
{
    return atomic_load_explicit(&hosts_get_offers, memory_order_relaxed);
}

static void note_error(struct inbound *receive, int error)
{
    error_keep(&receive->operation.origin, &receive->error, error);
}

static void check_fit(struct inbound *receive, size_t bytes)
{
    size_t capacity = receive->view.bytes;
    host.Status_set_elements_x(&receive->status, MPI_BYTE, (MPI_Count)smaller(bytes, capacity));
    if (bytes > capacity)
        note_error(receive, fail(MPI_ERR_TRUNCATE,
                                 "buf: a message of %zu bytes was truncated to the %zu that fit; "
                                 "receive with a larger count",
                                 bytes, capacity));
}

static void accept_offer(struct inbound *receive, const struct offer *offer)
{
    check_fit(receive, offer->bytes);
    if (view_on_device(&receive->view))
        node_announce(receive->view.memory.context);
    else
        hosts_get_offers = true;
    if (receive->view.bytes > LARGEST_WHOLE)
        large_payloads_come = false;
    intake_open_offer(&receive->intake, &receive->operation.origin, &receive->view, offer);
    receive->taking_in = true;
}

/* A small upload from pageable memory is synchronous, and on a shared GPU costs a switch. */
static void accept_image(struct inbound *receive, size_t bytes)
{
    struct block pinned;
    if (bytes > LARGEST_WHOLE) {
        large_payloads_come = true;
    } else if (bytes && view_on_device(&receive->view) &&
               receive->image.spot.place == PLACE_PAGEABLE &&
               pool_take_pinned(receive->view.memory.context, bytes, &pinned)) {
        memcpy(pinned.spot.at, receive->image.spot.at, bytes);
        pool_give(&receive->image, bytes);
        receive->image = pinned;
    }
    intake_open_image(&receive->intake, &receive->operation.origin, &receive->view, &receive->image,
                      bytes);
    receive->taking_in = true;
}

static bool find_offer(struct inbound *receive, struct offer *offer)
{
    if ((!receive->image.slab && receive->view.bytes < OFFER_BYTES) ||
        !offer_is_possible(&receive->status))
        return false;
    int error = 0;
    if (receive->image.slab)
        memcpy(offer, receive->image.spot.at, OFFER_BYTES);
    else
        error = view_fetch(&receive->view, 0, OFFER_BYTES,
                           (struct spot){(char *)offer, PLACE_PAGEABLE});
    note_error(receive, error);
    return !error && offer_is_genuine(offer);
}

/* The host MPI has delivered something, with `receive->status`. */
static void accept(struct inbound *receive, int host_result)
{
    int cancelled = 0;
    int class = -host_result;
    struct offer offer;
    if (host_result > 0)
        host.Error_class(host_result, &class);
    host.Test_cancelled(&receive->status, &cancelled);
    if (cancelled || (class != MPI_SUCCESS && class != MPI_ERR_TRUNCATE))
        return;
    if (class == MPI_SUCCESS && find_offer(receive, &offer)) {
        pool_give(&receive->image, 0);
        accept_offer(receive, &offer);
    } else if (receive->image.slab) {
        size_t bytes = (size_t)status_bytes(&receive->status);
        if (bytes > receive->view.bytes)
            check_fit(receive, bytes);
        accept_image(receive, smaller(bytes, receive->view.bytes));
    }
}

static bool envelope_has_arrived(struct inbound *receive)
{
    int done = 0;
    if (receive->envelope == MPI_REQUEST_NULL)
        return true;
    int result = (receive->raises_itself ? truncation_test : host.Test)(&receive->envelope, &done,
                                                                        &receive->status);
    if (!done && result == MPI_SUCCESS)
        return false;
    /* An adopted request that is persistent is still there. */
    if (receive->envelope != MPI_REQUEST_NULL && receive->operation.freed)
        host.Request_free(&receive->envelope);
    receive->envelope = MPI_REQUEST_NULL;
    note_error(receive, result);
    accept(receive, result);
    return true;
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct inbound *receive = (struct inbound *)operation;
    note_error(receive, mark_poll(&receive->user_work));
    if (!envelope_has_arrived(receive))
        return false;

    operation->arriving = operation->freed;
    if (receive->taking_in) {
        if (mark_passed(&receive->user_work) && operation->owner &&
            intake_is_short_upload(&receive->intake))
            operation->owner->landing = true;
        if (!mark_passed(&receive->user_work) || !intake_advance(&receive->intake))
            return false;
        receive->error = receive->error ? receive->error : receive->intake.error;
    }
    engine_report(operation, &receive->status, receive->error);
    return true;
}

static void cancel(struct operation *operation)
{
    struct inbound *receive = (struct inbound *)operation;
    if (receive->envelope != MPI_REQUEST_NULL)
        host.Cancel(&receive->envelope);
}

static void destroy(struct operation *operation)
{
    struct inbound *receive = (struct inbound *)operation;
    pinned_for_envelopes -= receive->pinned;
    mark_drop(&receive->user_work);
    pool_give(&receive->image, 0);
    view_close(&receive->view);
    recycler_give(&spare_inbounds, receive);
}

static const char *state(const struct operation *operation)
{
    const struct inbound *receive = (const struct inbound *)operation;
    if (!receive->taking_in)
        return "waiting for a matching send";
    if (!mark_passed(&receive->user_work))
        return "matched, and waiting for the program's GPU work";
    return "matched, and waiting for the payload";
}

static void describe(const struct operation *operation, char *text, size_t capacity)
{
    posting_describe(operation, state(operation), text, capacity);
}

static const struct operation_kind inbound_kind = {advance, cancel, destroy, describe};

/* Ends a start that began with `begin`, and releases the lock. */
static int commit(struct inbound *receive, struct posting *posting, int error)
{
    if (!error)
        engine_add(&receive->operation, &posting->request);
    else if (receive)
        destroy(&receive->operation);
    job_unlock();
    return error;
}

/* Returns with the lock held, even on failure. */
static int begin(const struct posting *posting, struct inbound **started)
{
    job_lock();
    struct inbound *receive = *started = recycler_take(&spare_inbounds, sizeof *receive);
    if (!receive)
        return fail_no_memory();
    job_unlock();
    memset(receive, 0, offsetof(struct inbound, intake));
    receive->operation =
        (struct operation){.kind = &inbound_kind, .origin = posting->request.origin};
    receive->envelope = MPI_REQUEST_NULL;
    int error = posting_view(posting, &receive->view, &receive->user_work);
    job_lock();
    return error;
}

static int post_into(struct inbound *receive, const struct posting *posting, MPI_Message *message,
                     void *buffer, MPI_Count count, MPI_Datatype type)
{
    if (message)
        return HOST_LARGE(Imrecv)(buffer, (host_count)count, type, message, &receive->envelope);
    return HOST_LARGE(Irecv)(buffer, (host_count)count, type, posting->peer, posting->tag,
                             posting->communicator->handle, &receive->envelope);
}

/* A large image is usually left untouched, since an offer comes instead, so it is pinned only while
 * large payloads are what comes. */
static int post(struct inbound *receive, const struct posting *posting, MPI_Message *message)
{
    const struct view *view = &receive->view;
    MPI_Datatype type = posting->type->handle;
    receive->raises_itself = truncation_would_be_fatal(posting->communicator->handle);
    if (!view_on_device(view))
        return post_into(receive, posting, message, posting->buffer, posting->count, type);

    /* Even the smallest image has room for an offer, so that a truncated transfer is still ended.
     */
    bool widened = offers_in_use && view->bytes < OFFER_BYTES;
    size_t room = widened ? OFFER_BYTES : view->bytes;
    bool guarded = truncation_can_overrun(posting->communicator->handle);
    bool pin =
        !offers_in_use || (room > LARGEST_WHOLE ? large_payloads_come
                                                : pinned_for_envelopes < MOST_PINNED_FOR_ENVELOPES);
    receive->pinned = pin && room <= LARGEST_WHOLE ? room : 0;
    pinned_for_envelopes += receive->pinned;
    TRY(pool_take(pin ? view->memory.context : NULL, room + (guarded ? TRUNCATION_GUARD_BYTES : 0),
                  &receive->image));
    char *image = receive->image.spot.at;
    if (guarded) {
        TRY(truncation_guarded_type(room, &type));
        int error = post_into(receive, posting, message, image, 1, type);
        host.Type_free(&type);
        return error;
    }
    if (widened)
        return post_into(receive, posting, message, image, OFFER_BYTES, MPI_BYTE);
    TRY(datatype_gapless(view->type, &type));
    return post_into(receive, posting, message, image, posting->count, type);
}

static int receive_held(struct inbound *receive, const struct posting *posting, struct held *held)
{
    if (held->message != MPI_MESSAGE_NULL)
        return post(receive, posting, &held->message);
    receive->status = held->status;
    if (offer_is_genuine(&held->content)) {
        accept_offer(receive, &held->content);
        return 0;
    }
    TRY(pool_take(receive->view.memory.context, OFFER_BYTES, &receive->image));
    memcpy(receive->image.spot.at, &held->content, OFFER_BYTES);
    check_fit(receive, OFFER_BYTES);
    accept_image(receive, OFFER_BYTES);
    return 0;
}

int inbound_start(struct posting *posting)
{
    struct inbound *receive;
    int error = begin(posting, &receive);
    struct held *held = held_find(posting->communicator->handle, posting->peer, posting->tag);
    if (!error)
        error = held ? receive_held(receive, posting, held) : post(receive, posting, NULL);
    if (!error && held) {
        held_remove(held);
        held_destroy(held);
    }
    return commit(receive, posting, error);
}

int inbound_start_matched(struct posting *posting, MPI_Message *message, struct held *held)
{
    struct inbound *receive;
    int error = begin(posting, &receive);
    if (!error)
        error = held ? receive_held(receive, posting, held) : post(receive, posting, message);
    if (held)
        held_destroy(held);
    return commit(receive, posting, error);
}

int inbound_adopt(struct posting *posting, MPI_Request request)
{
    struct inbound *receive;
    int error = begin(posting, &receive);
    if (!error)
        receive->envelope = request;
    return commit(receive, posting, error);
}

int inbound_resume(struct posting *posting, const MPI_Status *status)
{
    struct inbound *receive;
    int error = begin(posting, &receive);
    if (!error) {
        receive->status = *status;
        accept(receive, MPI_SUCCESS);
    }
    return commit(receive, posting, error);
}
