#include "topology/hierarchy.h"

#include <stdlib.h>

#include "core/error.h"

/* Each takes up to three of the 2,000 or so communicators that MPICH has for the whole program. */
#define MOST_HIERARCHIES 64

static atomic_int hierarchy_count;

static void release(struct attachment *attachment)
{
    struct hierarchy *hierarchy = (struct hierarchy *)attachment;
    if (hierarchy->wide_rail != MPI_COMM_NULL && hierarchy->wide_rail != hierarchy->rail)
        host.Comm_free(&hierarchy->wide_rail);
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

static int find_any(const struct communicator *comm, int *value)
{
    return host.Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_MAX, comm->handle);
}

static int fill(struct hierarchy *hierarchy, const struct communicator *comm, int *unusable)
{
    struct communicator *node;
    *unusable = !hierarchy;
    TRY(find_any(comm, unusable));
    if (!hierarchy || *unusable)
        return 0;
    TRY(find_nodes(hierarchy, comm));
    if ((*unusable = hierarchy->map.node_count == comm->size))
        return 0;
    TRY(find_rails(hierarchy, comm));
    *unusable = communicator_create(hierarchy->node, comm->handle, false, &node) != 0;
    return find_any(comm, unusable);
}

int hierarchy_make(struct communicator *comm)
{
    struct hierarchy *hierarchy = create(comm->size);
    int unusable;
    int error = fill(hierarchy, comm, &unusable);
    if (hierarchy && (error || unusable))
        release(&hierarchy->attachment);
    else if (hierarchy)
        comm->attachments[ATTACHMENT_HIERARCHY] = &hierarchy->attachment;
    return error;
}
