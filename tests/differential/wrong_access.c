/* One-sided calls that every host refuses. The trace gets the class and the handler's calls. */
#include "program.h"

enum fault {
    FAULT_NO_EPOCH,
    FAULT_OWN_COUNT,
    FAULT_TARGET_COUNT,
    FAULT_OWN_TYPE,
    FAULT_TARGET_TYPE,
    FAULT_UNCOMMITTED_TYPE,
    FAULT_RANK,
    FAULT_DISPLACEMENT,
    FAULTS
};

struct wrong_access {
    int own_count, rank, count;
    MPI_Aint displacement;
    MPI_Datatype own_type, type;
};

static int handled;

static void count_error(MPI_Win *win, int *code, ...)
{
    (void)win, (void)code;
    handled++;
}

#define ARGUMENTS own, a.own_count, a.own_type, a.rank, a.displacement, a.count, a.type

static int attempt(int verb, void *own, struct wrong_access a, MPI_Win win)
{
    MPI_Request request;
    switch (verb) {
    case 0:
        return MPI_Put(ARGUMENTS, win);
    case 1:
        return MPI_Get(ARGUMENTS, win);
    case 2:
        return MPI_Accumulate(ARGUMENTS, MPI_SUM, win);
    case 3:
        return MPI_Rput(ARGUMENTS, win, &request);
    default:
        return MPI_Rget(ARGUMENTS, win, &request);
    }
}

void operation_access_wrongly(struct operation *operation, void *own, int target, MPI_Win win)
{
    enum fault fault = draw(FAULTS);
    int verb = draw(5);
    MPI_Datatype uncommitted;
    MPI_Errhandler handler;
    MPI_Type_contiguous(1, MPI_UNSIGNED, &uncommitted);
    struct wrong_access access = {
        .own_count = fault == FAULT_OWN_COUNT ? -1 : 1,
        .rank = fault == FAULT_RANK ? test_ranks : target,
        .count = fault == FAULT_TARGET_COUNT ? -1 : 1,
        .displacement = fault == FAULT_DISPLACEMENT ? -1 : 0,
        .own_type = fault == FAULT_OWN_TYPE ? MPI_DATATYPE_NULL : MPI_UNSIGNED,
        .type = fault == FAULT_TARGET_TYPE ? MPI_DATATYPE_NULL : MPI_UNSIGNED};
    if (fault == FAULT_UNCOMMITTED_TYPE)
        access.own_type = uncommitted;

    MPI_Win_create_errhandler(count_error, &handler);
    /* MPICH 5.0.2 returns success once a handler of the program's has run. */
    MPI_Win_set_errhandler(win, test_mpi_is("MPICH 5") ? MPI_ERRORS_RETURN : handler);
    handled = 0;
    if (fault != FAULT_NO_EPOCH)
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    int class = test_error_class(attempt(verb, own, access, win));
    if (fault != FAULT_NO_EPOCH)
        MPI_Win_unlock(target, win);
    EXPECT(class != MPI_SUCCESS);
    operation_describe(operation, ", fault %d of call %d: class %d, handled %d", fault, verb, class,
                       handled);
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    MPI_Type_free(&uncommitted);
    MPI_Barrier(MPI_COMM_WORLD);
}
