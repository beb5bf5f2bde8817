#include "intercept/communicators.h"

#include "pipeline/progress.h"
#include "topology/communicator.h"

int communicators_made(const struct origin *origin, int result, MPI_Comm parent,
                       const MPI_Comm *made)
{
    struct communicator *record;
    if (result != MPI_SUCCESS || !made || *made == MPI_COMM_NULL)
        return result;
    return error_raise(origin, communicator_create(*made, parent, false, &record));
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
    struct communicator *record;
    TRY(host_idup(comm, info, made, request));
    return error_raise(origin, communicator_create(*made, comm, true, &record));
}

int communicators_free(const struct origin *origin, MPI_Comm *comm, bool disconnect)
{
    return error_raise(origin, BLOCKING(communicator_free(comm, disconnect)));
}
