#include "p2p/claim.h"

#include "core/error.h"
#include "device/signal.h"
#include "p2p/route.h"
#include "p2p/trial.h"

/* Shorter than the process switch that an accepted invitation saves. */
#define INVITATION_SECONDS 100e-6

/* Where messages go only one way, one switch buys a receiver that copies while the sender posts. */
#define INVITATIONS_IN_A_ROW 32

/* A sender that leaves a refusal unanswered this long may be blocked, relying on this rank. */
#define REFUSAL_SECONDS 10e-3

/* Attempts to map the memory of a sender that is known to be blocked, before that is an error. */
#define RESCUE_ATTEMPTS 500

int claim_open(struct claim *claim, const struct offer *offer)
{
    struct peer *sender;
    TRY(peer_find(offer->sender, &sender));
    *claim = (struct claim){.handoff = node_handoff(sender, offer->handoff),
                            .sender = sender,
                            .serial = offer->serial,
                            .bytes = offer->bytes,
                            .route = offer->lends_own_memory ? ROUTE_IPC : ROUTE_RELAY};
    if (state_phase(claim->handoff->state, claim->serial) != PHASE_DIVERTED)
        claim->handoff->seen = claim->serial;
    return 0;
}

static bool map_source(struct claim *claim, struct context *context, uint64_t state, bool needed)
{
    if (claim->source || !context)
        return claim->source != NULL;
    struct ipc_name name = claim->handoff->source;
    atomic_thread_fence(memory_order_acquire);
    if (claim->handoff->state != state)
        return false;
    claim->context = context;
    claim->source = (needed ? ipc_open_regardless : ipc_open)(context, &name, &claim->mapping);
    return claim->source != NULL;
}

/* When two processes share a GPU, a copy by the one that did not use it last waits for a switch. So
 * whichever of them copied last goes on copying, in both directions. */
static bool invite(struct claim *claim, const struct view *view, uint64_t state)
{
    struct handoff *handoff = claim->handoff;
    struct ipc_name target;
    if (claim->invited || handoff->chunk != claim->bytes || claim->bytes > view->bytes ||
        !view_on_device(view) || !view->contiguous || view->scattered ||
        node_notice(claim->sender->node_rank)->blocked ||
        node_own_notice()->invitations >= INVITATIONS_IN_A_ROW ||
        node_notice(claim->sender->node_rank)->copied_at <= node_own_notice()->copied_at ||
        !node_may_share_gpu(claim->sender->node_rank, view->memory.context) ||
        !memory_export(&view->memory, view->contiguous, &target))
        return false;

    /* The record must be this transfer's before it is written to, and stay so meanwhile. */
    claim->invited = true;
    node_own_notice()->invitations++;
    if (!handoff_move(handoff, state, PHASE_INVITING, 0))
        return true;
    handoff->target = target;
    claim->since = job_clock();
    handoff->state = state_of(claim->serial, PHASE_INVITED, 0);
    return true;
}

static enum claim_result take_chunk(struct claim *claim, const struct view *view, uint64_t state,
                                    enum phase medium, struct spot *from, size_t *bytes)
{
    struct handoff *handoff = claim->handoff;
    size_t chunk = handoff->chunk;
    size_t offset = handoff_offset(handoff, claim->claimed);
    if (!handoff_move(handoff, state, medium, claim->claimed + 1))
        return CLAIM_NOTHING_YET;
    *bytes = smaller(chunk, claim->bytes - claim->claimed++ * chunk);
    if (medium == PHASE_RING) {
        *from = node_ring_spot(claim->sender, offset, view->memory.context);
    } else {
        *from = (struct spot){claim->source + offset, PLACE_DEVICE};
        node_own_notice()->copied_at = job_clock();
    }
    return CLAIM_CHUNK;
}

/* A host buffer is quicker to fill from the ring, so it refuses at first even if it could map. */
static enum claim_result pull_or_refuse(struct claim *claim, const struct view *view,
                                        uint64_t state, struct spot *from, size_t *bytes)
{
    if (map_source(claim, view->memory.context, state, false))
        return take_chunk(claim, view, state, PHASE_DEVICE, from, bytes);
    claim->since = job_clock();
    handoff_move(claim->handoff, state, PHASE_REFUSED, 0);
    return CLAIM_NOTHING_YET;
}

/* A sender does not spill memory that this rank has mapped before, so if it has gone on to block,
 * this rank must get at that memory by any means. */
static enum claim_result rescue(struct claim *claim, const struct view *view, uint64_t state,
                                struct spot *from, size_t *bytes)
{
    bool needed = node_notice(claim->sender->node_rank)->blocked;
    bool mapped = map_source(claim, view->memory.context, state, needed);
    for (struct context *each = context_next(NULL); each && !mapped; each = context_next(each))
        mapped = map_source(claim, each, state, needed);
    if (!mapped && needed && !context_next(NULL))
        mapped = map_source(claim, claim->borrowed = context_borrow(), state, needed);
    claim->since = job_clock();
    if (mapped)
        return take_chunk(claim, view, state, PHASE_DEVICE, from, bytes);
    return needed && ++claim->attempts == RESCUE_ATTEMPTS ? CLAIM_STRANDED : CLAIM_NOTHING_YET;
}

enum claim_result claim_next(struct claim *claim, const struct view *view, struct spot *from,
                             size_t *bytes)
{
    struct handoff *handoff = claim->handoff;
    uint64_t state = handoff->state;
    bool ready = handoff->ready > claim->claimed;
    switch (state_phase(state, claim->serial)) {
    case PHASE_RING:
        return ready ? take_chunk(claim, view, state, PHASE_RING, from, bytes) : CLAIM_NOTHING_YET;
    case PHASE_DEVICE:
        if (ready && claim->offered_at == 0)
            claim->offered_at = job_clock();
        if (!ready || invite(claim, view, state))
            return CLAIM_NOTHING_YET;
        return pull_or_refuse(claim, view, state, from, bytes);
    case PHASE_INVITED:
        if (job_clock() - claim->since < INVITATION_SECONDS)
            return CLAIM_NOTHING_YET;
        return pull_or_refuse(claim, view, state, from, bytes);
    case PHASE_REFUSED:
        if (job_clock() - claim->since < REFUSAL_SECONDS)
            return CLAIM_NOTHING_YET;
        return rescue(claim, view, state, from, bytes);
    case PHASE_PUSHING:
        if (handoff->ready != READY_PUSHED || handoff->state != state)
            return CLAIM_NOTHING_YET;
        claim->claimed = 1;
        claim_release(claim);
        return CLAIM_DELIVERED;
    case PHASE_DIVERTED:
        return CLAIM_DIVERTED;
    default:
        return CLAIM_NOTHING_YET;
    }
}

int claim_release_after(struct claim *claim, struct stream *stream)
{
    bool pinned = node_pin_handoff(claim->sender, claim->handoff, stream->context);
    int error = signal_send(stream, &claim->handoff->consumed, pinned, claim->claimed);
    if (error)
        claim_release(claim);
    return error;
}

void claim_release_if_current(struct claim *claim)
{
    uint32_t consumed = claim->handoff->consumed;
    if (claim->handoff->state >> 32 == claim->serial)
        atomic_compare_exchange_strong(&claim->handoff->consumed, &consumed, claim->claimed);
}

bool claim_is_released(const struct claim *claim, uint32_t count)
{
    return claim->handoff->consumed >= count || claim->handoff->state >> 32 != claim->serial;
}

void claim_close(struct claim *claim)
{
    if (claim->source && claim->route == ROUTE_IPC)
        trial_note_copy(claim->bytes, claim->offered_at);
    ipc_release(claim->mapping);
    if (claim->borrowed)
        context_return(claim->borrowed);
    *claim = (struct claim){0};
}
