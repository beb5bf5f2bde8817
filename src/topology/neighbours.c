/* Reads a communicator's virtual topology from the host MPI. */
#include <stdlib.h>

#include "core/error.h"
#include "topology/communicator.h"

static int count_neighbours(const struct communicator *comm, int topology, int *in, int *out)
{
    int dimensions, weighted;
    if (topology == MPI_DIST_GRAPH)
        return host.Dist_graph_neighbors_count(comm->handle, in, out, &weighted);
    if (topology == MPI_GRAPH) {
        TRY(host.Graph_neighbors_count(comm->handle, comm->rank, in));
    } else {
        TRY(host.Cartdim_get(comm->handle, &dimensions));
        *in = 2 * dimensions;
    }
    *out = *in;
    return 0;
}

/* Lists the sources and then the destinations. `ranks` has as much room again, for weights. */
static int list_neighbours(const struct communicator *comm, int topology, int in, int out,
                           int *ranks)
{
    int *weights = ranks + in + out;
    if (topology == MPI_DIST_GRAPH)
        return host.Dist_graph_neighbors(comm->handle, in, ranks, weights, out, ranks + in,
                                         weights + in);
    if (topology == MPI_GRAPH)
        TRY(host.Graph_neighbors(comm->handle, comm->rank, in, ranks));
    else
        for (int i = 0; i < in; i += 2)
            TRY(host.Cart_shift(comm->handle, i / 2, 1, &ranks[i], &ranks[i + 1]));
    for (int i = 0; i < in; i++)
        ranks[in + i] = ranks[i];
    return 0;
}

static int compare_places(const void *a, const void *b, void *ranks)
{
    int first = *(const int *)a, second = *(const int *)b;
    const int *rank = ranks;
    return rank[first] != rank[second] ? rank[first] - rank[second] : first - second;
}

/* `places` has room for an int for each. */
static void count_earlier(const struct neighbours *neighbours, int *places)
{
    int *ranks = neighbours->ranks;
    for (int index = 0; index < neighbours->count; index++)
        places[index] = index;
    qsort_r(places, neighbours->count, sizeof *places, compare_places, ranks);
    for (int at = 0, run = 0; at < neighbours->count; at++) {
        run = at && ranks[places[at]] == ranks[places[at - 1]] ? run + 1 : 0;
        neighbours->earlier[places[at]] = run;
    }
}

int communicator_learn_neighbours(struct communicator *comm)
{
    if (comm->sources.ranks)
        return 0;
    int topology, in, out;
    TRY(host.Topo_test(comm->handle, &topology));
    if (topology == MPI_UNDEFINED)
        return 0;
    TRY(count_neighbours(comm, topology, &in, &out));

    size_t both = (size_t)in + out;
    int *ranks = calloc(3 * both + 1, sizeof *ranks);
    if (!ranks)
        return fail(MPI_ERR_NO_MEM, "comm: no host memory to list %d neighbours", in + out);
    int error = list_neighbours(comm, topology, in, out, ranks);
    if (error) {
        free(ranks);
        return error;
    }
    comm->is_cartesian = topology == MPI_CART;
    comm->sources = (struct neighbours){in, ranks, ranks + both};
    comm->destinations = (struct neighbours){out, ranks + in, ranks + both + in};
    count_earlier(&comm->sources, ranks + 2 * both);
    count_earlier(&comm->destinations, ranks + 2 * both);
    return 0;
}

static bool has_repeat(const struct neighbours *neighbours)
{
    for (int index = 0; index < neighbours->count; index++)
        if (neighbours->ranks[index] != MPI_PROC_NULL && neighbours->earlier[index])
            return true;
    return false;
}

bool communicator_repeats_neighbours(const struct communicator *comm)
{
    return has_repeat(&comm->sources) || has_repeat(&comm->destinations);
}

int communicator_copy(const struct communicator *comm, bool neighbourly, MPI_Comm *copy)
{
    const struct neighbours *in = &comm->sources, *out = &comm->destinations;
    int remains[MOST_COPIED_DIMENSIONS];
    for (int dimension = 0; dimension < MOST_COPIED_DIMENSIONS; dimension++)
        remains[dimension] = true;
    if (!neighbourly)
        TRY(host.Comm_split(comm->handle, 0, 0, copy));
    else if (comm->is_cartesian)
        TRY(host.Cart_sub(comm->handle, remains, copy));
    else
        TRY(host.Dist_graph_create_adjacent(comm->handle, in->count, in->ranks, MPI_UNWEIGHTED,
                                            out->count, out->ranks, MPI_UNWEIGHTED, MPI_INFO_NULL,
                                            false, copy));
    return host.Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
}
