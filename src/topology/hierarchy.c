#include "topology/hierarchy.h"

#include <stdlib.h>

#include "core/error.h"

/* Each takes up to five of the 2,000 or so communicators that MPICH has for the whole program. */
#define MOST_HIERARCHIES 64

static atomic_int hierarchy_count;

static void free_unless_rail(const struct hierarchy *hierarchy, MPI_Comm *comm)
{
    if (*comm != MPI_COMM_NULL && *comm != hierarchy->rail)
        host.Comm_free(comm);
}

static void release(struct attachment *attachment)
{
    struct hierarchy *hierarchy = (struct hierarchy *)attachment;
    for (int tier = 0; tier < MOST_TIERS; tier++)
        free_unless_rail(hierarchy, &hierarchy->tiers[tier]);
    free_unless_rail(hierarchy, &hierarchy->wide_rail);
    if (hierarchy->rail != MPI_COMM_NULL)
        host.Comm_free(&hierarchy->rail);
    if (hierarchy->node != MPI_COMM_NULL)
        communicator_free(&hierarchy->node, false);
    node_map_give(&hierarchy->map);
    free(hierarchy);
    hierarchy_count--;
}

static struct hierarchy *create(int size)
{
    struct hierarchy *hierarchy =
        hierarchy_count < MOST_HIERARCHIES ? malloc(sizeof *hierarchy) : NULL;
    if (!hierarchy || !node_map_take(&hierarchy->map, size)) {
        free(hierarchy);
        return NULL;
    }
    hierarchy->attachment.release = release;
    hierarchy->node = hierarchy->rail = hierarchy->wide_rail = MPI_COMM_NULL;
    hierarchy->tiers[0] = hierarchy->tiers[1] = MPI_COMM_NULL;
    hierarchy_count++;
    return hierarchy;
}

static int find_nodes(struct hierarchy *hierarchy, const struct communicator *comm)
{
    int first = comm->rank;
    TRY(host.Comm_split_type(comm->handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                             &hierarchy->node));
    TRY(host.Bcast(&first, 1, MPI_INT, 0, hierarchy->node));
    TRY(host.Allgather(&first, 1, MPI_INT, hierarchy->map.node_of, 1, MPI_INT, comm->handle));
    node_map_complete(&hierarchy->map);
    return host.Comm_set_errhandler(hierarchy->node, MPI_ERRORS_RETURN);
}

static int split_rail(const struct node_map *map, const struct communicator *comm, bool joins,
                      MPI_Comm *rail)
{
    TRY(host.Comm_split(comm->handle, joins ? node_map_rail_of(map, comm->rank) : MPI_UNDEFINED,
                        map->node_of[comm->rank], rail));
    return joins ? host.Comm_set_errhandler(*rail, MPI_ERRORS_RETURN) : 0;
}

static int find_rails(struct hierarchy *hierarchy, const struct communicator *comm)
{
    const struct node_map *map = &hierarchy->map;
    TRY(split_rail(map, comm, node_map_is_carrier(map, comm->rank), &hierarchy->rail));
    if (node_map_has_passengers(map))
        return split_rail(map, comm, true, &hierarchy->wide_rail);
    hierarchy->wide_rail = hierarchy->rail;
    return 0;
}

/* A new communicator has the error handler of the one that it is split from. */
static int find_tiers(struct hierarchy *hierarchy, int node)
{
    const struct node_map *map = &hierarchy->map;
    if (map->tier_count == 1 || hierarchy->rail == MPI_COMM_NULL) {
        hierarchy->tiers[0] = hierarchy->rail;
        return 0;
    }
    for (int tier = 0; tier < MOST_TIERS; tier++)
        TRY(host.Comm_split(hierarchy->rail, node_map_index_in(map, !tier, node), node,
                            &hierarchy->tiers[tier]));
    return 0;
}

static int find_most(const struct communicator *comm, int *value)
{
    return host.Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_MAX, comm->handle);
}

/* `gpus` has this rank's digest, and room for every rank's. */
static int count_gpu_users(struct hierarchy *hierarchy, const struct communicator *comm,
                           uint64_t *gpus)
{
    const struct node_map *map = &hierarchy->map;
    TRY(host.Allgather(MPI_IN_PLACE, 1, MPI_UINT64_T, gpus, 1, MPI_UINT64_T, comm->handle));
    hierarchy->ranks_on_gpu = hierarchy->nodes_on_gpu = 0;
    for (int node = 0; node < map->node_count; node++) {
        int before = hierarchy->ranks_on_gpu;
        for (int place = 0; place < rank_list_length(map->nodes, node); place++)
            hierarchy->ranks_on_gpu += gpus[rank_list(map->nodes, node)[place]] == gpus[comm->rank];
        hierarchy->nodes_on_gpu += hierarchy->ranks_on_gpu > before;
    }
    TRY(find_most(comm, &hierarchy->ranks_on_gpu));
    return find_most(comm, &hierarchy->nodes_on_gpu);
}

static int fill(struct hierarchy *hierarchy, const struct communicator *comm, uint64_t *gpus,
                int *unusable)
{
    struct communicator *node;
    *unusable = !hierarchy || !gpus;
    TRY(find_most(comm, unusable));
    if (!hierarchy || !gpus || *unusable)
        return 0;
    TRY(find_nodes(hierarchy, comm));
    TRY(find_rails(hierarchy, comm));
    TRY(find_tiers(hierarchy, hierarchy->map.node_of[comm->rank]));
    TRY(count_gpu_users(hierarchy, comm, gpus));
    *unusable = communicator_create(hierarchy->node, comm->handle, false, &node) != 0;
    return find_most(comm, unusable);
}

int hierarchy_make(struct communicator *comm, uint64_t gpu)
{
    struct hierarchy *hierarchy = create(comm->size);
    uint64_t *gpus = calloc(comm->size, sizeof *gpus);
    int unusable;
    if (gpus)
        gpus[comm->rank] = gpu;
    int error = fill(hierarchy, comm, gpus, &unusable);
    free(gpus);
    if (hierarchy && (error || unusable))
        release(&hierarchy->attachment);
    else if (hierarchy)
        comm->attachments[ATTACHMENT_HIERARCHY] = &hierarchy->attachment;
    return error;
}
