#include "p2p/held.h"

#include <stdlib.h>

#include "core/error.h"

static TAILQ_HEAD(, held) queue = TAILQ_HEAD_INITIALIZER(queue);

/* Received messages that the program holds a handle to. */
static struct map matched;

struct held *held_find(MPI_Comm comm, int source, int tag)
{
    for (struct held *held = TAILQ_FIRST(&queue); held; held = TAILQ_NEXT(held, link))
        if (held->communicator->handle == comm &&
            (source == MPI_ANY_SOURCE || source == held->status.MPI_SOURCE) &&
            (tag == MPI_ANY_TAG || tag == held->status.MPI_TAG))
            return held;
    return NULL;
}

void held_destroy(struct held *held)
{
    communicator_release(held->communicator);
    free(held);
}

int held_add(MPI_Comm comm, MPI_Message message, const MPI_Status *status, struct held **held)
{
    if (!(*held = malloc(sizeof **held)))
        return fail_no_memory();
    **held = (struct held){.message = message, .status = *status};
    int error = communicator_hold(comm, &(*held)->communicator);
    if (error)
        free(*held);
    else
        TAILQ_INSERT_TAIL(&queue, *held, link);
    return error;
}

int held_collect(MPI_Comm comm, const MPI_Status *status, struct held **held)
{
    do {
        int found = 0;
        MPI_Message message;
        MPI_Status next = {0}; /* MPICH leaves the cancelled flag as it finds it. */
        TRY(host.Improbe(status->MPI_SOURCE, MPI_ANY_TAG, comm, &found, &message, &next));
        if (!found)
            return fail(MPI_ERR_INTERN,
                        "the host MPI no longer has a message that it just reported");
        TRY(held_add(comm, message, &next, held));
    } while ((*held)->status.MPI_TAG != status->MPI_TAG);
    return 0;
}

int held_examine(struct held *held)
{
    if (held->message == MPI_MESSAGE_NULL || !offer_is_possible(&held->status))
        return 0;
    TRY(host.Mrecv(&held->content, OFFER_BYTES, MPI_BYTE, &held->message, MPI_STATUS_IGNORE));
    if (offer_is_genuine(&held->content))
        host.Status_set_elements_x(&held->status, MPI_BYTE, (MPI_Count)held->content.bytes);
    return 0;
}

void held_remove(struct held *held)
{
    TAILQ_REMOVE(&queue, held, link);
}

/* Only the host MPI can make a message handle, so an empty message to self stands in. Its send
 * is kept until it is received: freeing that early corrupts the requests of MPICH 4.0. */
static int make_handle(struct held *held, MPI_Message *message)
{
    if (host.Isend(NULL, 0, MPI_BYTE, 0, 1, job.self, &held->stand_in) != MPI_SUCCESS ||
        host.Mprobe(0, 1, job.self, message, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return fail(MPI_ERR_INTERN, "the host MPI could not make a message handle");
    return 0;
}

int held_match(struct held *held, MPI_Message *message)
{
    if (held->message != MPI_MESSAGE_NULL) {
        *message = held->message;
        held_remove(held);
        held_destroy(held);
        return 0;
    }
    TRY(map_reserve(&matched));
    TRY(make_handle(held, message));
    held_remove(held);
    return map_put(&matched, MAP_KEY(*message), held);
}

struct held *held_redeem(MPI_Message *message)
{
    struct held *held = map_remove(&matched, MAP_KEY(*message));
    if (held) {
        host.Mrecv(NULL, 0, MPI_BYTE, message, MPI_STATUS_IGNORE);
        host.Wait(&held->stand_in, MPI_STATUS_IGNORE);
    }
    return held;
}
