#include "p2p/node_receiver.h"

#include "core/sizes.h"
#include "staging/export.h"
#include "staging/shared.h"
#include "topology/node.h"

/* Shorter than the process switch that an accepted invitation saves. */
#define INVITATION_SECONDS 100e-6

/* The first invitation into an allocation is worth waking the sender's thread for. */
#define FIRST_INVITATION_SECONDS 0.25

/* Where messages go only one way, one switch buys a receiver that copies while the sender posts. */
#define INVITATIONS_IN_A_ROW 32

void node_receiver_announce(uint64_t handoff, enum receiver_state state)
{
    handoff_set_receiver(shared_find(handoff), state, node_own_notice());
}

void node_receiver_open(struct node_receiver *node, const struct origin *origin,
                        const struct view *view, const struct offer *offer)
{
    static unsigned turns;
    *node = (struct node_receiver){.route = ROUTE_RING,
                                   .origin = origin,
                                   .view = view,
                                   .bytes = offer->bytes,
                                   .handoff = shared_find(offer->handoff),
                                   .turn = turns++};
    error_keep(origin, &node->error, peer_find(offer->sender, &node->sender));
    node->handoff->to_host = !view_on_device(view);
    handoff_set_receiver(node->handoff, RECEIVER_POSTED, node_own_notice());
}

static void await_sender(struct node_receiver *node)
{
    background_await(&node->wait, node->sender->node_rank);
}

static int await_chunk(struct node_receiver *node, size_t index)
{
    const struct handoff *handoff = node->handoff;
    if (handoff->ready > index)
        return 0;
    if (handoff->failed)
        return offer_sender_failed(node->sender->rank);
    if (handoff->queued <= index)
        await_sender(node);
    return CHUNK_NOT_YET;
}

static int copy_chunk(void *user, struct chunk *chunk)
{
    struct node_receiver *node = user;
    struct stream *stream = node->chunks.plan.streams[0];
    TRY(await_chunk(node, chunk->index));
    uint64_t slot = handoff_slot(node->handoff, chunk->index);
    struct spot from = node->source ? (struct spot){node->source + slot, PLACE_DEVICE}
                                    : shared_spot(shared_find(slot), node->view->memory.context);
    TRY(view_write_ready(node->view, chunk->offset, chunk->bytes, from, stream));
    if (stream)
        return stream_mark(stream, &chunk->mark);
    node->handoff->consumed = (uint32_t)chunk->index + 1;
    return 0;
}

static int release_slot(void *user, struct chunk *chunk)
{
    struct node_receiver *node = user;
    if (node->chunks.plan.streams[0])
        node->handoff->consumed = (uint32_t)chunk->index + 1;
    return 0;
}

/* Uploads take the upload streams: the download streams may be waiting for the program's work. */
static void start_chunks(struct node_receiver *node, enum stream_role role)
{
    static const struct chunk_stage stages[] = {
        {.begin = copy_chunk}, {.begin = release_slot}, {0}};
    const struct view *view = node->view;
    struct stream *stream =
        view_on_device(view) ? context_stream(view->memory.context, role, node->turn) : NULL;
    chunks_open(&node->chunks, &(struct chunk_plan){.stages = stages,
                                                    .user = node,
                                                    .end = smaller(node->bytes, view->bytes),
                                                    .step = node->handoff->chunk,
                                                    .window = P2P_WINDOW,
                                                    .streams = {stream},
                                                    .origin = node->origin});
}

static bool is_one_plain_copy(const struct node_receiver *node)
{
    const struct view *view = node->view;
    return node->handoff->chunk == node->bytes && node->bytes <= view->bytes &&
           view_on_device(view) && view->contiguous && !view->scattered;
}

/* When two processes share a GPU, a copy by the one that did not use it last waits for a switch. So
 * whichever of them copied last goes on copying, in both directions. */
static bool is_senders_turn(const struct node_receiver *node)
{
    const struct notice *own = node_own_notice();
    return own->invitations < INVITATIONS_IN_A_ROW &&
           node_notice(node->sender->node_rank)->copied_at > own->copied_at;
}

/* Whose turn it is can change at any time, and nothing may be mapped then. So each side makes one
 * copy as soon as it has something to map. */
static bool invite(struct node_receiver *node)
{
    const struct memory *memory = &node->view->memory;
    int sender = node->sender->node_rank;
    if (node->invited_until != 0 || !is_one_plain_copy(node) || sender == job.node_rank ||
        !node_may_share_gpu(sender, memory->context))
        return false;
    enum introduction stage = export_introduce(memory, sender);
    bool is_first = stage == INTRODUCTION_DUE;
    bool is_usual = stage == INTRODUCTION_MADE && is_senders_turn(node) &&
                    import_is_open(memory->context, &node->handoff->source);
    if (!(is_first || is_usual) || !export_in_place(memory, node->view->contiguous, EXPORT_TO_WRITE,
                                                    sender, &node->handoff->target))
        return false;
    node_own_notice()->invitations++;
    node->invited_until = job_clock() + (is_first ? FIRST_INVITATION_SECONDS : INVITATION_SECONDS);
    handoff_move(node->handoff, HANDOFF_DEVICE, HANDOFF_INVITED);
    return true;
}

/* The move to HANDOFF_PULLING comes first, since the sender may otherwise take its memory back. */
static int pull(struct node_receiver *node, enum handoff_phase from)
{
    struct handoff *handoff = node->handoff;
    struct context *context = node->view->memory.context;
    if (!handoff_move(handoff, from, HANDOFF_PULLING))
        return 0;
    if (handoff->to_host ||
        !(node->source = import_open(context, &handoff->source, &node->import))) {
        node->invited_until = 0;
        handoff->phase = HANDOFF_REFUSED;
        return 0;
    }
    node_own_notice()->copied_at = job_clock();
    if (is_one_plain_copy(node))
        return copy_batch_join(context, node->view->contiguous, node->source, node->bytes,
                               &node->pull);
    start_chunks(node, STREAM_LOCAL);
    return 0;
}

/* The sender may have begun another route between the two looks at the phase. */
static int answer_device(struct node_receiver *node)
{
    if (node->handoff->to_host)
        return pull(node, HANDOFF_DEVICE);
    TRY(await_chunk(node, 0));
    if (node->handoff->phase != HANDOFF_DEVICE)
        return 0;
    return invite(node) ? 0 : pull(node, HANDOFF_DEVICE);
}

static int advance_chunks(struct node_receiver *node)
{
    if (!chunks_advance(&node->chunks))
        return CHUNK_NOT_YET;
    node->error = chunks_close(&node->chunks);
    return 0;
}

static int not_yet(int error)
{
    return error ? error : CHUNK_NOT_YET;
}

/* Makes the receiver's move in the present phase. Returns CHUNK_NOT_YET until the end. */
static int move(struct node_receiver *node)
{
    struct handoff *handoff = node->handoff;
    if (node->pull) {
        TRY(copy_batch_poll(&node->pull));
        return node->pull ? CHUNK_NOT_YET : 0;
    }
    if (node->chunks.plan.stages)
        return advance_chunks(node);
    switch (atomic_load(&handoff->phase)) {
    case HANDOFF_RING:
        start_chunks(node, STREAM_UP);
        return advance_chunks(node);
    case HANDOFF_DEVICE:
        return not_yet(answer_device(node));
    case HANDOFF_INVITED:
        if (job_clock() >= node->invited_until)
            return not_yet(pull(node, HANDOFF_INVITED));
        await_sender(node);
        return CHUNK_NOT_YET;
    case HANDOFF_PUSHED:
        return 0;
    case HANDOFF_PUSHING:
        await_sender(node);
        return CHUNK_NOT_YET;
    default:
        await_sender(node);
        return handoff->failed ? offer_sender_failed(node->sender->rank) : CHUNK_NOT_YET;
    }
}

bool node_receiver_advance(struct node_receiver *node)
{
    struct handoff *handoff = node->handoff;
    if (handoff->receiver == RECEIVER_POSTED)
        handoff->receiver = RECEIVER_READY;
    int result = node->error || node->view->bytes == 0 ? 0 : move(node);
    if (result == CHUNK_NOT_YET)
        return false;
    error_keep(node->origin, &node->error, result);
    if (handoff->phase != HANDOFF_RING)
        node->route = handoff->through_relay ? ROUTE_RELAY : ROUTE_IPC;
    import_release(node->import);
    handoff->receiver = RECEIVER_GONE;
    return true;
}
