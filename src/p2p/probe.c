/* Probes, which report the size of the payload and never that of its offer. */
#include "p2p/truncation.h"
#include "p2p/unexpected.h"
#include "pipeline/progress.h"
#include "pipeline/request.h"
#include "topology/node.h"

struct probe_args {
    int source;
    int tag;
    MPI_Comm comm;
    MPI_Message *message; /* NULL unless it is a matched probe */
};

/* Looking inside a message receives it, which would complete a synchronous send from host memory.
 * So that is done only where nothing else rules an offer out. */
static bool may_be_offer(MPI_Comm comm, const MPI_Status *status)
{
    struct communicator *communicator;
    struct peer *peer;
    if (!offer_is_possible(status))
        return false;
    if (communicator_get(comm, &communicator) != 0 ||
        communicator_peer(communicator, status->MPI_SOURCE, &peer) != 0)
        return true;
    return peer && (!node_notice(peer->node_rank) || node_own_notice()->unseen_offers);
}

/* Leaves `*record` NULL for a message that is certainly not an offer, unless its receive may need
 * its size and communicator to report a truncation. */
static int ask_host(const struct probe_args *probe, int *found, MPI_Status *status,
                    struct unexpected **record)
{
    if (!probe->message) {
        TRY(host.Iprobe(probe->source, probe->tag, probe->comm, found, status));
        return *found && may_be_offer(probe->comm, status)
                   ? unexpected_collect(probe->comm, status, record)
                   : 0;
    }
    TRY(host.Improbe(probe->source, probe->tag, probe->comm, found, probe->message, status));
    return *found && probe->source != MPI_PROC_NULL &&
                   (truncation_is_survivable() || may_be_offer(probe->comm, status))
               ? unexpected_add(probe->comm, *probe->message, status, record)
               : 0;
}

static int look_locked(const struct probe_args *probe, int *found, MPI_Status *status)
{
    struct unexpected *record = unexpected_find(probe->comm, probe->source, probe->tag);
    if (!record)
        TRY(ask_host(probe, found, status, &record));
    if (!record)
        return 0;
    if (may_be_offer(probe->comm, &record->status))
        TRY(unexpected_examine(record));
    *found = 1;
    *status = record->status;
    return probe->message ? unexpected_match(record, probe->message) : 0;
}

static int look(const struct probe_args *probe, int *found, MPI_Status *status)
{
    MPI_Status seen = {0};
    progress_poll();
    job_lock();
    int error = look_locked(probe, found, &seen);
    job_unlock();
    if (!error && *found)
        status_deliver(status, &seen);
    return error;
}

/* With threads, another could move the message to the unexpected queue while this one is in the
 * host. */
static int wait_for(const struct probe_args *probe, MPI_Status *status)
{
    int found = 0;
    TRY(look(probe, &found, status));
    for (unsigned turns = 0; !found; job_relax(&turns)) {
        if (progress_is_idle() && !(job.threaded && offers_in_use)) {
            TRY(BLOCKING(host.Probe(probe->source, probe->tag, probe->comm, MPI_STATUS_IGNORE)));
        }
        TRY(look(probe, &found, status));
    }
    return 0;
}

int p2p_mprobe(const struct origin *origin, int source, int tag, MPI_Comm comm, int *flag,
               MPI_Message *message, MPI_Status *status)
{
    const struct probe_args probe = {source, tag, comm, message};
    int error = flag ? look(&probe, flag, status) : wait_for(&probe, status);
    if (!flag || *flag)
        progress_settle();
    return error_raise(origin, error);
}

int p2p_probe(const struct origin *origin, int source, int tag, MPI_Comm comm, int *flag,
              MPI_Status *status)
{
    return p2p_mprobe(origin, source, tag, comm, flag, NULL, status);
}
