#include "p2p/unexpected.h"

#include "core/error.h"
#include "core/recycler.h"
#include "p2p/network.h"
#include "p2p/node_receiver.h"
#include "topology/node.h"

TAILQ_HEAD(unexpected_queue, unexpected);

size_t unexpected_count;

static struct recycler spare_records, spare_queues;

/* By the record of their communicator, which they hold. None is empty. */
static struct map queues;

/* Messages that the program holds a handle to. */
static struct map matched;

struct unexpected *unexpected_search(MPI_Comm comm, int source, int tag)
{
    const struct communicator *communicator = communicator_find(comm);
    struct unexpected_queue *queue = communicator ? map_get(&queues, MAP_KEY(communicator)) : NULL;
    for (struct unexpected *each = queue ? TAILQ_FIRST(queue) : NULL; each;
         each = TAILQ_NEXT(each, link))
        if (status_matches(&each->status, source, tag))
            return each;
    return NULL;
}

void unexpected_destroy(struct unexpected *record)
{
    communicator_release(record->communicator);
    recycler_give(&spare_records, record);
}

static int enqueue(struct unexpected *record)
{
    struct unexpected_queue *queue = map_get(&queues, MAP_KEY(record->communicator));
    if (!queue) {
        TRY(map_reserve(&queues));
        if (!(queue = recycler_take(&spare_queues, sizeof *queue)))
            return fail_no_memory();
        TAILQ_INIT(queue);
        map_put(&queues, MAP_KEY(record->communicator), queue);
    }
    TAILQ_INSERT_TAIL(queue, record, link);
    unexpected_count++;
    return 0;
}

void unexpected_remove(struct unexpected *record)
{
    struct unexpected_queue *queue = map_get(&queues, MAP_KEY(record->communicator));
    TAILQ_REMOVE(queue, record, link);
    unexpected_count--;
    if (TAILQ_EMPTY(queue))
        recycler_give(&spare_queues, map_remove(&queues, MAP_KEY(record->communicator)));
}

int unexpected_add(MPI_Comm comm, MPI_Message message, const MPI_Status *status,
                   struct unexpected **record)
{
    struct unexpected *added = *record = recycler_take(&spare_records, sizeof **record);
    if (!added)
        return fail_no_memory();
    added->communicator = NULL;
    added->message = message;
    added->status = *status;
    int error = communicator_hold(comm, &added->communicator);
    if (error || (error = enqueue(added)))
        unexpected_destroy(added);
    return error;
}

int unexpected_collect(MPI_Comm comm, const MPI_Status *status, struct unexpected **record)
{
    do {
        int found = 0;
        MPI_Message message;
        MPI_Status next = {0}; /* MPICH leaves the cancelled flag as it finds it. */
        TRY(host.Improbe(status->MPI_SOURCE, MPI_ANY_TAG, comm, &found, &message, &next));
        if (!found)
            return fail(MPI_ERR_INTERN,
                        "the host MPI no longer has a message that it just reported");
        TRY(unexpected_add(comm, message, &next, record));
    } while ((*record)->status.MPI_TAG != status->MPI_TAG);
    return 0;
}

static int receive_content(struct unexpected *record)
{
    const struct offer *offer = &record->content;
    TRY(host.Mrecv(&record->content, OFFER_BYTES, MPI_BYTE, &record->message, MPI_STATUS_IGNORE));
    if (!offer_is_genuine(offer))
        return 0;
    host.Status_set_elements_x(&record->status, MPI_BYTE, (MPI_Count)offer->bytes);
    if (offer->handoff)
        node_receiver_announce(offer->handoff, RECEIVER_PROBED);
    else
        network_notify(offer);
    return 0;
}

/* Receiving an offer tells its sender that it has matched, before this rank knows whose it is. The
 * notice keeps a synchronous send from completing meanwhile. */
int unexpected_examine(struct unexpected *record)
{
    struct notice *notice = node_own_notice();
    if (record->message == MPI_MESSAGE_NULL || !offer_is_possible(&record->status))
        return 0;
    if (notice)
        notice->examining = true;
    int error = receive_content(record);
    if (notice)
        notice->examining = false;
    return error;
}

/* Only the host MPI can make a message handle, so an empty message to self stands in. Its send
 * is kept until it is received: freeing that early corrupts the requests of MPICH 4.0. */
static int make_handle(struct unexpected *record, MPI_Message *message)
{
    if (host.Isend(NULL, 0, MPI_BYTE, 0, 1, job.self, &record->stand_in) != MPI_SUCCESS ||
        host.Mprobe(0, 1, job.self, message, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return fail(MPI_ERR_INTERN, "the host MPI could not make a message handle");
    return 0;
}

int unexpected_match(struct unexpected *record, MPI_Message *message)
{
    TRY(map_reserve(&matched));
    if (record->message != MPI_MESSAGE_NULL)
        *message = record->message;
    else
        TRY(make_handle(record, message));
    unexpected_remove(record);
    return map_put(&matched, MAP_KEY(*message), record);
}

struct unexpected *unexpected_redeem(MPI_Message *message)
{
    struct unexpected *record = map_remove(&matched, MAP_KEY(*message));
    if (record && record->message == MPI_MESSAGE_NULL) {
        host.Mrecv(NULL, 0, MPI_BYTE, message, MPI_STATUS_IGNORE);
        host.Wait(&record->stand_in, MPI_STATUS_IGNORE);
    }
    return record;
}
