/* The legs of every rank of a job of 8,000, planned in one process. It checks that they fit
 * together, and prints the table of docs/clusters.md.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>

#include "coll/algorithm.h"
#include "coll/legs.h"
#include "coll/slices.h"
#include "topology/hierarchy.h"

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define MIB ((size_t)1 << 20)
#define CHUNK_SIZE (4 * MIB)

struct settings settings = {.chunk_size = CHUNK_SIZE};

/* What the model assumes. */
#define NETWORK_BYTES_PER_SECOND 10e9 /* for each rank, through the host MPI */
#define MESSAGE_SECONDS 2e-6          /* and half that for one of many that travel together */
#define SUMMED_BYTES_PER_SECOND 10e9  /* by one CPU */
#define NODE_BYTES_PER_SECOND 200e9   /* for each GPU */

enum {
    RANKS = 8000,
    PLACES = 8,
    NODES = RANKS / PLACES,
    ROWS = 40,
    COLUMNS = NODES / ROWS,
    ROOT = 4321
};

static const struct row {
    const char *name;
    enum pattern pattern;
    bool folds;
    size_t block_bytes;
} rows[] = {
    {"Allreduce, 64 MiB", PATTERN_ALLREDUCE, true, 64 * MIB},
    {"The same, if the CPUs sum", PATTERN_ALLREDUCE, false, 64 * MIB},
    {"Bcast, 64 MiB", PATTERN_BCAST, false, 64 * MIB},
    {"Reduce, 64 MiB", PATTERN_REDUCE, true, 64 * MIB},
    {"Allgather, 32 KiB a rank", PATTERN_ALLGATHER, false, 32 << 10},
    {"Reduce_scatter_block, 32 KiB a rank", PATTERN_REDUCE_SCATTER, true, 32 << 10},
    {"Alltoall, 64 KiB a pair", PATTERN_ALLTOALL, false, 64 << 10},
    {"Gather, 64 KiB a rank", PATTERN_GATHER, false, 64 << 10},
    {"Scatter, 64 KiB a rank", PATTERN_SCATTER, false, 64 << 10},
};
static const struct row *const rows_end = rows + sizeof rows / sizeof *rows;

/* Each gives the first rank of a rank's node. */
static int in_order(int rank)
{
    return rank / PLACES * PLACES;
}

static int in_turn(int rank)
{
    return rank % NODES;
}

/* The first two nodes have 5 and 11 ranks. */
static int uneven(int rank)
{
    return rank >= 2 * PLACES ? in_order(rank) : rank < 5 ? 0 : 5;
}

static struct node_map map_of(int (*first_of)(int))
{
    struct node_map map;
    CHECK(node_map_take(&map, RANKS));
    for (int rank = 0; rank < RANKS; rank++)
        map.node_of[rank] = first_of(rank);
    node_map_complete(&map);
    return map;
}

static struct legs legs_of(const struct node_map *map, const struct row *row, int rank)
{
    struct legs legs;
    legs_plan(&legs, map,
              (struct legs_call){row->pattern, rank, ROOT, row->block_bytes, false, row->folds});
    CHECK(legs.count <= MOST_LEGS);
    return legs;
}

/* Zeroed if the rank has none. */
static struct leg network_leg(const struct node_map *map, const struct row *row, int rank)
{
    struct legs legs = legs_of(map, row, rank);
    for (int index = 0; index < legs.count; index++)
        if (legs.list[index].kind >= LEG_RAIL)
            return legs.list[index];
    return (struct leg){0};
}

static void check_lists(const struct node_map *map, int rails)
{
    CHECK(map->node_count == NODES && map->rail_count == rails);
    CHECK(map->rails.starts[rails] == RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        CHECK(rank_list(map->nodes, map->node_of[rank])[map->place_of[rank]] == rank);
    for (int rail = 0; rail < rails; rail++) {
        const int *ranks = rank_list(map->rails, rail);
        for (int index = 0; index < rank_list_length(map->rails, rail); index++)
            CHECK(map->place_of[ranks[index]] % rails == rail &&
                  (!index || map->node_of[ranks[index]] > map->node_of[ranks[index - 1]] ||
                   (map->node_of[ranks[index]] == map->node_of[ranks[index - 1]] &&
                    ranks[index] > ranks[index - 1])));
    }
}

/* Like ranks make the same host calls, and a node's ranks have the same legs among themselves. */
static void check_match(const struct node_map *map, const struct row *row, int rank)
{
    struct leg own = network_leg(map, row, rank);
    bool rides = own.kind == LEG_WIDE_RAIL || own.kind == LEG_REMOTE_BLOCKS ||
                 node_map_is_carrier(map, rank);
    int like =
        own.kind == LEG_REMOTE_BLOCKS ? 0 : rank_list(map->rails, node_map_rail_of(map, rank))[0];
    struct leg other = rides ? network_leg(map, row, like) : (struct leg){0};
    CHECK(own.kind == other.kind && own.pattern == other.pattern && own.bytes == other.bytes &&
          own.root == other.root);

    struct legs legs = legs_of(map, row, rank);
    struct legs first = legs_of(map, row, rank_list(map->nodes, map->node_of[rank])[0]);
    const struct leg *next = legs.list;
    for (const struct leg *leg = first.list; leg < first.list + first.count; leg++) {
        while (next < legs.list + legs.count && next->kind >= LEG_FOLD)
            next++;
        if (leg->kind >= LEG_FOLD)
            continue;
        CHECK(next < legs.list + legs.count && next->kind == leg->kind &&
              next->bytes == leg->bytes && next->share == leg->share);
        next++;
    }
}

static bool has_like_leg(const struct legs *legs, const struct leg *like, int index)
{
    for (const struct leg *leg = legs->list; leg < legs->list + legs->count; leg++)
        if (leg->kind == like->kind && leg->tier == like->tier && leg->pattern == like->pattern)
            return leg->bytes == like->bytes && leg->root == like->root && leg->index == index;
    return false;
}

/* The next rank in each tier makes the same host calls, and all the pieces lie in the scratch. */
static void check_tiers(const struct node_map *map, const struct row *row, int rank)
{
    struct legs legs = legs_of(map, row, rank);
    for (const struct leg *leg = legs.list; leg < legs.list + legs.count; leg++) {
        if (leg->kind != LEG_TIER && leg->kind != LEG_FOLD)
            continue;
        int next = (leg->index + 1) % (leg->tier ? COLUMNS : ROWS), node = map->node_of[rank];
        node += (next - leg->index) * (leg->tier ? 1 : COLUMNS);
        struct legs others = legs_of(map, row, rank_list(map->nodes, node)[map->place_of[rank]]);
        CHECK(has_like_leg(&others, leg, next));
        CHECK(leg->from.offset + leg->from.blocks * leg->bytes <= legs.scratch_bytes);
        CHECK(leg->to.offset + leg->to.blocks * leg->bytes <= legs.scratch_bytes);
    }
}

/* Every byte of the buffer crosses the network on one of a node's ranks, and they share evenly. */
static void check_shares(const struct node_map *map, const struct row *row, int node)
{
    size_t covered = 0;
    for (int place = 0; place < rank_list_length(map->nodes, node); place++) {
        struct leg leg = network_leg(map, row, rank_list(map->nodes, node)[place]);
        struct leg_end end = leg.to.buffer == BUFFER_RECV ? leg.to : leg.from;
        CHECK(!leg.bytes || end.buffer == BUFFER_SCRATCH || end.offset == covered);
        CHECK(leg.bytes <= row->block_bytes / map->rail_count + 256);
        covered += leg.bytes;
    }
    CHECK(covered == row->block_bytes);
}

static void check(int (*first_of)(int), int rails)
{
    struct node_map map = map_of(first_of);
    check_lists(&map, rails);
    for (const struct row *row = rows; row < rows_end; row++) {
        for (int rank = 0; rank < RANKS; rank++) {
            check_match(&map, row, rank);
            check_tiers(&map, row, rank);
        }
        for (int node = 0; row->block_bytes == 64 * MIB && !row->folds && node < NODES; node++)
            check_shares(&map, row, node);
    }
    node_map_give(&map);
}

static enum algorithm choice(struct node_map map, size_t bytes, int ranks_on_gpu, int nodes_on_gpu)
{
    struct hierarchy hierarchy = {
        .map = map, .ranks_on_gpu = ranks_on_gpu, .nodes_on_gpu = nodes_on_gpu};
    return algorithm_choose(&(struct coll_facts){.bytes = bytes,
                                                 .reduces = true,
                                                 .divisible = true,
                                                 .has_legs = true,
                                                 .can_fold = true,
                                                 .by_rail = true,
                                                 .hierarchy = &hierarchy});
}

/* The GPUs reduce between nodes unless their messages or switches cost more than the CPUs' sums. */
static void check_choices(const struct node_map *map)
{
    CHECK(choice(*map, 128 * MIB, 1, 1) == ALGORITHM_FOLDED);
    CHECK(choice(*map, 64 * MIB, 1, 1) == ALGORITHM_FOLDED);
    CHECK(choice(*map, 64 * MIB, PLACES, 1) == ALGORITHM_BY_NODE);
    CHECK(choice(*map, MIB, 1, 1) == ALGORITHM_BY_NODE);
    CHECK(choice(*map, MIB, 2 * PLACES, 2) == ALGORITHM_CHUNKED);
}

struct cost {
    double down, up, seconds;
    size_t chunks;
    int gpu_legs;
};

static bool is_wide(enum pattern pattern)
{
    return pattern != PATTERN_BCAST && pattern != PATTERN_REDUCE && pattern != PATTERN_ALLREDUCE;
}

static void add_crossing(struct cost *cost, const struct leg *leg)
{
    int ranks = leg->kind == LEG_REMOTE_BLOCKS ? RANKS : NODES;
    int omitted = leg->kind == LEG_REMOTE_BLOCKS ? PLACES : leg->kind == LEG_TIER;
    if (leg->kind == LEG_TIER)
        ranks = leg->tier ? COLUMNS : ROWS;
    size_t width = slices_width(leg->bytes, is_wide(leg->pattern) ? ranks : 1, CHUNK_SIZE);
    CHECK(width >= smaller(16 << 10, leg->bytes / 1024 * 1024));
    size_t chunks = (leg->bytes + width - 1) / width;
    double down = (double)leg->bytes * (leg->from.blocks - (leg->from.blocks == ranks) * omitted);
    double up = (double)leg->bytes * (leg->to.blocks - (leg->to.blocks == ranks) * omitted);
    double messages = omitted ? (ranks - omitted) / 2.0 : 2 * ceil(log2(ranks));
    /* A reduction takes in its bytes twice: to sum them, and as the result. */
    double taken = leg->pattern >= PATTERN_REDUCE ? 2 * up : fmax(down, up);
    cost->down += down;
    cost->up += up;
    cost->chunks += chunks;
    cost->seconds += taken / NETWORK_BYTES_PER_SECOND +
                     (double)chunks * messages * MESSAGE_SECONDS +
                     (leg->pattern >= PATTERN_REDUCE ? down / SUMMED_BYTES_PER_SECOND : 0);
}

static double bytes_on_gpu(const struct leg *leg)
{
    if (leg->kind == LEG_SPREAD_RAILS || leg->kind == LEG_SORT_BY_RAIL)
        return (double)leg->bytes * RANKS;
    return (double)leg->bytes * (leg->kind == LEG_LOCAL_BLOCKS ? PLACES
                                 : leg->kind == LEG_FOLD       ? leg->from.blocks
                                                               : 1);
}

/* For the root, which has the most to do. */
static void print_row(const struct node_map *map, const struct row *row)
{
    struct legs legs = legs_of(map, row, ROOT);
    struct cost cost = {0};
    for (const struct leg *leg = legs.list; leg < legs.list + legs.count; leg++) {
        if (leg->kind >= LEG_RAIL) {
            add_crossing(&cost, leg);
        } else {
            cost.gpu_legs++;
            cost.seconds += bytes_on_gpu(leg) / NODE_BYTES_PER_SECOND;
        }
    }
    printf("| %s | %.4g | %.4g | %zu | %d | %.3g | %.3g |\n", row->name, cost.down / MIB,
           cost.up / MIB, cost.chunks, cost.gpu_legs, (double)legs.scratch_bytes / MIB,
           cost.seconds * 1e3);
}

int main(void)
{
    check(in_order, PLACES);
    check(in_turn, PLACES);
    check(uneven, 5);
    struct node_map map = map_of(in_order);
    check_choices(&map);
    for (const struct row *row = rows; row < rows_end; row++)
        print_row(&map, row);
    node_map_give(&map);
    return 0;
}
