/* Which ranks of a communicator share a node, and the rails that join the nodes.
 *
 * A rank's place is its number on its node, and there are as many rails as the smallest node has
 * ranks. The rank in place j of each node carries rail j. More rails would gain nothing, since all
 * the data of a call passes through that node's links. A larger node's further ranks are on the
 * rails in turn, as passengers.
 *
 * Where each carrier must send to each other one, many nodes stand in a grid, numbered row by row.
 * Its columns are tier 0 and its rows tier 1, so that 1,000 nodes have 39 + 24 peers and not 999.
 *
 * This is arithmetic alone, so a job of any size can be mapped in one process.
 */
#ifndef GPUMPI_TOPOLOGY_NODE_MAP_H
#define GPUMPI_TOPOLOGY_NODE_MAP_H

#include <stdbool.h>

enum {
    MOST_TIERS = 2
};

/* A zeroed map is empty. */
struct node_map {
    int size, node_count, rail_count;
    int tier_count, tier_sizes[MOST_TIERS]; /* The first size is the larger. */
    int *node_of, *place_of; /* by rank. Nodes are numbered in the order of their first ranks. */
    /* Lists of ranks, end to end: those of each node, and those on each rail by node. List i is
     * from starts[i] to starts[i + 1]. */
    struct rank_lists {
        int *ranks, *starts;
    } nodes, rails;
};

/* Takes the memory, which is linear in `size`. False if there is none. */
bool node_map_take(struct node_map *map, int size);
void node_map_give(struct node_map *map);

/* Works out the rest, once `node_of` holds the lowest rank on each rank's node. */
void node_map_complete(struct node_map *map);

static inline int rank_list_length(struct rank_lists lists, int index)
{
    return lists.starts[index + 1] - lists.starts[index];
}

static inline const int *rank_list(struct rank_lists lists, int index)
{
    return lists.ranks + lists.starts[index];
}

static inline int node_map_rail_of(const struct node_map *map, int rank)
{
    return map->place_of[rank] % map->rail_count;
}

static inline bool node_map_is_carrier(const struct node_map *map, int rank)
{
    return map->place_of[rank] < map->rail_count;
}

static inline bool node_map_shares_nodes(const struct node_map *map)
{
    return map->size > map->node_count;
}

/* A node's number among its peers in a tier. */
static inline int node_map_index_in(const struct node_map *map, int tier, int node)
{
    return tier == 0 ? node / map->tier_sizes[1] : node % map->tier_sizes[1];
}

static inline bool node_map_has_passengers(const struct node_map *map)
{
    return map->size > map->node_count * map->rail_count;
}

#endif
