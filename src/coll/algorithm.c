#include "coll/algorithm.h"

#include "core/settings.h"
#include "datatype/reduce_args.h"
#include "topology/hierarchy.h"

/* Measured with four ranks on one H100. Only the ratios matter. */
#define CALL_SECONDS 25e-6    /* of either algorithm, for no data */
#define SWITCH_SECONDS 145e-6 /* before a GPU works for another process than the last */
#define STAGED_BYTES_PER_SECOND 3.5e9
#define STAGED_REDUCED_BYTES_PER_SECOND 0.9e9
#define CHUNKED_SHARE 0.7  /* of the time of staging whole, since the copies are hidden */
#define BY_NODE_SHARE 0.35 /* likewise, with two ranks on each node */
#define DEVICE_BYTES_PER_SECOND 400e9

/* For a reduction whose nodes are known. The first two are from the same machine, and the others
 * are estimates. */
#define CARRIED_BYTES_PER_SECOND                                                                   \
    7e9                              /* that one rank sends and receives, with the copies hidden   \
                                      */
#define SUMMED_BYTES_PER_SECOND 11e9 /* by one CPU */
#define FOLD_SECONDS 40e-6           /* a launch, and a pause in the chunks */
#define STEP_SECONDS 8e-6            /* a message to wait for, in each of a few chunks */
#define PEER_SECONDS 4e-6            /* the same for one of many that travel together */

/* Staging uses only copy engines, so it never meets a switch. A kernel does so whenever the program
 * has run kernels of its own, which cannot be known here. Below these sizes that risk, or else the
 * vote, outweighs the gain. */
#define SMALLEST_MAPPED_ON_SHARED_GPU ((size_t)16 << 10)
#define SMALLEST_MAPPED ((size_t)8 << 10)

/* From here on every call across nodes, host-only ones too, pays for an agreement. Below it, the
 * switches on a shared GPU cost more than is gained. */
#define SMALLEST_REDUCED_BY_NODE ((size_t)1 << 20)
#define SMALLEST_BY_NODE ((size_t)2 << 20)

static bool always(const struct coll_facts *facts)
{
    (void)facts;
    return true;
}

static double whole_cost(const struct coll_facts *facts)
{
    return CALL_SECONDS + (double)facts->bytes / (facts->reduces ? STAGED_REDUCED_BYTES_PER_SECOND
                                                                 : STAGED_BYTES_PER_SECOND);
}

static bool mapped_applies(const struct coll_facts *facts)
{
    return facts->on_node && facts->all_on_device && facts->mappable &&
           (facts->is_leg ||
            facts->bytes >= (facts->shares_gpu ? SMALLEST_MAPPED_ON_SHARED_GPU : SMALLEST_MAPPED));
}

static double mapped_cost(const struct coll_facts *facts)
{
    if (facts->is_leg)
        return 0;
    return CALL_SECONDS + facts->switches * SWITCH_SECONDS +
           (double)facts->bytes / DEVICE_BYTES_PER_SECOND;
}

bool algorithm_fills_chunks(size_t bytes)
{
    return bytes >= SMALLEST_MAPPED_ON_SHARED_GPU && bytes / 2 >= settings.chunk_size;
}

static bool is_large(const struct coll_facts *facts)
{
    return facts->bytes >= (facts->reduces ? SMALLEST_REDUCED_BY_NODE : SMALLEST_BY_NODE);
}

/* Chunks so small that a call which is not large has several ask for the algorithm of the largest
 * calls, to which only the bytes matter. */
static double overhead(const struct coll_facts *facts, double seconds)
{
    return is_large(facts) ? seconds : 0;
}

static double switches_among(const struct coll_facts *facts, int processes)
{
    return overhead(facts, processes > 1 ? processes * SWITCH_SECONDS : 0);
}

/* What each of several ranks takes in to reduce its part of `bytes`, and again to get the rest. */
static double others_part(double bytes, int ranks)
{
    return bytes * (ranks - 1) / ranks;
}

static double summed_by_cpu(double bytes)
{
    return 2 * bytes / CARRIED_BYTES_PER_SECOND + bytes / SUMMED_BYTES_PER_SECOND;
}

static double crossing_bytes(const struct coll_facts *facts)
{
    const struct node_map *map = &facts->hierarchy->map;
    return others_part((double)facts->bytes / map->rail_count, map->node_count);
}

/* The host's reduction on each rail, which halves the share and then doubles it. */
static double rail_cost(const struct coll_facts *facts)
{
    int steps = 0;
    while (1 << steps < facts->hierarchy->map.node_count)
        steps++;
    return summed_by_cpu(crossing_bytes(facts)) + overhead(facts, 2 * steps * STEP_SECONDS);
}

/* One process of each node works on a GPU, before the rails and after them. */
static double node_legs_cost(const struct coll_facts *facts)
{
    return 2 * ((double)facts->bytes / DEVICE_BYTES_PER_SECOND +
                switches_among(facts, facts->hierarchy->nodes_on_gpu));
}

static bool chunked_applies(const struct coll_facts *facts)
{
    return facts->divisible &&
           (algorithm_fills_chunks(facts->bytes) || (facts->by_rail && is_large(facts)));
}

static double chunked_cost(const struct coll_facts *facts)
{
    const struct node_map *map = facts->hierarchy ? &facts->hierarchy->map : NULL;
    if (!map || !facts->reduces || (node_map_shares_nodes(map) && !facts->by_rail))
        return CALL_SECONDS + (whole_cost(facts) - CALL_SECONDS) * CHUNKED_SHARE;
    int ranks = (map->size + map->node_count - 1) / map->node_count;
    return CALL_SECONDS + summed_by_cpu(others_part((double)facts->bytes, ranks)) +
           overhead(facts, 2 * (ranks - 1) * STEP_SECONDS) + rail_cost(facts);
}

static bool may_share_nodes(const struct coll_facts *facts)
{
    return !facts->hierarchy || node_map_shares_nodes(&facts->hierarchy->map);
}

static bool by_node_applies(const struct coll_facts *facts)
{
    return facts->divisible && facts->has_legs && may_share_nodes(facts) &&
           (is_large(facts) || algorithm_fills_chunks(facts->bytes));
}

static double by_node_cost(const struct coll_facts *facts)
{
    if (facts->hierarchy && facts->reduces)
        return CALL_SECONDS + node_legs_cost(facts) + rail_cost(facts);
    return CALL_SECONDS + (whole_cost(facts) - CALL_SECONDS) * BY_NODE_SHARE;
}

/* One launch must take a tier's pieces. */
static bool folded_applies(const struct coll_facts *facts)
{
    return facts->divisible && facts->has_legs && facts->can_fold && facts->reduces &&
           facts->hierarchy && facts->hierarchy->map.tier_sizes[0] > 1 &&
           facts->hierarchy->map.tier_sizes[0] <= REDUCE_MAX_OPERANDS &&
           (is_large(facts) || by_node_applies(facts));
}

static double folded_cost(const struct coll_facts *facts)
{
    const struct node_map *map = &facts->hierarchy->map;
    double seconds =
        CALL_SECONDS + node_legs_cost(facts) + 2 * crossing_bytes(facts) / CARRIED_BYTES_PER_SECOND;
    for (int tier = 0; tier < map->tier_count; tier++)
        seconds += overhead(facts, FOLD_SECONDS + 2 * (map->tier_sizes[tier] - 1) * PEER_SECONDS) +
                   switches_among(facts, facts->hierarchy->ranks_on_gpu);
    return seconds;
}

static const struct {
    bool (*applies)(const struct coll_facts *facts);
    double (*cost)(const struct coll_facts *facts);
} table[ALGORITHM_COUNT] = {
    [ALGORITHM_WHOLE] = {always, whole_cost},
    [ALGORITHM_MAPPED] = {mapped_applies, mapped_cost},
    [ALGORITHM_CHUNKED] = {chunked_applies, chunked_cost},
    [ALGORITHM_BY_NODE] = {by_node_applies, by_node_cost},
    [ALGORITHM_FOLDED] = {folded_applies, folded_cost},
};

bool algorithm_finds_small(size_t bytes)
{
    return bytes < SMALLEST_REDUCED_BY_NODE && !algorithm_fills_chunks(bytes);
}

bool algorithm_applies(enum algorithm algorithm, const struct coll_facts *facts)
{
    return table[algorithm].applies(facts);
}

double algorithm_cost(enum algorithm algorithm, const struct coll_facts *facts)
{
    return table[algorithm].cost(facts);
}

enum algorithm algorithm_choose(const struct coll_facts *facts)
{
    enum algorithm best = ALGORITHM_WHOLE;
    for (enum algorithm each = best + 1; each < ALGORITHM_COUNT; each++)
        if (table[each].applies(facts) && table[each].cost(facts) < table[best].cost(facts))
            best = each;
    return best;
}
