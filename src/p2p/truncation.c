#include "p2p/truncation.h"

#include "core/error.h"
#include "core/quirks.h"

bool truncation_can_overrun(MPI_Comm comm)
{
    return quirks.truncation_overruns && !error_is_fatal_on(comm);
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
    return quirks.completion_errors_go_to_world && comm != MPI_COMM_WORLD &&
           comm != MPI_COMM_NULL && !error_is_fatal_on(comm) && error_is_fatal_on(MPI_COMM_WORLD);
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
