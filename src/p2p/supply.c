#include "p2p/supply.h"

#include "device/signal.h"
#include "p2p/route.h"
#include "p2p/trial.h"

/* Bytes of sends that chose the ring, and are not known to have reached it. */
static size_t backlog;

static bool allows_device_copy(const struct view *view)
{
    return settings.staging[FAMILY_P2P] == POLICY_AUTO && settings.ipc != IPC_OFF &&
           view->memory.kind == MEMORY_DEVICE && view->bytes > LARGEST_THROUGH_HOST;
}

static bool is_worth_a_switch(const struct view *view, const struct peer *peer)
{
    /* Memory that cannot be lent meets a switch every time, since each side makes a copy. */
    bool never_lent = view->contiguous && !view->memory.exportable;
    return (view->bytes > LARGEST_BUFFERED && !never_lent) ||
           backlog + view->bytes > LONG_BACKLOG || peer->rank == job.rank ||
           !node_may_share_gpu(peer->node_rank, view->memory.context);
}

/* Nothing but the sender moves a record out of PHASE_WAITING. */
static void publish(struct supply *supply, enum route route, size_t chunk)
{
    supply->route = route;
    supply->chunks = (uint32_t)((supply->view->bytes - 1) / chunk + 1);
    supply->handoff->chunk = chunk;
    if (route != ROUTE_RING)
        node_own_notice()->invitations = 0;
    supply->handoff->state =
        state_of(supply->serial, route == ROUTE_RING ? PHASE_RING : PHASE_DEVICE, 0);
}

static bool lend_view(struct supply *supply)
{
    const struct view *view = supply->view;
    struct handoff *handoff = supply->handoff;
    if (!view->contiguous || view->scattered ||
        !memory_export(&view->memory, view->contiguous, &handoff->source))
        return false;
    handoff->slot_count = 1;
    handoff->slots[0] = 0;
    publish(supply, ROUTE_IPC, view->bytes);
    return true;
}

static bool use_relay(struct supply *supply)
{
    struct handoff *handoff = supply->handoff;
    size_t bytes = smaller(supply->view->bytes, 2 * RELAY_CHUNK);
    bool fits = bytes == supply->view->bytes;
    if (!heap_take(supply->view->memory.context, bytes, &supply->relay))
        return false;
    if (!heap_export(&supply->relay, &handoff->source)) {
        heap_give(&supply->relay);
        return false;
    }
    handoff->slot_count = fits ? 1 : 2;
    handoff->slots[0] = 0;
    handoff->slots[1] = RELAY_CHUNK;
    publish(supply, ROUTE_RELAY, fits ? bytes : RELAY_CHUNK);
    return true;
}

static bool use_ring(struct supply *supply, bool in_one_slot)
{
    size_t bytes = supply->view->bytes;
    size_t chunk = smaller(route_chunk(bytes), RING_SLAB_BYTES);
    if (!node_take_slots(supply->handoff, in_one_slot ? 1 : WINDOW, in_one_slot ? bytes : chunk))
        return false;
    publish(supply, ROUTE_RING, chunk);
    return true;
}

bool supply_open(struct supply *supply, const struct view *view, bool readable, struct peer *peer,
                 struct offer *offer)
{
    *supply = (struct supply){.view = view, .peer = peer, .route = ROUTE_RING};
    if (peer->node_rank < 0 ||
        !(supply->handoff = node_take_handoff(&offer->handoff, &offer->serial)))
        return false;
    supply->serial = offer->serial;
    node_announce(view->memory.context);

    if (allows_device_copy(view) && is_worth_a_switch(view, peer)) {
        offer->lends_own_memory = lend_view(supply);
        if (!offer->lends_own_memory)
            supply->route = ROUTE_RELAY;
    } else if (allows_device_copy(view) && readable && trial_admits(peer) && lend_view(supply)) {
        offer->lends_own_memory = supply->on_trial = true;
    } else if (view->bytes <= LARGEST_BUFFERED && use_ring(supply, true)) {
        supply->buffered = true;
    } else if (view->bytes <= LARGEST_WHOLE) {
        supply_close(supply);
    }
    if (supply->handoff && supply->route == ROUTE_RING && view->bytes <= LONG_BACKLOG)
        backlog += supply->in_backlog = view->bytes;
    return supply->handoff != NULL;
}

/* Slots go only to matched sends, or ones that nobody is receiving could hold them all. */
static void choose_medium(struct supply *supply)
{
    if (supply->route == ROUTE_RELAY && use_relay(supply))
        return;
    supply->route = ROUTE_RING;
    if (!use_ring(supply, supply->view->bytes <= LARGEST_BUFFERED))
        supply->starved = !node_ring_is_moving();
}

static int signal_ready(struct supply *supply, uint32_t value)
{
    bool pinned = node_pin_handoff(node_self(), supply->handoff, supply->stream->context);
    TRY(signal_send(supply->stream, &supply->handoff->ready, pinned, value));
    supply->promised = value;
    return 0;
}

struct stream *supply_download_stream(const struct supply *supply)
{
    return context_stream(supply->view->memory.context, STREAM_DOWN, supply->serial);
}

static int fill(struct supply *supply)
{
    const struct view *view = supply->view;
    struct handoff *handoff = supply->handoff;
    struct context *context = view->memory.context;
    if (supply->route == ROUTE_IPC) {
        if (!supply->promised)
            handoff->ready = supply->promised = 1;
        return 0;
    }

    bool ring = supply->route == ROUTE_RING;
    supply->stream = ring ? supply_download_stream(supply) : &context->streams[STREAM_LOCAL];
    while (
        supply->promised < supply->chunks &&
        (handoff->slot_count == 1 || supply->promised - handoff->consumed < handoff->slot_count)) {
        size_t offset = supply->promised * handoff->chunk;
        size_t slot = handoff_offset(handoff, supply->promised);
        struct spot to = ring ? node_ring_spot(node_self(), slot, context)
                              : (struct spot){supply->relay.at + slot, PLACE_DEVICE};
        TRY(view_read(view, offset, smaller(handoff->chunk, view->bytes - offset), to,
                      supply->stream));
        TRY(signal_ready(supply, supply->promised + 1));
        if (ring)
            node_note_ring_moved();
    }
    return 0;
}

/* A receiver that is turned down pulls instead, so failing to map or copy is not an error. */
static int push(struct supply *supply, uint64_t state)
{
    const struct view *view = supply->view;
    struct handoff *handoff = supply->handoff;
    struct context *context = view->memory.context;
    supply->invited_at = job_clock();
    struct spot to = {ipc_open(context, &handoff->target, &supply->target), PLACE_DEVICE};
    struct spot from = {supply->relay.at ? supply->relay.at : view->contiguous, PLACE_DEVICE};
    struct stream *stream = context_stream(context, STREAM_LOCAL, supply->serial);

    if (to.at && handoff_move(handoff, state, PHASE_PUSHING, 1)) {
        if (stream_copy(stream, to, from, view->bytes) == 0) {
            supply->pushing = true;
            supply->stream = stream;
            node_own_notice()->copied_at = job_clock();
            return signal_ready(supply, READY_PUSHED);
        }
        state = handoff->state;
    }
    handoff_move(handoff, state, PHASE_DEVICE, 0);
    ipc_release(supply->target);
    supply->target = NULL;
    return 0;
}

static void retry_through_ring(struct supply *supply, uint64_t state)
{
    if (supply_is_working(supply) || !handoff_move(supply->handoff, state, PHASE_WAITING, 0))
        return;
    heap_give(&supply->relay);
    supply->handoff->ready = supply->promised = supply->chunks = 0;
    supply->route = ROUTE_RING;
}

static unsigned long long *remembered(const struct supply *supply)
{
    return &supply->peer
                ->has_mapped[supply->handoff->source.allocation_id % REMEMBERED_ALLOCATIONS];
}

int supply_advance(struct supply *supply, bool matched)
{
    uint64_t state = supply->handoff->state;
    switch (state_phase(state, supply->serial)) {
    case PHASE_WAITING:
        if (matched)
            choose_medium(supply);
        return supply->chunks ? fill(supply) : 0;
    case PHASE_DEVICE:
        if (state_claimed(state))
            *remembered(supply) = supply->handoff->source.allocation_id;
        return fill(supply);
    case PHASE_RING:
        return fill(supply);
    case PHASE_REFUSED:
        *remembered(supply) = 0;
        retry_through_ring(supply, state);
        return 0;
    case PHASE_INVITED:
        return push(supply, state);
    default:
        return 0;
    }
}

uint64_t supply_steps(const struct supply *supply)
{
    return supply->handoff->state + supply->handoff->ready + supply->handoff->consumed;
}

bool supply_is_working(const struct supply *supply)
{
    return supply->handoff->ready != supply->promised;
}

bool supply_is_attended(const struct supply *supply)
{
    return supply->handoff->seen == supply->serial &&
           !node_notice(supply->peer->node_rank)->blocked;
}

bool supply_stands_alone(const struct supply *supply)
{
    if (supply->diverted || supply->pushing)
        return true;
    if (!supply->chunks || supply->promised < supply->chunks)
        return false;
    uint64_t state = supply->handoff->state;
    return supply->route == ROUTE_RING || state_claimed(state) > 0 ||
           (state_phase(state, supply->serial) != PHASE_REFUSED &&
            *remembered(supply) == supply->handoff->source.allocation_id);
}

static uint32_t chunks_to_consume(const struct supply *supply)
{
    return supply->diverted ? supply->claimed : supply->chunks;
}

bool supply_is_over(const struct supply *supply)
{
    if (supply_is_working(supply))
        return false;
    if (supply->pushing)
        return true;
    if (!supply->diverted && (!supply->chunks || supply->promised < supply->chunks))
        return false;
    return supply->route == ROUTE_RING || supply->handoff->consumed == chunks_to_consume(supply);
}

size_t supply_divert(struct supply *supply)
{
    struct handoff *handoff = supply->handoff;
    /* A push that failed before its signal was queued has delivered nothing. */
    bool push_failed = supply->pushing && supply->promised != READY_PUSHED;
    for (unsigned turns = 0;; job_relax(&turns)) {
        uint64_t state = handoff->state;
        if (state_phase(state, supply->serial) == PHASE_INVITING)
            continue;
        supply->claimed = push_failed ? 0 : state_claimed(state);
        if ((supply->claimed && supply->claimed == supply->chunks) ||
            handoff_move(handoff, state, PHASE_DIVERTED, supply->claimed))
            break;
    }
    supply->pushing = supply->pushing && !push_failed;
    supply->diverted = true;
    return supply->claimed ? smaller(supply->claimed * handoff->chunk, supply->view->bytes) : 0;
}

void supply_close(struct supply *supply)
{
    backlog -= supply->in_backlog;
    if (supply->pushing)
        trial_note_copy(supply->view->bytes, supply->invited_at);
    else if (supply->on_trial && (supply->diverted || supply->route != ROUTE_IPC))
        trial_note_failure();
    ipc_release(supply->target);
    heap_give(&supply->relay);
    node_retire(supply->handoff, supply->promised, chunks_to_consume(supply));
    supply->handoff = NULL;
}

void supply_abort(struct supply *supply)
{
    if (!supply->handoff)
        return;
    if (!supply->diverted)
        supply_divert(supply);
    if (supply->stream)
        stream_wait(supply->stream);
    /* The receiver's GPU ends the copies that it has claimed whatever its CPU is doing. */
    for (unsigned turns = 0; supply->route != ROUTE_RING && !supply->pushing &&
                             supply->handoff->consumed != supply->claimed;)
        job_relax(&turns);
    supply_close(supply);
}
