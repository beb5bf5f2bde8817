/* Starts point to point, and winds it down in MPI_Finalize. A rank waits there only for those that
 * it has device data for, or has had some from on another node.
 */
#include "core/settings.h"
#include "p2p/network.h"
#include "p2p/outbound.h"
#include "p2p/truncation.h"
#include "pipeline/progress.h"
#include "staging/import.h"
#include "staging/pool.h"
#include "topology/node.h"

/* How long a freed receive is given to be matched. After that it is the host MPI's affair. */
#define LAST_RECEIVE_SECONDS 1.0

bool offers_in_use;

static void finish_receives(void)
{
    double deadline = job_clock() + LAST_RECEIVE_SECONDS;
    for (unsigned turns = 0; progress.freed && job_clock() < deadline;)
        progress_turn(&turns);
    progress_settle();
    if (node_own_notice())
        node_own_notice()->finalized = true;
}

static void finish(void)
{
    finish_receives();
    outbound_finish();
    if (offers_in_use)
        network_finish();
    import_close_all();
    peer_close_all();
    pool_unpin();
}

void p2p_start(void)
{
    offers_in_use = job.agreed && family_cooperates(FAMILY_P2P);
    if (!job.has_world || !error_is_fatal_on(MPI_COMM_WORLD))
        p2p_expect_handlers();
    job_on_finalize(finish);
}
