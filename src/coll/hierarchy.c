#include "coll/hierarchy.h"

#include <stdlib.h>

#include "core/error.h"
#include "pipeline/progress.h"

static void list_nodes(struct hierarchy *hierarchy, int size)
{
    for (int rank = 0; rank < size; rank++)
        hierarchy->node_count += hierarchy->nodes[hierarchy->node_of[rank]].size++ == 0;
    int *ranks = hierarchy->node_of + size;
    for (int index = 0; index < hierarchy->node_count; index++) {
        int room = hierarchy->nodes[index].size;
        hierarchy->nodes[index] = (struct hierarchy_node){0, ranks};
        ranks += room;
    }
    for (int rank = 0; rank < size; rank++) {
        struct hierarchy_node *node = &hierarchy->nodes[hierarchy->node_of[rank]];
        node->ranks[node->size++] = rank;
    }
}

static int form(struct hierarchy *hierarchy, MPI_Comm comm, MPI_Comm node, struct team *team)
{
    int size, node_rank, index = 0;
    TRY(host.Comm_size(comm, &size));
    TRY(host.Comm_rank(node, &node_rank));
    TRY(team_form(team, node));
    hierarchy->nodes = calloc(size, sizeof *hierarchy->nodes);
    hierarchy->node_of = calloc(2 * (size_t)size, sizeof *hierarchy->node_of);

    bool able = team->seats && hierarchy->nodes && hierarchy->node_of;
    int mine[] = {!able, node_rank > 0}, any[2];
    TRY(host.Allreduce(mine, any, 2, MPI_INT, MPI_MAX, comm));
    if (!able || any[0] || !any[1]) {
        team_disband(team);
        return 0;
    }
    TRY(host.Comm_split(comm, node_rank == 0 ? 0 : MPI_UNDEFINED, 0, &hierarchy->leaders));
    if (node_rank == 0)
        TRY(host.Comm_rank(hierarchy->leaders, &index));
    TRY(host.Bcast(&index, 1, MPI_INT, 0, node));
    TRY(host.Allgather(&index, 1, MPI_INT, hierarchy->node_of, 1, MPI_INT, comm));
    list_nodes(hierarchy, size);
    hierarchy->usable = true;
    return 0;
}

static int split_by_node(struct hierarchy *hierarchy, MPI_Comm comm, struct team *team)
{
    MPI_Comm node;
    TRY(host.Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    int error = form(hierarchy, comm, node, team);
    return error_first(error, host.Comm_free(&node));
}

int hierarchy_learn(struct hierarchy *hierarchy, MPI_Comm comm, struct team *team)
{
    if (hierarchy->known)
        return 0;
    hierarchy->known = true;
    return BLOCKING(split_by_node(hierarchy, comm, team));
}

void hierarchy_close(struct hierarchy *hierarchy)
{
    /* MPI_COMM_WORLD's attributes go so late in MPI_Finalize that MPI may no longer be called. */
    if (job.active && hierarchy->leaders != MPI_COMM_NULL)
        (void)BLOCKING(host.Comm_free(&hierarchy->leaders));
    free(hierarchy->nodes);
    free(hierarchy->node_of);
    free((void *)hierarchy->cargo_addresses);
    free(hierarchy->cargo_counts);
}
