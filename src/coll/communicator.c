#include "coll/communicator.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/group.h"
#include "core/job.h"
#include "pipeline/progress.h"

static atomic_int keyval = MPI_KEYVAL_INVALID;

static int copy_nothing(MPI_Comm handle, int key, void *extra, void *value, void *copy, int *copied)
{
    (void)handle, (void)key, (void)extra, (void)value, (void)copy;
    *copied = 0;
    return MPI_SUCCESS;
}

/* A communicator that this thread is freeing. The program's delete callbacks may still run
 * collectives on it, but by then the host MPI may have deleted the attribute, would never delete a
 * new one, and cannot safely be asked. */
struct ending {
    MPI_Comm handle;
    struct coll_record *record;
    bool owns_record; /* No attribute does. */
    struct ending *outer;
};

static _Thread_local struct ending *endings;

static struct ending *ending_of(MPI_Comm handle)
{
    struct ending *ending = endings;
    while (ending && ending->handle != handle)
        ending = ending->outer;
    return ending;
}

static void destroy(struct coll_record *comm)
{
    hierarchy_close(&comm->hierarchy);
    team_disband(&comm->team);
    free(comm->sources.ranks);
    free(comm->displs);
    free(comm);
}

static int delete_attribute(MPI_Comm handle, int key, void *value, void *extra)
{
    (void)key, (void)extra;
    struct ending *ending = ending_of(handle);
    if (ending)
        ending->owns_record = true;
    else
        destroy(value);
    return MPI_SUCCESS;
}

static void free_keyval(void)
{
    int old = atomic_exchange(&keyval, MPI_KEYVAL_INVALID);
    host.Comm_free_keyval(&old);
}

static int create_keyval(void)
{
    int created, error = 0;
    job_lock();
    if (keyval == MPI_KEYVAL_INVALID) {
        error = host.Comm_create_keyval(copy_nothing, delete_attribute, &created, NULL);
        if (!error) {
            keyval = created;
            job_on_finalize(free_keyval);
        }
    }
    job_unlock();
    return error;
}

static int create(MPI_Comm handle, struct coll_record **comm)
{
    struct coll_record fresh = {.handle = handle, .hierarchy.leaders = MPI_COMM_NULL};
    int inter;
    TRY(host.Comm_rank(handle, &fresh.rank));
    TRY(host.Comm_size(handle, &fresh.size));
    TRY(host.Comm_test_inter(handle, &inter));
    fresh.inter = inter;
    fresh.peers = fresh.size;
    if (inter)
        TRY(host.Comm_remote_size(handle, &fresh.peers));

    *comm = malloc(sizeof **comm);
    if (!*comm)
        return fail(MPI_ERR_NO_MEM, "comm: no host memory for its record");
    **comm = fresh;
    return 0;
}

/* Leaves `*comm` NULL if there is no attribute. */
static int find_attribute(MPI_Comm handle, struct coll_record **comm)
{
    int found = 0;
    if (keyval != MPI_KEYVAL_INVALID)
        TRY(host.Comm_get_attr(handle, keyval, (void *)comm, &found));
    if (!found)
        *comm = NULL;
    return 0;
}

static int add_attribute(MPI_Comm handle, struct coll_record **comm)
{
    TRY(create_keyval());
    TRY(create(handle, comm));
    int error = host.Comm_set_attr(handle, keyval, *comm);
    if (error)
        free(*comm);
    return error;
}

int coll_record_get(MPI_Comm handle, struct coll_record **comm)
{
    struct ending *ending = ending_of(handle);
    if (!ending) {
        TRY(find_attribute(handle, comm));
        return *comm ? 0 : add_attribute(handle, comm);
    }
    if (!ending->record) {
        TRY(create(handle, &ending->record));
        ending->owns_record = true;
    }
    *comm = ending->record;
    return 0;
}

int coll_record_end(MPI_Comm *handle, int (*end)(MPI_Comm *))
{
    if (!handle || *handle == MPI_COMM_NULL)
        return end(handle);
    struct ending ending = {.handle = *handle, .outer = endings};
    TRY(find_attribute(*handle, &ending.record));
    endings = &ending;
    int result = end(handle);
    endings = ending.outer;
    if (ending.owns_record)
        destroy(ending.record);
    return result;
}

static int count_neighbours(const struct coll_record *comm, int topology, int *in, int *out)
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
static int list_neighbours(const struct coll_record *comm, int topology, int in, int out,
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

int coll_record_learn_neighbours(struct coll_record *comm)
{
    if (comm->sources.ranks)
        return 0;
    int topology, in, out;
    TRY(host.Topo_test(comm->handle, &topology));
    if (topology == MPI_UNDEFINED)
        return 0;
    TRY(count_neighbours(comm, topology, &in, &out));

    int *ranks = calloc(2 * ((size_t)in + out) + 1, sizeof *ranks);
    if (!ranks)
        return fail(MPI_ERR_NO_MEM, "comm: no host memory to list %d neighbours", in + out);
    int error = list_neighbours(comm, topology, in, out, ranks);
    if (error) {
        free(ranks);
        return error;
    }
    comm->sources = (struct coll_neighbours){in, ranks};
    comm->destinations = (struct coll_neighbours){out, ranks + in};
    return 0;
}

int communicator_reserve_displs(struct coll_record *comm)
{
    if (!comm->displs)
        comm->displs = calloc(comm->size, sizeof *comm->displs);
    return comm->displs ? 0 : fail(MPI_ERR_NO_MEM, "comm: no host memory for its displacements");
}

int communicator_learn_reach(struct coll_record *comm)
{
    if (comm->reach != REACH_UNKNOWN)
        return 0;
    bool in_world = true, on_node = false;
    if (comm->handle != MPI_COMM_WORLD)
        TRY(group_is_within(comm->handle, job.world, &in_world));
    if (comm->size <= TEAM_MAX_SIZE)
        TRY(group_is_within(comm->handle, job.node, &on_node));
    comm->reach = in_world ? REACH_NETWORK : REACH_NONE;
    if (!on_node)
        return 0;

    int error = BLOCKING(team_form(&comm->team, comm->handle));
    if (comm->team.seats)
        comm->reach = REACH_TEAM;
    else
        comm->hierarchy.known = true;
    return error;
}
