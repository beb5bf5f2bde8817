#include "intercept/communicators.h"

#include "coll/coll.h"
#include "core/job.h"
#include "p2p/p2p.h"
#include "pipeline/progress.h"
#include "topology/communicator.h"

static void note_handler_of(MPI_Comm comm)
{
    MPI_Errhandler handler;
    host.Comm_get_errhandler(comm, &handler);
    job_note_handler(handler);
    if (handler != MPI_ERRORS_ARE_FATAL)
        p2p_expect_handlers();
    host.Errhandler_free(&handler);
}

int communicators_made(const struct origin *origin, int result, MPI_Comm parent,
                       const MPI_Comm *made)
{
    struct communicator *record;
    if (result != MPI_SUCCESS || !made || *made == MPI_COMM_NULL)
        return result;
    /* It may have been given a handler at birth. */
    if (parent == MPI_COMM_NULL)
        note_handler_of(*made);
    int error = communicator_create(*made, parent, false, &record);
    if (!error)
        error = BLOCKING(communicator_look_for_outsiders(record));
    return error_raise(origin, error ? error : coll_adopt(record));
}

static int host_idup(MPI_Comm comm, const MPI_Info *info, MPI_Comm *made, MPI_Request *request)
{
#ifdef HOST_HAS_Comm_idup_with_info
    if (info)
        return host.Comm_idup_with_info(comm, *info, made, request);
#endif
    (void)info;
    return host.Comm_idup(comm, made, request);
}

int communicators_idup(const struct origin *origin, MPI_Comm comm, const MPI_Info *info,
                       MPI_Comm *made, MPI_Request *request)
{
    struct communicator *record = NULL;
    struct duplication *duplication;
    int error = coll_adopt_begin(comm, &duplication);
    if (!error)
        error = host_idup(comm, info, made, request);
    if (!error)
        error = communicator_create(*made, comm, true, &record);
    int later = coll_adopt_end(origin, duplication, error ? NULL : record, request);
    return error_raise(origin, error_first(error, later));
}

/* Threads may use a thread communicator at any thread level. */
int communicators_expect_threads(int result)
{
    job_expect_threads();
    return result;
}

int communicators_joined(const struct origin *origin, int result, MPI_Comm comm)
{
    return result != MPI_SUCCESS ? result : error_raise(origin, communicator_join_as_thread(comm));
}

int communicators_left(int result, MPI_Comm comm)
{
    if (result == MPI_SUCCESS)
        communicator_leave_as_thread(comm);
    return result;
}

int communicators_free(const struct origin *origin, MPI_Comm *comm, bool disconnect)
{
    if (comm)
        coll_abandon(*comm);
    return error_raise(origin, BLOCKING(communicator_free(comm, disconnect)));
}
