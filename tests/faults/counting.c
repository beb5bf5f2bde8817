/* Sits between gpumpi and the host MPI, and counts some of gpumpi's questions. */
#include "counting.h"

#include <dlfcn.h>
#include <mpi.h>

static long long tests, translations;

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    static __typeof__(PMPI_Test) *next;
    if (!next)
        next = dlsym(RTLD_NEXT, "PMPI_Test");
    tests++;
    return next(request, flag, status);
}

int PMPI_Group_translate_ranks(MPI_Group from, int count, const int ranks[], MPI_Group to,
                               int translated[])
{
    __typeof__(PMPI_Group_translate_ranks) *next = dlsym(RTLD_NEXT, "PMPI_Group_translate_ranks");
    translations += count;
    return next(from, count, ranks, to, translated);
}

long long host_translation_count(void)
{
    return translations;
}

long long host_test_count(void)
{
    return tests;
}
