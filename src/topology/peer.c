#include "topology/peer.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/map.h"

static struct map peers;

int peer_translate(MPI_Comm from, int rank, MPI_Comm to)
{
    int inter = 0;
    int size = 0;
    int translated = MPI_UNDEFINED;
    MPI_Group source;
    MPI_Group target;
    if (host.Comm_test_inter(from, &inter) != MPI_SUCCESS)
        return -1;
    (inter ? host.Comm_remote_group : host.Comm_group)(from, &source);
    host.Comm_group(to, &target);
    host.Group_size(source, &size);
    if (rank >= 0 && rank < size)
        host.Group_translate_ranks(source, 1, &rank, target, &translated);
    host.Group_free(&source);
    host.Group_free(&target);
    return translated == MPI_UNDEFINED ? -1 : translated;
}

int peer_find(int world_rank, struct peer **peer)
{
    uintptr_t key = (uintptr_t)world_rank + 1;
    if ((*peer = map_get(&peers, key)))
        return 0;
    TRY(map_reserve(&peers));
    if (!(*peer = calloc(1, sizeof **peer)))
        return fail_no_memory();
    (*peer)->rank = world_rank;
    (*peer)->node_rank = peer_translate(job.world, world_rank, job.node);
    return map_put(&peers, key, *peer);
}

int peer_of_destination(MPI_Comm comm, int rank, struct peer **peer)
{
    int world_rank = comm == MPI_COMM_NULL ? -1 : peer_translate(comm, rank, job.world);
    *peer = NULL;
    return world_rank < 0 ? 0 : peer_find(world_rank, peer);
}

void peer_close_all(void)
{
    map_clear(&peers, free);
}
