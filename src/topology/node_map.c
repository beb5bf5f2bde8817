#include "topology/node_map.h"

#include <stdlib.h>

enum {
    ARRAYS = 6,
    MOST_NODES_IN_ONE_TIER = 16
};

bool node_map_take(struct node_map *map, int size)
{
    size_t length = (size_t)size + 1;
    int *room = calloc(length, ARRAYS * sizeof *room);
    if (!room)
        return false;
    *map = (struct node_map){.size = size,
                             .node_of = room,
                             .place_of = room + length,
                             .nodes = {room + 2 * length, room + 3 * length},
                             .rails = {room + 4 * length, room + 5 * length}};
    return true;
}

void node_map_give(struct node_map *map)
{
    free(map->node_of);
    *map = (struct node_map){0};
}

/* Turns the length of list i, in starts[i + 1], into its end. */
static void add_up(int *starts, int count)
{
    for (int index = 0; index < count; index++)
        starts[index + 1] += starts[index];
}

static void list_nodes(struct node_map *map)
{
    for (int rank = 0; rank < map->size; rank++) {
        int first = map->node_of[rank];
        map->node_of[rank] = first == rank ? map->node_count++ : map->node_of[first];
        map->place_of[rank] = map->nodes.starts[map->node_of[rank] + 1]++;
    }
    add_up(map->nodes.starts, map->node_count);
    for (int rank = 0; rank < map->size; rank++)
        map->nodes.ranks[map->nodes.starts[map->node_of[rank]] + map->place_of[rank]] = rank;
}

static void list_rails(struct node_map *map)
{
    int listed = 0;
    for (int rail = 0; rail < map->rail_count; rail++) {
        for (int node = 0; node < map->node_count; node++)
            for (int place = rail; place < rank_list_length(map->nodes, node);
                 place += map->rail_count)
                map->rails.ranks[listed++] = rank_list(map->nodes, node)[place];
        map->rails.starts[rail + 1] = listed;
    }
}

/* The grid is as square as the number of nodes allows. */
static void find_tiers(struct node_map *map)
{
    int nodes = map->node_count, row = 1;
    for (int each = 2; nodes > MOST_NODES_IN_ONE_TIER && each <= nodes / each; each++)
        row = nodes % each ? row : each;
    map->tier_count = row > 1 ? 2 : 1;
    map->tier_sizes[0] = nodes / row;
    map->tier_sizes[1] = row;
}

void node_map_complete(struct node_map *map)
{
    list_nodes(map);
    find_tiers(map);
    map->rail_count = map->size;
    for (int node = 0; node < map->node_count; node++)
        if (rank_list_length(map->nodes, node) < map->rail_count)
            map->rail_count = rank_list_length(map->nodes, node);
    list_rails(map);
}
