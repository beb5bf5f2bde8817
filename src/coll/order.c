#include "coll/order.h"

#include <stdlib.h>

#include "pipeline/progress.h"

static void release(struct attachment *attachment)
{
    struct order *order = (struct order *)attachment;
    team_close(&order->ballot.team);
    pair_tags_give(&order->tags);
    free(order);
}

int order_create(struct order **order)
{
    if (!(*order = calloc(1, sizeof **order)))
        return fail(MPI_ERR_NO_MEM, "comm: no host memory for its record");
    (*order)->attachment.release = release;
    TAILQ_INIT(&(*order)->unsettled);
    return 0;
}

int order_get(struct communicator *comm, struct order **order)
{
    if ((*order = order_find(comm)))
        return 0;
    TRY(order_create(order));
    comm->attachments[ATTACHMENT_COLLECTIVES] = &(*order)->attachment;
    return 0;
}

static bool may_cooperate(const struct communicator *comm)
{
    return job.agreed && !comm->inter &&
           (family_cooperates(FAMILY_COLL) || family_cooperates(FAMILY_REDUCE));
}

bool order_needs_ballot(struct communicator *comm)
{
    return comm->size <= BALLOT_MOST_RANKS && communicator_is_on_node(comm);
}

int coll_adopt(struct communicator *comm)
{
    struct order *order;
    if (!may_cooperate(comm))
        return 0;
    TRY(order_get(comm, &order));
    order->cooperates = true;
    if (order_needs_ballot(comm))
        TRY(BLOCKING(team_open(&order->ballot.team, comm->handle, ballot_bytes(comm->size))));
    if (ballot_is_open(&order->ballot) || !communicator_is_in_world(comm))
        return 0;
    if (comm->handle == MPI_COMM_WORLD)
        pair_tags_start();
    return BLOCKING(pair_tags_take(&order->tags, comm));
}

void coll_start(void)
{
    const MPI_Comm predefined[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    for (int index = 0; index < 2; index++) {
        struct communicator *comm;
        if (communicator_get(predefined[index], &comm) || coll_adopt(comm))
            error_stop("out of host memory at start-up");
    }
}

static struct order *order_of(MPI_Comm handle)
{
    struct communicator *comm = communicator_find(handle);
    return comm ? order_find(comm) : NULL;
}

void coll_settle(MPI_Comm comm)
{
    struct order *order = progress_is_idle() ? NULL : order_of(comm);
    if (order)
        order_await(order);
}

/* Programs rely on MPI_Comm_free not waiting for the other ranks, so its drain does the settling.
 */
void coll_abandon(MPI_Comm comm)
{
    struct order *order = order_of(comm);
    if (order && comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF)
        order->cooperates = false;
}

void order_await(const struct order *order)
{
    for (unsigned turns = 0; !order_is_settled(order);)
        progress_turn(&turns);
}

void order_force(struct order *order)
{
    order->is_forced = true;
    order_await(order);
    order->is_forced = false;
}

void order_enter(struct order *order, struct turn *turn)
{
    job_lock();
    turn->queued = true;
    TAILQ_INSERT_TAIL(&order->unsettled, turn, link);
    order->unsettled_count++;
    job_unlock();
}

void order_leave(struct order *order, struct turn *turn)
{
    if (!turn->queued)
        return;
    job_lock();
    turn->queued = false;
    TAILQ_REMOVE(&order->unsettled, turn, link);
    order->unsettled_count--;
    job_unlock();
}
