/* Sits between gpumpi and the host MPI, and counts how often gpumpi asks about a request. */
#include "counting.h"

#include <dlfcn.h>
#include <mpi.h>

static long long tests;

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    static __typeof__(PMPI_Test) *next;
    if (!next)
        next = dlsym(RTLD_NEXT, "PMPI_Test");
    tests++;
    return next(request, flag, status);
}

long long host_test_count(void)
{
    return tests;
}
