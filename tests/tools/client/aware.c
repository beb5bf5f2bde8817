/* Looks for CUDA support as NVIDIA's samples do: in mpi-ext.h, and then by the query. */
#include <mpi.h>

#include <mpi-ext.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
#if defined MPIX_CUDA_AWARE_SUPPORT && MPIX_CUDA_AWARE_SUPPORT
    if (MPIX_Query_cuda_support() == 1)
        puts("aware when compiled and when run");
#endif
#if defined OPEN_MPI && !defined OMPI_HAVE_MPI_EXT
#error "the host's mpi-ext.h was left out"
#endif
    return MPI_Finalize();
}
