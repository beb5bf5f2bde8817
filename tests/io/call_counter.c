/* Linked ahead of the host MPI, it sees some of the calls that gpumpi makes. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stddef.h>

#include "call_counter.h"

static int calls;
static void (*_Atomic before_test)(void);

int calls_with_an_offset(void)
{
    return calls;
}

void before_next_test(void (*function)(void))
{
    before_test = function;
}

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    void (*function)(void) = atomic_exchange(&before_test, NULL);
    if (function)
        function();
    return ((__typeof__(PMPI_Test) *)dlsym(RTLD_NEXT, "PMPI_Test"))(request, flag, status);
}

#define COUNTED(name, count_type)                                                                  \
    int name(MPI_File file, MPI_Offset offset, const void *data, count_type count,                 \
             MPI_Datatype type, MPI_Request *request)                                              \
    {                                                                                              \
        calls++;                                                                                   \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(file, offset, data, count, type,      \
                                                             request);                             \
    }

COUNTED(PMPI_File_iwrite_at_all, int)
#if MPI_VERSION >= 4
COUNTED(PMPI_File_iwrite_at_all_c, MPI_Count)
#endif
