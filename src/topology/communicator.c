#include "topology/communicator.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"

static struct map communicators;

int communicator_hold(MPI_Comm handle, struct communicator **communicator)
{
    struct communicator *found = map_get(&communicators, MAP_KEY(handle));
    if (!found) {
        TRY(map_reserve(&communicators));
        if (!(found = calloc(1, sizeof *found)))
            return fail_no_memory();
        found->handle = handle;
        map_put(&communicators, MAP_KEY(handle), found);
    }
    found->references++;
    *communicator = found;
    return 0;
}

static void destroy(struct communicator *communicator)
{
    map_clear(&communicator->peers, NULL);
    free(communicator);
}

void communicator_release(struct communicator *communicator)
{
    if (!communicator || --communicator->references || !communicator->freed)
        return;
    MPI_Comm handle = communicator->handle;
    destroy(communicator);
    if (handle != MPI_COMM_NULL)
        host.Comm_free(&handle);
}

int communicator_peer(struct communicator *communicator, int rank, struct peer **peer)
{
    uintptr_t key = (uintptr_t)rank + 1;
    if ((*peer = map_get(&communicator->peers, key)))
        return 0;
    TRY(peer_of_destination(communicator->handle, rank, peer));
    return *peer ? map_put(&communicator->peers, key, *peer) : 0;
}

bool communicator_forget(const MPI_Comm *comm, bool defer)
{
    if (!comm || *comm == MPI_COMM_WORLD || *comm == MPI_COMM_SELF || *comm == MPI_COMM_NULL)
        return false;
    job_lock();
    struct communicator *found = map_remove(&communicators, MAP_KEY(*comm));
    bool in_use = found && found->references;
    if (in_use) {
        found->freed = true;
        found->handle = defer ? found->handle : MPI_COMM_NULL;
    } else if (found) {
        destroy(found);
    }
    job_unlock();
    return in_use && defer;
}
