/* Uses a stream call of gpumpi's if that has been preloaded. It is not linked with gpumpi. */
#include <mpi-ext.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (!MPIX_Startall_enqueue)
        puts("no stream calls");
    else if (MPIX_Startall_enqueue(0, NULL, MPIX_STREAM_NULL) != MPI_SUCCESS)
        puts("refused the null stream");
    return MPI_Finalize();
}
