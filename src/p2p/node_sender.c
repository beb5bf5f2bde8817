#include "p2p/node_sender.h"

#include <string.h>

#include "core/sizes.h"
#include "device/signal.h"
#include "p2p/detour.h"
#include "p2p/route.h"
#include "staging/shared.h"
#include "topology/node.h"

#define RELAY_CHUNK ((size_t)64 << 20)

/* A CPU copies a quarter faster while the slots fit its own cache. */
#define LARGEST_CHUNK_FOR_CPU ((size_t)512 << 10)

/* Past this, a sender that runs ahead of its receivers waits for them. */
#define MOST_SPILLED_EAGERLY ((size_t)16 << 20)

static size_t spilled_bytes;

static struct context *context_of(const struct node_sender *node)
{
    return node->sender.view->memory.context;
}

static struct stream *download_stream(const struct node_sender *node)
{
    return context_stream(context_of(node), STREAM_DOWN, node->turn);
}

/* A rank that has finalised receives nothing more. */
static enum receiver_state receiver_of(struct sender *sender)
{
    const struct node_sender *node = (const struct node_sender *)sender;
    const struct notice *notice = node_notice(sender->peer->node_rank);
    if (!node->handoff || notice->finalized)
        return RECEIVER_GONE;
    bool examining = notice->examining;
    enum receiver_state state = node->handoff->receiver;
    return state == RECEIVER_ABSENT && examining ? RECEIVER_PROBED : state;
}

static bool is_unwanted(struct node_sender *node)
{
    return receiver_of(&node->sender) == RECEIVER_GONE || node->handoff->phase == HANDOFF_REFUSED;
}

static int read_chunk(struct node_sender *node, const struct chunk *chunk, struct stream *stream)
{
    const struct view *view = node->sender.view;
    uint64_t slot = handoff_slot(node->handoff, chunk->index);
    if (node->source.relay.at)
        return view_read(view, chunk->offset, chunk->bytes,
                         (struct spot){node->source.relay.at + slot, PLACE_DEVICE}, stream);
    if (image_exists(&node->spill)) {
        memcpy(shared_find(slot), image_at(&node->spill) + chunk->offset, chunk->bytes);
        return 0;
    }
    return view_read(view, chunk->offset, chunk->bytes,
                     shared_spot(shared_find(slot), context_of(node)), stream);
}

static int fill_slot(void *user, struct chunk *chunk)
{
    struct node_sender *node = user;
    struct handoff *handoff = node->handoff;
    struct stream *stream = node->chunks.plan.streams[0];
    uint32_t count = (uint32_t)chunk->index + 1;
    if (is_unwanted(node)) {
        chunks_stop(&node->chunks);
        return 0;
    }
    if (handoff->slot_count > 1 && count - handoff->consumed > handoff->slot_count)
        return CHUNK_NOT_YET;
    TRY(read_chunk(node, chunk, stream));
    if (stream)
        TRY(signal_send(stream, &handoff->ready, shared_pin(handoff, stream->context), count));
    else
        handoff->ready = count;
    handoff->queued = count;
    return 0;
}

static int await_filled(void *user, struct chunk *chunk)
{
    struct node_sender *node = user;
    if (node->handoff->ready > chunk->index || node->handoff->queued <= chunk->index)
        return 0;
    TRY(stream_check(node->chunks.plan.streams[0]));
    return CHUNK_NOT_YET;
}

/* `stream` is NULL where the CPU fills the slots. */
static void start_filling(struct node_sender *node, struct stream *stream)
{
    static const struct chunk_stage stages[] = {{.begin = fill_slot}, {.begin = await_filled}, {0}};
    uint32_t slots = node->handoff->slot_count;
    chunks_close(&node->chunks);
    chunks_open(&node->chunks, &(struct chunk_plan){.stages = stages,
                                                    .user = node,
                                                    .end = node->sender.view->bytes,
                                                    .step = node->handoff->chunk,
                                                    .window = slots > 1 ? slots : CHUNKS_UNLIMITED,
                                                    .streams = {stream},
                                                    .origin = node->sender.origin});
}

static bool is_filled_by_cpu(const struct node_sender *node)
{
    return image_exists(&node->spill) || !view_on_device(node->sender.view);
}

static void publish_ring(struct node_sender *node)
{
    node->sender.route = ROUTE_RING;
    detour_through_ring(&node->sender, node->handoff->to_host, image_exists(&node->spill));
    start_filling(node, is_filled_by_cpu(node) ? NULL : download_stream(node));
    node->handoff->phase = HANDOFF_RING;
}

static bool use_eager_slot(struct node_sender *node)
{
    size_t bytes = node->sender.view->bytes;
    if (bytes > LARGEST_EAGER || !handoff_take_eager_slot(node->hold, bytes))
        return false;
    node->handoff->chunk = route_chunk(bytes);
    publish_ring(node);
    return true;
}

static void use_ring(struct node_sender *node)
{
    size_t chunk = route_chunk(node->sender.view->bytes);
    if (is_filled_by_cpu(node) || node->handoff->to_host)
        chunk = smaller(chunk, LARGEST_CHUNK_FOR_CPU);
    if (!use_eager_slot(node) && handoff_take_slots(node->hold, chunk))
        publish_ring(node);
}

static void publish_device(struct node_sender *node, size_t chunk)
{
    struct handoff *handoff = node->handoff;
    handoff->through_relay = node->source.relay.at != NULL;
    handoff->source = node->source.name;
    handoff->chunk = chunk;
    handoff->slot_count = chunk < node->sender.view->bytes ? 2 : 1;
    handoff->slots[0] = 0;
    handoff->slots[1] = chunk;
    node_own_notice()->invitations = 0;
    if (handoff->through_relay) {
        detour_through_relay(&node->sender);
        node_own_notice()->copied_at = job_clock();
        start_filling(node, context_stream(context_of(node), STREAM_LOCAL, node->turn));
    } else {
        handoff->ready = handoff->queued = 1;
    }
    handoff->phase = HANDOFF_DEVICE;
}

static bool lend(struct node_sender *node, enum export_purpose purpose)
{
    const struct view *view = node->sender.view;
    return view->contiguous && !view->scattered &&
           export_in_place(&view->memory, view->contiguous, purpose, node->sender.peer->node_rank,
                           &node->source.name);
}

/* Without a relay, even mapping an allocation that is new beats going through the host. */
static void use_relay(struct node_sender *node)
{
    size_t bytes = node->sender.view->bytes, room = smaller(bytes, 2 * RELAY_CHUNK);
    if (node->handoff->to_host)
        node->sender.route = ROUTE_RING;
    else if (export_relay(context_of(node), room, node->sender.peer->node_rank, &node->source))
        publish_device(node, room == bytes ? bytes : RELAY_CHUNK);
    else
        node->sender.route =
            !node->was_refused && lend(node, EXPORT_TO_KEEP) ? ROUTE_IPC : ROUTE_RING;
}

/* A relay and streaming slots go only to a ready receiver, or payloads that nobody is receiving
 * could hold them all. */
static void choose_medium(struct node_sender *node, enum receiver_state receiver)
{
    struct sender *sender = &node->sender;
    if (sender->route == ROUTE_IPC)
        publish_device(node, sender->view->bytes);
    if (sender->route == ROUTE_RELAY && receiver == RECEIVER_READY)
        use_relay(node);
    if (sender->route == ROUTE_RING && receiver == RECEIVER_READY)
        use_ring(node);
}

/* The record is in HANDOFF_WAITING or HANDOFF_REFUSED, where the receiver only waits. */
static void take_back(struct node_sender *node, enum route next)
{
    export_close(&node->source);
    node->handoff->ready = node->handoff->queued = 0;
    node->handoff->phase = HANDOFF_WAITING;
    node->sender.route = next;
}

/* False if the receiver has begun to use the program's memory. */
static bool withdraw(struct node_sender *node)
{
    struct handoff *handoff = node->handoff;
    return handoff->phase == HANDOFF_WAITING ||
           handoff_move(handoff, HANDOFF_DEVICE, HANDOFF_WAITING) ||
           handoff_move(handoff, HANDOFF_INVITED, HANDOFF_WAITING);
}

/* A receiver that is turned down pulls instead, so failing to map or copy is not an error. */
static void accept_invitation(struct node_sender *node)
{
    const struct view *view = node->sender.view;
    struct handoff *handoff = node->handoff;
    char *from = node->source.relay.at ? node->source.relay.at : view->contiguous;
    if (!handoff_move(handoff, HANDOFF_INVITED, HANDOFF_PUSHING))
        return;
    char *to = import_open(context_of(node), &handoff->target, &node->target);
    if (to && copy_batch_join(context_of(node), to, from, view->bytes, &node->push) == 0)
        node_own_notice()->copied_at = job_clock();
    else
        handoff->phase = HANDOFF_DEVICE;
}

static void advance_push(struct node_sender *node)
{
    int error = copy_batch_poll(&node->push);
    if (!node->push)
        node->handoff->phase = error ? HANDOFF_DEVICE : HANDOFF_PUSHED;
}

static void fail_sender(struct sender *sender, int error)
{
    struct node_sender *node = (struct node_sender *)sender;
    error_keep(sender->origin, &sender->error, error);
    if (!node->handoff)
        return;
    node->chunks.plan.origin = NULL;
    chunks_fail(&node->chunks, error);
    node->handoff->failed = true;
}

static void finish_spill(struct node_sender *node)
{
    int error = image_advance(&node->spill);
    if (error)
        fail_sender(&node->sender, error);
    else if (image_is_idle(&node->spill))
        node->sender.state = SENDER_DETACHED;
}

static void spill(struct sender *sender)
{
    struct node_sender *node = (struct node_sender *)sender;
    if (sender->state != SENDER_READING || sender->error || image_exists(&node->spill) ||
        node->source.relay.at || receiver_of(sender) >= RECEIVER_READY || !withdraw(node))
        return;
    take_back(node, ROUTE_RING);
    if (use_eager_slot(node))
        return;
    report_fallback(FALLBACK_SPILL);
    int error = image_take(&node->spill, NULL, sender->view->bytes);
    spilled_bytes += image_exists(&node->spill) ? sender->view->bytes : 0;
    if (!error)
        error = image_queue(&node->spill, IMAGE_DOWNLOAD, image_all_of(sender->view));
    if (error)
        fail_sender(sender, error);
    else
        finish_spill(node);
}

/* Returns whether every chunk that is wanted is in its slot. */
static bool fill(struct node_sender *node)
{
    bool filled = chunks_advance(&node->chunks);
    if (node->chunks.error && !node->sender.error) {
        node->sender.error = node->chunks.error;
        node->handoff->failed = true;
    }
    return filled;
}

static void retire(struct node_sender *node)
{
    handoff_retire(node->hold);
    node->handoff = NULL;
}

/* An eager send keeps its record, by which it can tell a probe from a receive. */
static void finish(struct node_sender *node)
{
    node->sender.state = SENDER_DONE;
    route_ring_backlog -= node->in_backlog;
    sender_set_downloads_later(&node->sender, false);
    chunks_close(&node->chunks);
    spilled_bytes -= image_exists(&node->spill) ? node->sender.view->bytes : 0;
    image_give(&node->spill);
    import_release(node->target);
    export_close(&node->source);
    if (node->handoff->receiver >= RECEIVER_POSTED)
        retire(node);
}

/* Makes the sender's move in the present phase. Returns whether this side is done. */
static bool move(struct node_sender *node, enum receiver_state receiver)
{
    bool filled = fill(node);
    if (node->sender.error && filled && withdraw(node))
        return true;
    switch (atomic_load(&node->handoff->phase)) {
    case HANDOFF_WAITING:
        if (receiver != RECEIVER_GONE && image_is_idle(&node->spill))
            choose_medium(node, receiver);
        fill(node);
        return receiver == RECEIVER_GONE;
    case HANDOFF_RING:
        return filled;
    case HANDOFF_REFUSED:
        node->was_refused = true;
        if (filled)
            take_back(node, node->sender.route == ROUTE_IPC ? ROUTE_RELAY : ROUTE_RING);
        return false;
    case HANDOFF_INVITED:
        accept_invitation(node);
        return false;
    case HANDOFF_PUSHING:
        advance_push(node);
        return filled && node->handoff->phase == HANDOFF_PUSHED;
    case HANDOFF_PUSHED:
        return filled;
    default:
        return filled && receiver == RECEIVER_GONE;
    }
}

static void watch_receiver(struct node_sender *node, enum receiver_state receiver)
{
    if (node->handoff->phase == HANDOFF_RING && node->handoff->slot_count == 1) {
        sender_set_downloads_later(&node->sender, false);
        return;
    }
    double now = job_clock();
    if (receiver != node->last_seen || receiver >= RECEIVER_READY || node->last_seen_at == 0) {
        node->last_seen = receiver;
        node->last_seen_at = now;
    }
    node->sender.stalled_for = now - node->last_seen_at;
    if (receiver >= RECEIVER_POSTED)
        background_await(&node->wait, node->sender.peer->node_rank);
}

static void advance(struct sender *sender, bool matched)
{
    (void)matched;
    struct node_sender *node = (struct node_sender *)sender;
    if (sender->state == SENDER_DONE)
        return;
    if (!image_is_idle(&node->spill))
        finish_spill(node);
    enum receiver_state receiver = receiver_of(sender);
    if (move(node, receiver))
        finish(node);
    else
        watch_receiver(node, receiver);
}

static void forget_receiver(struct sender *sender)
{
    struct node_sender *node = (struct node_sender *)sender;
    if (node->handoff)
        handoff_set_receiver(node->handoff, RECEIVER_GONE, node_notice(sender->peer->node_rank));
}

static void close_sender(struct sender *sender, bool unsent)
{
    struct node_sender *node = (struct node_sender *)sender;
    if (unsent)
        forget_receiver(sender);
    for (unsigned turns = 0; sender->state != SENDER_DONE; job_relax(&turns))
        advance(sender, false);
    if (node->handoff)
        retire(node);
}

static const struct sender_kind node_kind = {.advance = advance,
                                             .receiver = receiver_of,
                                             .spill = spill,
                                             .abort = fail_sender,
                                             .withdraw = forget_receiver,
                                             .close = close_sender,
                                             .patience = 2e-3};

bool node_sender_open(struct node_sender *node, struct offer *offer)
{
    static unsigned turns;
    struct sender *sender = &node->sender;
    size_t bytes = sender->view->bytes;
    if (!(node->handoff = handoff_take(&node->hold)))
        return false;
    node->turn = turns++;
    /* An allocation is mapped only once it has been used a few times. */
    if (sender->route == ROUTE_IPC && !lend(node, EXPORT_TO_READ))
        sender->route = bytes > LARGEST_EAGER ? ROUTE_RELAY : ROUTE_RING;
    if (sender->route == ROUTE_RING && !use_eager_slot(node) && bytes <= LARGEST_WHOLE) {
        node->handoff->receiver = RECEIVER_GONE;
        retire(node);
        return false;
    }
    sender->kind = &node_kind;
    offer->handoff = shared_name(node->handoff);
    if (node->handoff->phase == HANDOFF_RING)
        route_ring_backlog += node->in_backlog = bytes;
    sender_set_downloads_later(&node->sender, true);
    return true;
}

/* A copy or a signal through memory that is not pinned makes the CPU wait. */
bool node_sender_would_wait(const struct node_sender *node)
{
    const struct handoff *handoff = node->handoff;
    struct context *context = context_of(node);
    if (node->sender.view->mixed)
        return true;
    return handoff->phase == HANDOFF_RING && !is_filled_by_cpu(node) &&
           !(shared_pin(handoff, context) && shared_pin(shared_find(handoff->slots[0]), context));
}

int node_sender_follow(struct node_sender *node, struct mark *user_work)
{
    if (node->handoff->phase != HANDOFF_RING || !node->sender.view->contiguous ||
        is_filled_by_cpu(node))
        return 0;
    TRY(stream_follow(download_stream(node), user_work));
    mark_drop(user_work);
    return 0;
}

bool node_sender_is_eager(const struct node_sender *node)
{
    size_t bytes = node->sender.view->bytes;
    if (node->sender.route == ROUTE_RING)
        return node->handoff->phase == HANDOFF_RING;
    return bytes <= (spilled_bytes < MOST_SPILLED_EAGERLY ? LARGEST_EAGER : LARGEST_THROUGH_HOST);
}

/* Other sends may be waiting for slots that chunks take turns in, so their holder must finish. */
bool node_sender_stands_alone(const struct node_sender *node)
{
    return node->sender.state == SENDER_DONE ||
           (node->handoff->phase == HANDOFF_RING && node->handoff->slot_count == 1 &&
            chunks_have_begun(&node->chunks, 0));
}
