#include "p2p/truncation.h"

#include "core/error.h"

#ifdef OPEN_MPI
#define HOST_OVERRUNS true
#else
#define HOST_OVERRUNS false
#endif

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
#define HOST_RAISES_ON_WORLD true
#else
#define HOST_RAISES_ON_WORLD false
#endif

static bool errors_are_fatal(MPI_Comm comm)
{
    MPI_Errhandler handler;
    if (comm == MPI_COMM_NULL || host.Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
        return false;
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
    host.Errhandler_free(&handler);
    return fatal;
}

bool truncation_can_overrun(MPI_Comm comm)
{
    return HOST_OVERRUNS && !errors_are_fatal(comm);
}

int truncation_guarded_type(size_t bytes, MPI_Datatype *type)
{
    const size_t unit = (size_t)1 << 30;
    MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    int lengths[] = {(int)(bytes / unit), (int)(bytes % unit), 1};
    MPI_Aint displacements[] = {0, (MPI_Aint)(bytes - bytes % unit), (MPI_Aint)bytes + 1};
    if (bytes >= unit)
        TRY(host.Type_contiguous((int)unit, MPI_BYTE, &types[0]));
    int error = host.Type_create_struct(3, lengths, displacements, types, type);
    if (bytes >= unit)
        host.Type_free(&types[0]);
    return error ? error : host.Type_commit(type);
}

bool truncation_would_be_fatal(MPI_Comm comm)
{
    return HOST_RAISES_ON_WORLD && comm != MPI_COMM_WORLD && comm != MPI_COMM_NULL &&
           !errors_are_fatal(comm) && errors_are_fatal(MPI_COMM_WORLD);
}

int truncation_test(MPI_Request *request, int *done, MPI_Status *status)
{
    MPI_Errhandler handler;
    host.Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    host.Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int result = host.Test(request, done, status);
    host.Comm_set_errhandler(MPI_COMM_WORLD, handler);
    host.Errhandler_free(&handler);
    if (result == MPI_SUCCESS)
        return 0;

    int length;
    char text[MPI_MAX_ERROR_STRING];
    host.Error_class(result, &result);
    host.Error_string(result, text, &length);
    return fail(result, "buf: %.200s", text);
}
