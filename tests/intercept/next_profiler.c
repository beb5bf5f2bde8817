/* A profiler that uses no PMPI name for the calls that it wraps, but asks the loader for the next
 * definition. Linked to a program, it would take those calls round gpumpi if it were put first. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int MPI_Init(int *argc, char ***argv)
{
    int rank, code = NEXT(MPI_Init)(argc, argv);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("profiled: Init on rank %d\n", rank);
    return code;
}
