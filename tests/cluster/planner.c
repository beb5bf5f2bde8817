/* The legs of every rank of a job of 8,000, planned in one process. It checks that they fit
 * together, and prints the table of docs/clusters.md.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>

#include "coll/legs.h"
#include "coll/slices.h"

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define MIB ((size_t)1 << 20)
#define CHUNK_SIZE (4 * MIB)

/* What the model assumes. */
#define NETWORK_BYTES_PER_SECOND 10e9 /* for each rank, through the host MPI */
#define MESSAGE_SECONDS 2e-6
#define NODE_BYTES_PER_SECOND 200e9 /* for each GPU */

enum {
    RANKS = 8000,
    PLACES = 8,
    NODES = RANKS / PLACES,
    ROOT = 4321
};

static const struct row {
    const char *name;
    enum pattern pattern;
    size_t block_bytes;
} rows[] = {
    {"Allreduce, 64 MiB", PATTERN_ALLREDUCE, 64 * MIB},
    {"Bcast, 64 MiB", PATTERN_BCAST, 64 * MIB},
    {"Reduce, 64 MiB", PATTERN_REDUCE, 64 * MIB},
    {"Allgather, 32 KiB a rank", PATTERN_ALLGATHER, 32 << 10},
    {"Reduce_scatter_block, 32 KiB a rank", PATTERN_REDUCE_SCATTER, 32 << 10},
    {"Alltoall, 64 KiB a pair", PATTERN_ALLTOALL, 64 << 10},
    {"Gather, 64 KiB a rank", PATTERN_GATHER, 64 << 10},
    {"Scatter, 64 KiB a rank", PATTERN_SCATTER, 64 << 10},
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
    legs_plan(&legs, map, (struct legs_call){row->pattern, rank, ROOT, row->block_bytes, false});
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
    bool rides = own.kind > LEG_RAIL || node_map_is_carrier(map, rank);
    int like =
        own.kind == LEG_REMOTE_BLOCKS ? 0 : rank_list(map->rails, node_map_rail_of(map, rank))[0];
    struct leg other = rides ? network_leg(map, row, like) : (struct leg){0};
    CHECK(own.kind == other.kind && own.pattern == other.pattern && own.bytes == other.bytes &&
          own.root == other.root);

    struct legs legs = legs_of(map, row, rank);
    struct legs first = legs_of(map, row, rank_list(map->nodes, map->node_of[rank])[0]);
    const struct leg *next = legs.list;
    for (const struct leg *leg = first.list; leg < first.list + first.count; leg++) {
        while (next < legs.list + legs.count && next->kind >= LEG_RAIL)
            next++;
        if (leg->kind >= LEG_RAIL)
            continue;
        CHECK(next < legs.list + legs.count && next->kind == leg->kind &&
              next->bytes == leg->bytes && next->share == leg->share);
        next++;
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
        for (int rank = 0; rank < RANKS; rank++)
            check_match(&map, row, rank);
        for (int node = 0; row->block_bytes == 64 * MIB && node < NODES; node++)
            check_shares(&map, row, node);
    }
    node_map_give(&map);
}

struct cost {
    double down, up, seconds;
    size_t chunks;
};

static bool is_wide(enum pattern pattern)
{
    return pattern != PATTERN_BCAST && pattern != PATTERN_REDUCE && pattern != PATTERN_ALLREDUCE;
}

static struct cost cost_of(const struct leg *leg)
{
    bool is_pairwise = leg->kind == LEG_REMOTE_BLOCKS;
    int ranks = is_pairwise ? RANKS : NODES;
    size_t width = slices_width(leg->bytes, is_wide(leg->pattern) ? ranks : 1, CHUNK_SIZE);
    CHECK(width >= 16 << 10);
    struct cost cost = {
        .down =
            (double)leg->bytes * (leg->from.blocks == RANKS ? RANKS - PLACES : leg->from.blocks),
        .up = (double)leg->bytes * (leg->to.blocks == RANKS ? RANKS - PLACES : leg->to.blocks),
        .chunks = (leg->bytes + width - 1) / width};
    double messages = is_pairwise ? ranks - PLACES : 2 * ceil(log2(ranks));
    cost.seconds = (cost.down + cost.up) / NETWORK_BYTES_PER_SECOND +
                   (double)cost.chunks * messages * MESSAGE_SECONDS;
    return cost;
}

/* For the root, which has the most to do. */
static void print_row(const struct node_map *map, const struct row *row)
{
    struct legs legs = legs_of(map, row, ROOT);
    struct leg crossing = network_leg(map, row, ROOT);
    struct cost cost = cost_of(&crossing);
    int blocks = crossing.kind == LEG_REMOTE_BLOCKS ? PLACES : is_wide(row->pattern) ? RANKS : 1;
    cost.seconds += (legs.count - 1) * blocks * (double)row->block_bytes / NODE_BYTES_PER_SECOND;
    printf("| %s | %.4g | %.4g | %zu | %d | %.3g | %.3g |\n", row->name, cost.down / MIB,
           cost.up / MIB, cost.chunks, legs.count - 1, (double)legs.scratch_bytes / MIB,
           cost.seconds * 1e3);
}

int main(void)
{
    check(in_order, PLACES);
    check(in_turn, PLACES);
    check(uneven, 5);
    struct node_map map = map_of(in_order);
    for (const struct row *row = rows; row < rows_end; row++)
        print_row(&map, row);
    node_map_give(&map);
    return 0;
}
