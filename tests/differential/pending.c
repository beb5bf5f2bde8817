/* The nonblocking operations of all ranks, and the step that completes some of them. */
#include <stdlib.h>

#include "program.h"

#define SLOTS 96
/* Enough for the halves that are still to be started, and one more step. */
#define RESERVE (32 + MAX_RANKS)

static struct slot {
    struct operation operation; /* first, so that its address is the slot's */
    enum {
        FREE,
        STARTED,
        READY
    } state;
    int rank;
} slots[SLOTS];
static int used;

bool pending_has_room(void)
{
    return used + RESERVE <= SLOTS;
}

struct operation *pending_add(int rank)
{
    struct slot *slot = slots;
    while (slot->state != FREE)
        slot++;
    slot->state = STARTED;
    slot->rank = rank;
    used++;
    return &slot->operation;
}

void pending_ready(struct operation *operation)
{
    ((struct slot *)operation)->state = READY;
}

enum form {
    WAIT,
    TEST,
    GET_STATUS,
    WAITANY,
    TESTANY,
    WAITSOME,
    TESTSOME,
    WAITALL,
    TESTALL,
    FORMS
};

/* One call of the form. Lists what it completed and returns how many that is. */
static int call_form(enum form form, int count, int finished, MPI_Request *requests, int *indices,
                     MPI_Status *statuses)
{
    int done = 1;
    for (int i = 0; i < count; i++)
        indices[i] = finished + i;
    switch (form) {
    case WAIT:
        MPI_Wait(&requests[finished], statuses);
        break;
    case TEST:
        MPI_Test(&requests[finished], &done, statuses);
        break;
    case GET_STATUS:
        MPI_Request_get_status(requests[finished], &done, statuses);
        if (done)
            MPI_Wait(&requests[finished], MPI_STATUS_IGNORE);
        break;
    case WAITANY:
        MPI_Waitany(count, requests, indices, statuses);
        break;
    case TESTANY:
        MPI_Testany(count, requests, indices, &done, statuses);
        break;
    case WAITSOME:
        MPI_Waitsome(count, requests, &done, indices, statuses);
        break;
    case TESTSOME:
        MPI_Testsome(count, requests, &done, indices, statuses);
        break;
    case WAITALL:
        MPI_Waitall(count, requests, statuses);
        return count;
    default:
        MPI_Testall(count, requests, &done, statuses);
        return done ? count : 0;
    }
    return done;
}

static void complete(enum form form, struct operation **operations, int count)
{
    MPI_Request requests[SLOTS];
    MPI_Status statuses[SLOTS];
    int indices[SLOTS] = {0};
    for (int i = 0; i < count; i++)
        requests[i] = operations[i]->request;
    for (int finished = 0; finished < count;) {
        int done = call_form(form, count, finished, requests, indices, statuses);
        if (!EXPECT(done >= 0 && (done == 0 || indices[0] != MPI_UNDEFINED)))
            abort();
        for (int i = 0; i < done; i++, finished++) {
            operations[indices[i]]->status = statuses[i];
            operation_completed(operations[indices[i]]);
        }
    }
    for (int i = 0; i < count; i++) {
        EXPECT(requests[i] ==
               (operations[i]->persistent ? operations[i]->request : MPI_REQUEST_NULL));
        operation_describe(operations[i], ", form %d", form);
        operation_end(operations[i]);
    }
}

void step_complete(int rank, bool all)
{
    struct operation *chosen[SLOTS];
    int count = 0;
    for (int i = 0; i < SLOTS; i++) {
        if (slots[i].state == READY && slots[i].rank == rank && (all || chance(70))) {
            chosen[count++] = &slots[i].operation;
            slots[i].state = FREE;
            used--;
        }
    }
    enum form form = draw(FORMS);
    /* MPICH 4.0.2 and 5.0.2 misreport a persistent collective in calls on arrays, or fail. */
    for (int i = 0; i < count && test_mpi_is("MPICH"); i++)
        if (chosen[i]->persistent && chosen[i]->collective && form > GET_STATUS)
            form = form % 2 ? WAIT : TEST;
    if (rank == test_rank)
        complete(form, chosen, count);
}
