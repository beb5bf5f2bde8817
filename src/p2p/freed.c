#include "p2p/freed.h"

#include "core/settings.h"
#include "p2p/network.h"
#include "p2p/route.h"
#include "pipeline/progress.h"
#include "topology/node.h"

/* For a message that the host MPI is already carrying, which no MPI call can tell. */
#define IN_FLIGHT_SECONDS 1.0

/* What a receive can hope for, from the least to the most. */
enum prospect {
    PROSPECT_IN_FLIGHT, /* Its senders have finished, or the host MPI can do the rest alone. */
    PROSPECT_UNKNOWN,   /* A sender has no way to say whether it is late or gone. */
    PROSPECT_OPEN       /* A sender has yet to call MPI_Finalize, and will say when it has. */
};

static LIST_HEAD(, freed_receive) receives;

void freed_add(struct freed_receive *freed, const struct p2p_request *p2p, const struct view *view)
{
    *freed = (struct freed_receive){
        .listed = true, .from_any_source = p2p->peer == MPI_ANY_SOURCE, .view = view};
    if (offers_in_use && p2p->peer >= 0)
        (void)communicator_peer(p2p->communicator, p2p->peer, &freed->source);
    LIST_INSERT_HEAD(&receives, freed, link);
}

void freed_remove(struct freed_receive *freed)
{
    if (freed->listed)
        LIST_REMOVE(freed, link);
}

static enum prospect better(enum prospect one, enum prospect other)
{
    return one > other ? one : other;
}

static enum prospect prospect_on_node(int node_rank)
{
    if (node_notice(node_rank)->closing)
        return PROSPECT_IN_FLIGHT;
    return node_seems_dead(node_rank) ? PROSPECT_UNKNOWN : PROSPECT_OPEN;
}

static enum prospect prospect_from(const struct peer *source)
{
    if (node_notice(source->node_rank))
        return prospect_on_node(source->node_rank);
    const struct network_link *link = network_link_heard(source->rank);
    return !link ? PROSPECT_UNKNOWN : link->closing ? PROSPECT_IN_FLIGHT : PROSPECT_OPEN;
}

static enum prospect prospect_from_any(void)
{
    if (!node_own_notice())
        return PROSPECT_UNKNOWN;
    enum prospect best = job.node_size < job.size ? PROSPECT_UNKNOWN : PROSPECT_IN_FLIGHT;
    for (int rank = 0; rank < job.node_size && best != PROSPECT_OPEN; rank++)
        best = better(best, prospect_on_node(rank));
    return best;
}

/* From beyond the node, a small message comes whole. */
static enum prospect prospect_of(const struct freed_receive *freed)
{
    enum prospect prospect = freed->source            ? prospect_from(freed->source)
                             : freed->from_any_source ? prospect_from_any()
                                                      : PROSPECT_UNKNOWN;
    bool needs_gpumpi = view_on_device(freed->view) || freed->view->bytes > LARGEST_WHOLE;
    return prospect == PROSPECT_UNKNOWN && !needs_gpumpi ? PROSPECT_IN_FLIGHT : prospect;
}

/* Also says whether device memory depends on a sender that is unknown. */
static enum prospect best_prospect(bool *device_is_at_stake)
{
    enum prospect best = PROSPECT_IN_FLIGHT;
    *device_is_at_stake = false;
    job_lock();
    for (const struct freed_receive *each = LIST_FIRST(&receives); each && best != PROSPECT_OPEN;
         each = LIST_NEXT(each, link)) {
        enum prospect prospect = prospect_of(each);
        *device_is_at_stake |= prospect == PROSPECT_UNKNOWN && view_on_device(each->view);
        best = better(best, prospect);
    }
    job_unlock();
    return best;
}

void freed_finish(void)
{
    bool device_is_at_stake = false;
    enum prospect best = PROSPECT_OPEN;
    double since = 0;
    for (unsigned turns = 0; progress.freed; progress_turn(&turns)) {
        enum prospect last = best;
        best = best_prospect(&device_is_at_stake);
        double patience = best == PROSPECT_UNKNOWN ? settings.finalize_timeout : IN_FLIGHT_SECONDS;
        if (best == PROSPECT_OPEN || best != last)
            since = job_clock();
        else if (job_clock() - since > patience)
            break;
    }
    progress_settle();
    if (progress.freed && device_is_at_stake)
        error_warn("MPI_Finalize: a freed receive into device memory got no message in %g s, and "
                   "will get none; complete or cancel it, or raise GPUMPI_FINALIZE_TIMEOUT",
                   settings.finalize_timeout);
}
