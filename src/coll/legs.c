#include "coll/legs.h"

#include "core/sizes.h"

/* Shares keep the alignment of their buffer, and hold whole elements. */
#define SHARE_GRAIN 256

/* Likewise the pieces of a share, for the kernel's widest loads. */
#define PIECE_GRAIN 16

struct planner {
    struct legs *legs;
    const struct node_map *map;
    struct legs_call call;
    bool is_with_root;
    struct leg shares;            /* the sizes for the legs that have shares */
    size_t own_offset, own_bytes; /* this rank's share */
};

size_t leg_share_bytes(const struct leg *leg, int place)
{
    return smaller(leg->share, leg->bytes - smaller(leg->share * place, leg->bytes));
}

size_t leg_share_offset(const struct leg *leg, int place)
{
    return leg_share_bytes(leg, place) ? leg->share * place : 0;
}

static struct leg_end at(enum leg_buffer buffer, size_t offset)
{
    return (struct leg_end){buffer, offset, 1};
}

static struct leg_end at_if(bool condition, struct leg_end end)
{
    return condition ? end : (struct leg_end){0};
}

static struct leg_end blocks_at(enum leg_buffer buffer, size_t offset, int blocks)
{
    return (struct leg_end){buffer, offset, blocks};
}

/* Never empty, since a rank with no share must still name device memory. */
static size_t take_scratch(const struct planner *p, size_t bytes)
{
    size_t offset = p->legs->scratch_bytes;
    p->legs->scratch_bytes += (bytes / SHARE_GRAIN + (bytes % SHARE_GRAIN || !bytes)) * SHARE_GRAIN;
    return offset;
}

static void add(const struct planner *p, struct leg leg)
{
    p->legs->list[p->legs->count++] = leg;
}

static void cut_shares(struct planner *p, size_t bytes, size_t share)
{
    int place = p->map->place_of[p->call.rank];
    p->shares =
        (struct leg){.root = p->map->place_of[p->call.root], .bytes = bytes, .share = share};
    p->own_offset = leg_share_offset(&p->shares, place);
    p->own_bytes = leg_share_bytes(&p->shares, place);
}

static size_t cut(size_t bytes, int parts, size_t grain)
{
    return (bytes + parts * grain - 1) / (parts * grain) * grain;
}

size_t legs_even_share(const struct node_map *map, size_t bytes)
{
    return cut(bytes, map->rail_count, SHARE_GRAIN);
}

static void cut_evenly(struct planner *p, size_t bytes)
{
    cut_shares(p, bytes, legs_even_share(p->map, bytes));
}

static void on_node(const struct planner *p, enum leg_kind kind, struct leg_end from,
                    struct leg_end to)
{
    add(p, (struct leg){kind, p->call.pattern, p->shares.root, p->shares.bytes, p->shares.share,
                        .from = from, .to = to});
}

static void on_rail(const struct planner *p, enum pattern pattern, struct leg_end from,
                    struct leg_end to)
{
    if (p->own_bytes)
        add(p, (struct leg){LEG_RAIL, pattern, p->map->node_of[p->call.root], p->own_bytes,
                            .from = from, .to = to});
}

/* The blocks that a carrier deals out in a tier, and the one of them that stays with it. */
struct pieces {
    struct leg_end all, own;
    size_t bytes;
    int index, root;
};

/* `share` has a piece of `bytes` for each node. Each tier deals out what the last one has left. */
static struct pieces pieces_in(const struct planner *p, int tier, size_t share, size_t bytes)
{
    const struct node_map *map = p->map;
    struct pieces pieces = {.own = at(BUFFER_SCRATCH, share), .bytes = bytes * map->node_count};
    for (int each = 0; each <= tier; each++) {
        pieces.all = blocks_at(BUFFER_SCRATCH, pieces.own.offset, map->tier_sizes[each]);
        pieces.bytes /= map->tier_sizes[each];
        pieces.index = node_map_index_in(map, each, map->node_of[p->call.rank]);
        pieces.root = node_map_index_in(map, each, map->node_of[p->call.root]);
        pieces.own.offset += pieces.index * pieces.bytes;
    }
    return pieces;
}

static void in_tier(const struct planner *p, enum leg_kind kind, enum pattern pattern, int tier,
                    const struct pieces *pieces, struct leg_end from, struct leg_end to)
{
    add(p,
        (struct leg){kind, pattern, pieces->root, pieces->bytes, 0, from, to, tier, pieces->index});
}

/* Leaves each node with the rail's reduction of its own piece, and returns where that is. */
static struct leg_end fold_pieces(const struct planner *p, size_t share, size_t bytes)
{
    size_t arrivals = take_scratch(p, bytes * p->map->node_count);
    struct pieces pieces = {0};
    for (int tier = 0; tier < p->map->tier_count; tier++) {
        pieces = pieces_in(p, tier, share, bytes);
        struct leg_end arrived = blocks_at(BUFFER_SCRATCH, arrivals, pieces.all.blocks);
        in_tier(p, LEG_TIER, PATTERN_ALLTOALL, tier, &pieces, pieces.all, arrived);
        in_tier(p, LEG_FOLD, p->call.pattern, tier, &pieces, arrived, pieces.own);
    }
    return pieces.own;
}

/* Brings the pieces together again, on every node or on the root's. */
static void gather_pieces(const struct planner *p, enum pattern pattern, size_t share, size_t bytes)
{
    for (int tier = p->map->tier_count - 1; tier >= 0; tier--) {
        struct pieces pieces = pieces_in(p, tier, share, bytes);
        bool to_all = pattern == PATTERN_ALLGATHER, is_root = pieces.index == pieces.root;
        in_tier(p, LEG_TIER, pattern, tier, &pieces, at_if(to_all || !is_root, pieces.own),
                at_if(to_all || is_root, pieces.all));
        if (!to_all && !is_root)
            return;
    }
}

/* The share is padded to equal pieces. What becomes of the padding is never used. */
static struct leg_end fold_share(const struct planner *p, enum pattern gathering)
{
    size_t bytes = cut(p->own_bytes, p->map->node_count, PIECE_GRAIN);
    size_t share = take_scratch(p, bytes * p->map->node_count);
    on_node(p, LEG_REDUCE_SHARES, at(BUFFER_SEND, 0), at(BUFFER_SCRATCH, share));
    if (bytes) {
        fold_pieces(p, share, bytes);
        gather_pieces(p, gathering, share, bytes);
    }
    return at(BUFFER_SCRATCH, share);
}

static void allreduce_into(const struct planner *p, enum leg_buffer result)
{
    struct leg_end all = at(result, 0), own = at(result, p->own_offset);
    if (p->call.folds) {
        on_node(p, LEG_SPREAD_SHARES, fold_share(p, PATTERN_ALLGATHER), all);
        return;
    }
    struct leg_end partial = result == BUFFER_RECV && p->call.in_place
                                 ? at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes))
                                 : own;
    on_node(p, LEG_REDUCE_SHARES, at(BUFFER_SEND, 0), partial);
    on_rail(p, PATTERN_ALLREDUCE, partial, own);
    on_node(p, LEG_SPREAD_SHARES, all, all);
}

static void plan_allreduce(struct planner *p)
{
    allreduce_into(p, BUFFER_RECV);
}

static void plan_reduce(struct planner *p)
{
    struct leg_end partial = p->call.folds ? fold_share(p, PATTERN_GATHER)
                                           : at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes));
    if (!p->call.folds) {
        on_node(p, LEG_REDUCE_SHARES, at(BUFFER_SEND, 0), partial);
        on_rail(p, PATTERN_REDUCE, partial, at_if(p->is_with_root, partial));
    }
    if (p->is_with_root)
        on_node(p, LEG_GATHER_SHARES, partial,
                at_if(p->call.rank == p->call.root, at(BUFFER_RECV, 0)));
}

static void plan_bcast(struct planner *p)
{
    struct leg_end all = at(BUFFER_RECV, 0), share = at(BUFFER_RECV, p->own_offset);
    if (p->is_with_root)
        on_node(p, LEG_BROADCAST, all, all);
    on_rail(p, PATTERN_BCAST, at_if(p->is_with_root, share), at_if(!p->is_with_root, share));
    if (!p->is_with_root)
        on_node(p, LEG_SPREAD_SHARES, all, all);
}

static void plan_allgather(struct planner *p)
{
    const struct node_map *map = p->map;
    size_t block = p->call.block_bytes;
    bool carries = node_map_is_carrier(map, p->call.rank);
    int riders = rank_list_length(map->rails, node_map_rail_of(map, p->call.rank));
    size_t gathered = take_scratch(p, carries ? riders * block : 0);
    add(p,
        (struct leg){LEG_WIDE_RAIL, PATTERN_ALLGATHER, .bytes = block, .from = at(BUFFER_SEND, 0),
                     .to = blocks_at(carries ? BUFFER_SCRATCH : BUFFER_NONE, gathered, riders)});
    on_node(p, LEG_SPREAD_RAILS, at(BUFFER_SCRATCH, gathered), at(BUFFER_RECV, 0));
}

static void copy_out(const struct planner *p, struct leg_end from)
{
    add(p, (struct leg){LEG_COPY, .bytes = p->call.block_bytes, .from = from,
                        .to = at(BUFFER_RECV, 0)});
}

/* A passenger has no rail of its own to get its block by, so then every node gets all of them. */
static void plan_reduce_scatter(struct planner *p)
{
    const struct node_map *map = p->map;
    size_t block = p->call.block_bytes, total = map->size * block;
    struct leg_end all = at(BUFFER_SCRATCH, take_scratch(p, total));
    if (node_map_has_passengers(map)) {
        cut_evenly(p, total);
        allreduce_into(p, BUFFER_SCRATCH);
        copy_out(p, at(BUFFER_SCRATCH, p->call.rank * block));
        return;
    }
    on_node(p, LEG_SORT_BY_RAIL, at(BUFFER_SEND, 0), all);
    cut_shares(p, total, map->node_count * block);
    struct leg_end partial =
        blocks_at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes), map->node_count);
    on_node(p, LEG_REDUCE_SHARES, all, partial);
    if (p->call.folds)
        copy_out(p, fold_pieces(p, partial.offset, block));
    else
        add(p, (struct leg){LEG_RAIL, PATTERN_REDUCE_SCATTER, .bytes = block, .from = partial,
                            .to = at(BUFFER_RECV, 0)});
}

/* Each block has one source and one destination, so the ranks send their own. */
static void plan_pairs(struct planner *p)
{
    enum pattern pattern = p->call.pattern;
    bool is_root = p->call.rank == p->call.root;
    struct leg_end from = blocks_at(BUFFER_SEND, 0, p->map->size);
    struct leg_end to = blocks_at(BUFFER_RECV, 0, p->map->size);
    if (pattern == PATTERN_ALLTOALL || p->is_with_root)
        on_node(p, LEG_LOCAL_BLOCKS, from, to);
    if (pattern == PATTERN_GATHER) {
        from = at_if(!p->is_with_root, at(BUFFER_SEND, 0));
        to = at_if(is_root, to);
    } else if (pattern == PATTERN_SCATTER) {
        from = at_if(is_root, from);
        to = at_if(!p->is_with_root, at(BUFFER_RECV, 0));
    }
    add(p, (struct leg){LEG_REMOTE_BLOCKS, pattern, p->call.root, p->call.block_bytes, .from = from,
                        .to = to});
}

void legs_plan(struct legs *legs, const struct node_map *map, struct legs_call call)
{
    static void (*const planners[])(struct planner *) = {
        [PATTERN_BCAST] = plan_bcast,         [PATTERN_GATHER] = plan_pairs,
        [PATTERN_SCATTER] = plan_pairs,       [PATTERN_ALLGATHER] = plan_allgather,
        [PATTERN_ALLTOALL] = plan_pairs,      [PATTERN_REDUCE] = plan_reduce,
        [PATTERN_ALLREDUCE] = plan_allreduce, [PATTERN_REDUCE_SCATTER] = plan_reduce_scatter,
    };
    struct planner planner = {legs, map, call,
                              .is_with_root = map->node_of[call.rank] == map->node_of[call.root]};
    legs->count = 0;
    legs->scratch_bytes = 0;
    cut_evenly(&planner, call.block_bytes);
    planners[call.pattern](&planner);
}
