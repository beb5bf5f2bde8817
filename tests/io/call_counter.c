/* Linked ahead of the host MPI, it counts the calls of MPI_File_iwrite_at_all that gpumpi makes. */
#include <dlfcn.h>
#include <mpi.h>

#include "call_counter.h"

static int calls;

int calls_with_an_offset(void)
{
    return calls;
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
