/* Linked ahead of the host MPI, it counts windows and fails some calls on them. */
#include <dlfcn.h>
#include <mpi.h>

#include "refusing_host.h"

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static enum refusal refused;
static int windows;

void host_refuse(enum refusal calls)
{
    refused = calls;
}

int host_open_windows(void)
{
    return windows;
}

int PMPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    windows++;
    return NEXT(PMPI_Win_create_dynamic)(info, comm, win);
}

int PMPI_Win_free(MPI_Win *win)
{
    int result = NEXT(PMPI_Win_free)(win);
    windows -= result == MPI_SUCCESS;
    return result;
}

int PMPI_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    return refused == REFUSE_ATTACH ? MPI_ERR_RMA_ATTACH : NEXT(PMPI_Win_attach)(win, base, size);
}

int PMPI_Win_lock_all(int assertions, MPI_Win win)
{
    return refused == REFUSE_LOCK_ALL ? MPI_ERR_OTHER : NEXT(PMPI_Win_lock_all)(assertions, win);
}
