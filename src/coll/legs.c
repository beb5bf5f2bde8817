#include "coll/legs.h"

#include "core/sizes.h"

/* Shares keep the alignment of their buffer, and hold whole elements. */
#define SHARE_GRAIN 256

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

static void cut_evenly(struct planner *p, size_t bytes)
{
    size_t row = (size_t)SHARE_GRAIN * p->map->rail_count;
    cut_shares(p, bytes, (bytes + row - 1) / row * SHARE_GRAIN);
}

static void on_node(const struct planner *p, enum leg_kind kind, struct leg_end from,
                    struct leg_end to)
{
    add(p, (struct leg){kind, p->call.pattern, p->shares.root, p->shares.bytes, p->shares.share,
                        from, to});
}

static void on_rail(const struct planner *p, enum pattern pattern, struct leg_end from,
                    struct leg_end to)
{
    if (p->own_bytes)
        add(p, (struct leg){LEG_RAIL, pattern, p->map->node_of[p->call.root], p->own_bytes, 0, from,
                            to});
}

static void allreduce_into(const struct planner *p, struct leg_end partial, enum leg_buffer result)
{
    on_node(p, LEG_REDUCE_SHARES, at(BUFFER_SEND, 0), partial);
    on_rail(p, PATTERN_ALLREDUCE, partial, at(result, p->own_offset));
    on_node(p, LEG_SPREAD_SHARES, at(result, 0), at(result, 0));
}

static void plan_allreduce(struct planner *p)
{
    allreduce_into(p,
                   p->call.in_place ? at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes))
                                    : at(BUFFER_RECV, p->own_offset),
                   BUFFER_RECV);
}

static void plan_reduce(struct planner *p)
{
    struct leg_end partial = at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes));
    on_node(p, LEG_REDUCE_SHARES, at(BUFFER_SEND, 0), partial);
    on_rail(p, PATTERN_REDUCE, partial, at_if(p->is_with_root, partial));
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
    add(p, (struct leg){LEG_WIDE_RAIL, PATTERN_ALLGATHER, 0, block, 0, at(BUFFER_SEND, 0),
                        blocks_at(carries ? BUFFER_SCRATCH : BUFFER_NONE, gathered, riders)});
    on_node(p, LEG_SPREAD_RAILS, at(BUFFER_SCRATCH, gathered), at(BUFFER_RECV, 0));
}

/* A passenger has no rail of its own to get its block by, so then every node gets all of them. */
static void plan_reduce_scatter(struct planner *p)
{
    const struct node_map *map = p->map;
    size_t block = p->call.block_bytes, total = map->size * block;
    struct leg_end all = at(BUFFER_SCRATCH, take_scratch(p, total));
    if (node_map_has_passengers(map)) {
        cut_evenly(p, total);
        allreduce_into(p, at(BUFFER_SCRATCH, p->own_offset), BUFFER_SCRATCH);
        add(p,
            (struct leg){LEG_COPY, .bytes = block, .from = at(BUFFER_SCRATCH, p->call.rank * block),
                         .to = at(BUFFER_RECV, 0)});
        return;
    }
    on_node(p, LEG_SORT_BY_RAIL, at(BUFFER_SEND, 0), all);
    cut_shares(p, total, map->node_count * block);
    struct leg_end partial =
        blocks_at(BUFFER_SCRATCH, take_scratch(p, p->own_bytes), map->node_count);
    on_node(p, LEG_REDUCE_SHARES, all, partial);
    add(p,
        (struct leg){LEG_RAIL, PATTERN_REDUCE_SCATTER, 0, block, 0, partial, at(BUFFER_RECV, 0)});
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
    add(p,
        (struct leg){LEG_REMOTE_BLOCKS, pattern, p->call.root, p->call.block_bytes, 0, from, to});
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
