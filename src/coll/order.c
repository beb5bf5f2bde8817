#include "coll/order.h"

#include <stdlib.h>

#include "pipeline/progress.h"

/* Those whose `opening` has not been seen to end, which holds their parent. Under the job lock. */
static LIST_HEAD(, order) opening_orders;

/* Hold the job lock. */
static void test_opening(struct order *order)
{
    int done = 0;
    if (!order->is_opening || (host.Test(&order->opening, &done, MPI_STATUS_IGNORE) == 0 && !done))
        return;
    if (order->awaits_tags)
        pair_tags_take_end(&order->tags);
    else
        team_open_end(&order->ballot.team);
    LIST_REMOVE(order, opening_link);
    order->is_opening = false;
}

/* The duplication that followed it has ended, so in effect that has too. */
void order_end_opening(struct order *order)
{
    for (unsigned turns = 0; order->is_opening; job_relax(&turns)) {
        job_lock();
        test_opening(order);
        job_unlock();
    }
}

/* An opening that has ended unseen would keep its tags on offer. */
static void test_openings(void)
{
    job_lock();
    for (struct order *order = LIST_FIRST(&opening_orders), *next; order; order = next) {
        next = LIST_NEXT(order, opening_link);
        test_opening(order);
    }
    job_unlock();
}

/* Returns whether one is still under way. */
static bool test_openings_on(MPI_Comm parent)
{
    bool any = false;
    job_lock();
    test_openings();
    for (struct order *order = LIST_FIRST(&opening_orders); order;
         order = LIST_NEXT(order, opening_link))
        any = any || order->parent == parent;
    job_unlock();
    return any;
}

static void release(struct attachment *attachment)
{
    struct order *order = (struct order *)attachment;
    order_end_opening(order);
    team_close(&order->ballot.team);
    pair_tags_give(&order->tags);
    free(order);
}

static int create(struct order **order)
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
    TRY(create(order));
    comm->attachments[ATTACHMENT_COLLECTIVES] = &(*order)->attachment;
    return 0;
}

static bool may_cooperate(const struct communicator *comm)
{
    return job.agreed && !comm->inter &&
           (family_cooperates(FAMILY_COLL) || family_cooperates(FAMILY_REDUCE));
}

static bool needs_ballot(struct communicator *comm)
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
    if (needs_ballot(comm))
        TRY(BLOCKING(team_open(&order->ballot.team, comm->handle, ballot_bytes(comm->size))));
    if (ballot_is_open(&order->ballot) || !communicator_is_in_world(comm))
        return 0;
    if (comm->handle == MPI_COMM_WORLD)
        pair_tags_start();
    test_openings();
    return BLOCKING(pair_tags_take(&order->tags, comm));
}

void coll_start(void)
{
    const MPI_Comm predefined[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    for (int index = 0; job.agreed && index < 2; index++) {
        struct communicator *comm;
        if (communicator_get(predefined[index], &comm) || coll_adopt(comm))
            error_stop("out of host memory at start-up");
    }
}

/* The host must not be polled here. Open MPI would go on with an earlier duplicate of the parent,
 * whose collectives would then come before this one's on some ranks only. */
int coll_adopt_begin(MPI_Comm parent, struct order **order)
{
    struct communicator *comm = communicator_find(parent);
    struct order *earlier = comm ? order_find(comm) : NULL;
    *order = NULL;
    if (!earlier)
        return 0;
    order_force(earlier);
    if (!earlier->cooperates)
        return 0;
    TRY(create(order));
    (*order)->cooperates = true;
    if (!communicator_is_in_world(comm))
        return 0;
    order_end_opening(earlier);
    (*order)->awaits_tags = !needs_ballot(comm);
    TRY((*order)->awaits_tags
            ? pair_tags_take_begin(&(*order)->tags, &earlier->tags, comm, &(*order)->opening)
            : team_open_begin(&(*order)->ballot.team, parent, ballot_bytes(comm->size),
                              &(*order)->opening));
    job_lock();
    (*order)->parent = parent;
    (*order)->is_opening = true;
    LIST_INSERT_HEAD(&opening_orders, *order, opening_link);
    job_unlock();
    return 0;
}

void coll_adopt_end(struct order *order, struct communicator *comm)
{
    if (order && comm)
        comm->attachments[ATTACHMENT_COLLECTIVES] = &order->attachment;
    else if (order)
        release(&order->attachment);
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
void coll_abandon(MPI_Comm comm, bool disconnect)
{
    for (unsigned turns = 0; test_openings_on(comm) && disconnect;)
        progress_turn(&turns);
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
