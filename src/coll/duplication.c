#include "coll/duplication.h"

#include <stdlib.h>

#include "coll/order.h"
#include "core/quirks.h"
#include "pipeline/progress.h"
#include "pipeline/request.h"

struct duplication {
    struct request request; /* first, so that its callbacks find the rest */
    MPI_Comm parent;
    struct order *order; /* the duplicate's, if its ranks cooperate */
    enum {
        AGREES_ON_NOTHING,
        AGREES_ON_BALLOT,
        AGREES_ON_TAGS
    } subject;
    MPI_Request agreement;
    LIST_ENTRY(duplication) link;
};

/* Under the job lock. The count may be read without it. */
static LIST_HEAD(, duplication) under_way;
static atomic_int under_way_count;

bool duplication_could_overtake(const struct communicator *comm)
{
    if (!quirks.duplication_starts_collectives_late || !under_way_count)
        return false;
    job_lock();
    const struct duplication *each = LIST_FIRST(&under_way);
    while (each && each->parent != comm->handle)
        each = LIST_NEXT(each, link);
    job_unlock();
    return each != NULL;
}

static int begin_agreement(struct duplication *duplication, struct communicator *parent)
{
    struct order *earlier = order_find(parent);
    if (!earlier->cooperates)
        return 0;
    TRY(order_create(&duplication->order));
    struct order *order = duplication->order;
    order->cooperates = true;
    if (!communicator_is_in_world(parent))
        return 0;
    bool votes = order_needs_ballot(parent);
    TRY(votes
            ? team_open_begin(&order->ballot.team, parent->handle, ballot_bytes(parent->size),
                              &duplication->agreement)
            : pair_tags_take_begin(&order->tags, &earlier->tags, parent, &duplication->agreement));
    duplication->subject = votes ? AGREES_ON_BALLOT : AGREES_ON_TAGS;
    return 0;
}

/* Forcing polls the host, but only for unsettled calls. Where that would let an earlier duplication
 * overtake this one, there are none. */
int coll_adopt_begin(MPI_Comm parent, struct duplication **begun)
{
    struct duplication *duplication = *begun = malloc(sizeof **begun);
    if (!duplication)
        return fail_no_memory();
    *duplication = (struct duplication){.parent = parent, .agreement = MPI_REQUEST_NULL};
    job_lock();
    LIST_INSERT_HEAD(&under_way, duplication, link);
    under_way_count++;
    job_unlock();
    struct communicator *comm = communicator_find(parent);
    if (!comm || !order_find(comm))
        return 0;
    order_force(order_find(comm));
    return begin_agreement(duplication, comm);
}

static bool awaits_agreement(struct request *request)
{
    struct duplication *duplication = (struct duplication *)request;
    int done = 0;
    return host.Test(&duplication->agreement, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;
}

static int finish(struct request *request)
{
    struct duplication *duplication = (struct duplication *)request;
    int error =
        duplication->subject ? progress_wait(&duplication->agreement, MPI_STATUS_IGNORE) : 0;
    if (duplication->subject == AGREES_ON_TAGS)
        pair_tags_take_end(&duplication->order->tags);
    else if (duplication->subject == AGREES_ON_BALLOT)
        team_open_end(&duplication->order->ballot.team);
    job_lock();
    LIST_REMOVE(duplication, link);
    under_way_count--;
    job_unlock();
    return error;
}

static void destroy(struct request *request)
{
    free(request);
}

int coll_adopt_end(const struct origin *origin, struct duplication *duplication,
                   struct communicator *comm, const MPI_Request *request)
{
    static const struct request_kind kind = {
        .finish = finish, .is_held_up = awaits_agreement, .destroy = destroy};
    if (!duplication)
        return 0;
    struct attachment *attachment = duplication->order ? &duplication->order->attachment : NULL;
    duplication->request = (struct request){.kind = &kind, .origin = *origin};
    if (comm)
        comm->attachments[ATTACHMENT_COLLECTIVES] = attachment;
    int error = comm ? request_track(&duplication->request, *request) : 0;
    if (comm && !error)
        return 0;
    finish(&duplication->request);
    destroy(&duplication->request);
    if (!comm && attachment)
        attachment->release(attachment);
    return error;
}
