#include "coll/by_node.h"

#include <limits.h>

#include "coll/node_legs.h"
#include "core/sizes.h"
#include "pipeline/progress.h"
#include "topology/hierarchy.h"
#include "topology/node.h"

/* A call of one block goes in rounds, which bounds its counts and its scratch memory. */
#define MOST_ROUND_BYTES ((size_t)128 << 20)
#define MOST_SHARE_BYTES ((size_t)32 << 20)

/* Hosts combine smaller blocks into fewer messages, which they do not do in the `v` forms. */
#define SMALLEST_PAIRWISE_BLOCK ((size_t)4 << 10)

static enum leg_buffer buffer_of(enum half half)
{
    return half == SENDING ? BUFFER_SEND : BUFFER_RECV;
}

bool by_node_can_express(const struct collective *c, size_t bytes)
{
    bool is_pairwise = c->pattern == PATTERN_GATHER || c->pattern == PATTERN_SCATTER ||
                       c->pattern == PATTERN_ALLTOALL;
    size_t counted = c->pattern == PATTERN_REDUCE_SCATTER ? bytes : bytes / c->comm->size;
    return collective_is_regular(c) && !collective_scans(c) &&
           settings.staging[c->function->family] == POLICY_AUTO && settings.ipc != IPC_OFF &&
           (collective_has_one_block(c) || counted <= INT_MAX) &&
           (!is_pairwise || counted >= SMALLEST_PAIRWISE_BLOCK) && !collective_lacks_kernel(c) &&
           !collective_reduces_padded_pairs(c);
}

int by_node_learn(struct execution *e)
{
    e->order->knows_nodes = true;
    TRY(BLOCKING(hierarchy_make(e->c.comm, node_gpu_digest(e->context))));
    const struct hierarchy *hierarchy = hierarchy_find(e->c.comm);
    return hierarchy ? coll_adopt(communicator_find(hierarchy->node)) : 0;
}

static size_t round_bytes(const struct execution *e, size_t offset)
{
    size_t block_bytes = e->chunked.exchange.block_bytes;
    size_t most =
        smaller(MOST_ROUND_BYTES, MOST_SHARE_BYTES * hierarchy_find(e->c.comm)->map.rail_count);
    return collective_has_one_block(&e->c) ? smaller(block_bytes - offset, most) : block_bytes;
}

static void plan_round(const struct execution *e, size_t offset, bool folds, struct legs *legs)
{
    const struct collective *c = &e->c;
    legs_plan(legs, &hierarchy_find(c->comm)->map,
              (struct legs_call){c->pattern, c->comm->rank, c->root, round_bytes(e, offset),
                                 c->in_place, folds});
}

static bool take(struct by_node *by_node, enum leg_buffer buffer, struct context *context,
                 size_t bytes)
{
    struct heap_block *block = &by_node->taken[buffer];
    struct memory memory;
    heap_give(block);
    if (!heap_take(context, bytes, block) || memory_query(block->at, &memory) != 0)
        return false;
    export_expect_reuse(&memory);
    by_node->buffers[buffer] = block->at;
    return true;
}

static bool open_side(struct by_node *by_node, const struct execution *e, enum half half)
{
    const struct view *view = &e->chunked.views[half];
    bool is_overwritten = half == SENDING && e->c.pattern == PATTERN_ALLTOALL && e->c.in_place;
    if (view->bytes == 0)
        return true;
    if (view->mixed || view->memory.context != e->context)
        return false;
    by_node->buffers[buffer_of(half)] = view->contiguous;
    return (view->contiguous && !is_overwritten) ||
           take(by_node, buffer_of(half), e->context, view->bytes);
}

static bool node_has_vote(const struct hierarchy *hierarchy)
{
    struct order *order = order_find(communicator_find(hierarchy->node));
    return order && order_ballot(order);
}

/* The kernel loads only into an idle context. The scratch memory is enough for the other plan too.
 */
static bool prepare_to_fold(struct by_node *by_node, struct execution *e)
{
    struct legs legs;
    if (!kernel_is_decided(e->context))
        plan_note(&e->plan, progress_await(&e->user_work));
    plan_round(e, 0, true, &legs);
    return reduction_is_usable(e->context) &&
           take(by_node, BUFFER_SCRATCH, e->context, legs.scratch_bytes);
}

bool by_node_open(struct by_node *by_node, struct execution *e, bool folds)
{
    const struct hierarchy *hierarchy = hierarchy_find(e->c.comm);
    struct legs legs;
    if (!hierarchy || !node_has_vote(hierarchy) || !open_side(by_node, e, SENDING) ||
        !open_side(by_node, e, RECEIVING))
        return false;
    if (e->c.pattern == PATTERN_BCAST && by_node->buffers[BUFFER_SEND])
        by_node->buffers[BUFFER_RECV] = by_node->buffers[BUFFER_SEND];
    if (!collective_has_one_block(&e->c) &&
        block_types_get(e->c.comm, e->chunked.exchange.block_bytes, &by_node->types) != 0)
        return false;
    if ((by_node->folds = folds && prepare_to_fold(by_node, e)))
        return true;
    plan_round(e, 0, false, &legs);
    if (legs.list[legs.count - 1].kind == LEG_REMOTE_BLOCKS) {
        by_node->counts =
            (int *)call_scratch(&e->call, NULL,
                                EXCHANGE_INTS_PER_RANK * sizeof(int) * e->c.comm->size)
                .at;
        e->call.error = 0;
        return by_node->counts != NULL;
    }
    return !legs.scratch_bytes || take(by_node, BUFFER_SCRATCH, e->context, legs.scratch_bytes);
}

void by_node_close(struct by_node *by_node)
{
    for (enum leg_buffer buffer = 0; buffer < BUFFER_COUNT; buffer++)
        heap_give(&by_node->taken[buffer]);
    *by_node = (struct by_node){0};
}

/* An end that cannot be opened is stood in for. */
static struct exchange_side open_end(struct execution *e, struct leg_end end, const char *at,
                                     size_t block_bytes, struct view *view)
{
    int error =
        at ? view_open(view, "buffer", at, end.blocks * (MPI_Count)block_bytes, MPI_BYTE) : 0;
    plan_note(&e->plan, error);
    return (struct exchange_side){.blocks = end.blocks, .view = at && !error ? view : NULL};
}

static char *address_of(const struct by_node *by_node, struct leg_end end, size_t round_offset)
{
    char *buffer = by_node->buffers[end.buffer];
    return buffer ? buffer + end.offset + (end.buffer == BUFFER_SCRATCH ? 0 : round_offset) : NULL;
}

/* A leg between nodes. */
struct crossing {
    struct view views[HALVES];
    struct exchange exchange;
    int tier_counts[EXCHANGE_INTS_PER_RANK * REDUCE_MAX_OPERANDS];
};

static void open_crossing(struct crossing *crossing, const struct by_node *by_node,
                          struct execution *e, const struct leg *leg, size_t offset)
{
    const struct hierarchy *hierarchy = hierarchy_find(e->c.comm);
    const struct node_map *map = &hierarchy->map;
    struct exchange *x = &crossing->exchange;
    *crossing = (struct crossing){.exchange = e->chunked.exchange};
    x->pattern = leg->pattern;
    x->root = leg->root;
    x->block_bytes = leg->bytes;
    x->omitted_count = 0;
    x->hierarchy = NULL;
    if (leg->kind == LEG_REMOTE_BLOCKS) {
        int node = map->node_of[leg->pattern == PATTERN_ALLTOALL ? e->c.comm->rank : leg->root];
        x->counts = by_node->counts;
        x->omitted = rank_list(map->nodes, node);
        x->omitted_count = rank_list_length(map->nodes, node);
    } else if (leg->kind == LEG_TIER) {
        x->comm = hierarchy->tiers[leg->tier];
        x->size = map->tier_sizes[leg->tier];
        x->counts = crossing->tier_counts;
        x->omitted = &leg->index;
        x->omitted_count = 1;
    } else {
        x->comm = leg->kind == LEG_RAIL ? hierarchy->rail : hierarchy->wide_rail;
        x->size = leg->kind == LEG_RAIL ? map->node_count : leg->to.blocks;
    }
    x->send = open_end(e, leg->from, address_of(by_node, leg->from, offset), leg->bytes,
                       &crossing->views[SENDING]);
    x->recv = open_end(e, leg->to, address_of(by_node, leg->to, offset), leg->bytes,
                       &crossing->views[RECEIVING]);
    exchange_open(x);
}

static void run_crossing(struct crossing *crossing, struct execution *e)
{
    (void)BLOCKING(chunks_run(&crossing->exchange.chunks));
    exchange_report(&crossing->exchange);
    e->plan.error = error_first(e->plan.error, exchange_close(&crossing->exchange));
    for (enum half half = 0; half < HALVES; half++)
        view_close(&crossing->views[half]);
}

/* The remote blocks need no earlier leg, so their downloads overlap the local ones' moves. */
static void run_round(const struct by_node *by_node, struct execution *e, size_t offset)
{
    struct legs legs;
    struct crossing crossing;
    plan_round(e, offset, by_node->folds, &legs);
    const struct leg *last = &legs.list[legs.count - 1];
    if (last->kind == LEG_REMOTE_BLOCKS) {
        open_crossing(&crossing, by_node, e, last, offset);
        exchange_download_ahead(&crossing.exchange);
    }
    for (const struct leg *leg = legs.list; leg <= last; leg++) {
        if (leg->kind >= LEG_RAIL && leg->kind != LEG_REMOTE_BLOCKS)
            open_crossing(&crossing, by_node, e, leg, offset);
        if (leg->kind >= LEG_RAIL)
            run_crossing(&crossing, e);
        else
            node_leg_run(e, leg, by_node->types, address_of(by_node, leg->from, offset),
                         address_of(by_node, leg->to, offset));
    }
}

static void copy_packed(const struct by_node *by_node, struct execution *e, enum half half,
                        __typeof__(view_fetch) *copy)
{
    const struct view *view = &e->chunked.views[half];
    char *packed = by_node->taken[buffer_of(half)].at;
    if (packed)
        plan_note(&e->plan, copy(view, 0, view->bytes, (struct spot){packed, PLACE_DEVICE}));
}

void by_node_run(const struct by_node *by_node, struct execution *e)
{
    plan_note(&e->plan, progress_await(&e->user_work));
    enum sync_mode mode = user_work_choose(SYNC_NONE);
    copy_packed(by_node, e, SENDING, view_fetch);
    if (e->c.pattern == PATTERN_GATHER && e->c.keeps_own)
        copy_packed(by_node, e, RECEIVING, view_fetch);
    for (size_t offset = 0; offset < e->chunked.exchange.block_bytes;
         offset += round_bytes(e, offset))
        run_round(by_node, e, offset);
    user_work_choose(mode);

    int failed = e->plan.error != 0;
    execution_pool(e, &failed, 1, MPI_INT, MPI_MAX);
    if (failed)
        execution_note_peer_failure(e);
    if (!e->plan.error)
        copy_packed(by_node, e, RECEIVING, view_store);
}
