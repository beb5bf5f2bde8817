#include "coll/share.h"

#include <limits.h>

#include "core/report.h"

/* Whether peers could overwrite what is still to be read if they worked on the view itself. */
static bool needs_copy(const struct transfer *transfer, const struct leg *leg)
{
    const struct collective *c = transfer->collective;
    if (!collective_in_place(c))
        return false;
    return c->pattern == (leg == &transfer->send ? PATTERN_ALLTOALL : PATTERN_REDUCE_SCATTER);
}

/* Where peers can work on the view itself, or NULL if it needs a relay. */
static const char *direct_address(const struct transfer *transfer, const struct leg *leg)
{
    const struct view *view = &leg->view;
    if (settings.ipc != IPC_USER || !view->memory.exportable || needs_copy(transfer, leg))
        return NULL;
    return transfer_is_padded(transfer) ? view->base : view->contiguous;
}

int share_count_relays(const struct transfer *transfer)
{
    if (!share_is_allowed(transfer->collective))
        return 0;
    return (transfer->send.view.bytes && !direct_address(transfer, &transfer->send)) +
           (transfer->recv.view.bytes && !direct_address(transfer, &transfer->recv));
}

/* A relay holds the blocks in order, packed. */
static size_t relay_offset(const struct transfer *transfer, const struct leg *leg, int block)
{
    size_t offset = 0;
    for (int earlier = 0; earlier < block; earlier++)
        offset += leg_range(transfer, leg, earlier).bytes;
    return offset;
}

/* Fills the sending leg's relay or empties the receiving leg's, with one copy for blocks that
 * adjoin. */
static int copy_relay(const struct transfer *transfer, const struct leg *leg)
{
    struct stream *stream = &leg->view.memory.context->streams[STREAM_LOCAL];
    struct spot at = {leg->relay.at, PLACE_DEVICE};
    int error = 0;
    for (int block = 0; block < leg->side->length && !error;) {
        struct range run = leg_range(transfer, leg, block++);
        for (; block < leg->side->length; block++) {
            struct range next = leg_range(transfer, leg, block);
            if (next.offset != run.offset + run.bytes)
                break;
            run.bytes += next.bytes;
        }
        if (run.bytes > 0)
            error = leg == &transfer->send
                        ? view_read(&leg->view, run.offset, run.bytes, at, stream)
                        : view_write(&leg->view, run.offset, run.bytes, at, stream);
        at = spot_plus(at, run.bytes);
    }
    return error_first(error, stream_wait(stream));
}

static bool name_leg(const struct transfer *transfer, struct leg *leg, struct ipc_name *name)
{
    const struct view *view = &leg->view;
    const char *first = direct_address(transfer, leg);
    if (first && memory_export(&view->memory, first, name))
        return true;
    return !transfer_is_padded(transfer) &&
           heap_take(view->memory.context, leg_bytes(transfer, leg), &leg->relay) &&
           heap_export(&leg->relay, name);
}

static void post_offsets(const struct transfer *transfer, const struct leg *leg,
                         struct posted_side *posted)
{
    const struct collective *c = transfer->collective;
    const struct reduction *reduction = &transfer->reduction;
    for (int peer = 0; peer < c->comm->size; peer++) {
        int block = side_block_for(c, leg->side, peer);
        size_t offset = leg->relay.at ? relay_offset(transfer, leg, block)
                                      : leg_range(transfer, leg, block).offset;
        posted->peers[peer].offset = offset / reduction->size * reduction->extent;
    }
}

static bool offer_leg(const struct transfer *transfer, struct leg *leg, struct posted_side *posted)
{
    posted->is_named = leg->view.bytes > 0;
    if (!posted->is_named)
        return true;
    if (!name_leg(transfer, leg, &posted->name))
        return false;
    const struct collective *c = transfer->collective;
    if (c->comm->reach == REACH_TEAM)
        post_offsets(transfer, leg, posted);
    posted->has_block_per_peer = leg->side->block == BLOCK_OF_PEER;
    /* A relay leaves out a block that is kept, and a view begins after it if it is the first. */
    bool omits = c->keeps_own && (leg->relay.at || c->comm->rank == 0);
    posted->omitted = omits ? c->comm->rank : INT_MAX;
    return true;
}

/* An error here is left for the slower route to meet again and report. */
enum verdict share_offer(struct transfer *transfer, struct posting *posting)
{
    posting->keeps_own = transfer->collective->keeps_own;
    bool offered = share_is_allowed(transfer->collective) &&
                   offer_leg(transfer, &transfer->send, &posting->send) &&
                   offer_leg(transfer, &transfer->recv, &posting->recv) &&
                   transfer_await_user_work(transfer) == 0 &&
                   (!transfer->send.relay.at || copy_relay(transfer, &transfer->send) == 0);
    return offered ? VERDICT_READY : VERDICT_UNABLE;
}

static void report_leg(const struct transfer *transfer, const struct leg *leg)
{
    if (leg->view.bytes > 0)
        report_transfer(&transfer->collective->call->origin,
                        leg->relay.at ? ROUTE_RELAY : ROUTE_IPC, leg_bytes(transfer, leg));
}

int share_collect(const struct transfer *transfer)
{
    report_leg(transfer, &transfer->send);
    report_leg(transfer, &transfer->recv);
    return transfer->recv.relay.at ? copy_relay(transfer, &transfer->recv) : 0;
}

static bool map(struct context *context, const struct posted_side *posted, struct shared_side *side)
{
    if (!posted->is_named || side->at)
        return true;
    side->at = ipc_open(context, &posted->name, &side->mapping);
    return side->at != NULL;
}

bool shared_map_send(struct shared *shared, int rank)
{
    return map(shared->context, &shared->team->seats[rank].posting.send, &shared->send[rank]);
}

bool shared_map_recv(struct shared *shared, int rank)
{
    return map(shared->context, &shared->team->seats[rank].posting.recv, &shared->recv[rank]);
}

void shared_unmap(struct shared *shared)
{
    for (int rank = 0; rank < shared->team->size; rank++) {
        if (shared->send[rank].at)
            ipc_release(shared->send[rank].mapping);
        if (shared->recv[rank].at)
            ipc_release(shared->recv[rank].mapping);
    }
}
