/* Starts point to point, and winds it down in MPI_Finalize. A rank waits there only for those that
 * it has device data for, has had some from on another node, or has a freed receive from.
 */
#include "core/settings.h"
#include "p2p/freed.h"
#include "p2p/network.h"
#include "p2p/outbound.h"
#include "p2p/truncation.h"
#include "pipeline/progress.h"
#include "staging/import.h"
#include "staging/pool.h"
#include "topology/node.h"

bool offers_in_use;

/* Tells the ranks that can hear it that the host MPI has every message that this one will send. */
static void close_sending(void)
{
    for (unsigned turns = 0; send_queue_length;)
        progress_turn(&turns);
    if (node_own_notice())
        node_own_notice()->closing = true;
    network_close();
}

static void finish(void)
{
    close_sending();
    freed_finish();
    if (node_own_notice())
        node_own_notice()->finalized = true;
    outbound_finish();
    if (offers_in_use)
        network_finish();
    import_close_all();
    peer_close_all();
    pool_unpin();
}

void p2p_start(void)
{
    offers_in_use = false;
    job_on_finalize(finish);
}

void p2p_join(void)
{
    offers_in_use = job.agreed && family_cooperates(FAMILY_P2P);
    if (!error_is_fatal_on(MPI_COMM_WORLD))
        p2p_expect_handlers();
}
