/* Starts point to point, and winds it down in MPI_Finalize. */
#include "core/settings.h"
#include "p2p/node.h"
#include "p2p/p2p.h"
#include "p2p/parcels.h"
#include "pipeline/engine.h"
#include "pipeline/progress.h"
#include "staging/import.h"
#include "staging/pool.h"

bool offers_in_use;

static void meet_everyone(void (*meanwhile)(void))
{
    MPI_Request barrier;
    int done = 0;
    host.Ibarrier(job.world, &barrier);
    for (unsigned turns = 0; !done; progress_turn(&turns)) {
        if (host.Test(&barrier, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
            return;
        if (meanwhile)
            meanwhile();
    }
}

/* After the first barrier no rank starts anything. Chunks are synchronous sends, so once every rank
 * has seen its own taken and has reached the second barrier, none is left anywhere. */
static void finish_transfers(void)
{
    meet_everyone(NULL);
    progress_settle();
    engine_cancel_freed();
    for (unsigned turns = 0; progress.freed;)
        progress_turn(&turns);

    /* Chunks may be discarded only now that this rank wants no more of them. */
    for (unsigned turns = 0; parcels_any_in_flight(); progress_turn(&turns))
        parcels_discard_one();
    meet_everyone(parcels_discard_one);
}

/* Every mapping is closed before any rank frees the device memory behind it. */
static void finish(void)
{
    if (offers_in_use)
        finish_transfers();
    else
        progress_settle();
    ipc_close_idle();
    import_close_all();
    if (job.agreed)
        meet_everyone(NULL);
    peer_close_all();
    node_close();
    pool_unpin();
}

void p2p_start(void)
{
    offers_in_use = job.agreed && family_cooperates(FAMILY_P2P);
    if (offers_in_use)
        node_open();
    job_on_finalize(finish);
}
