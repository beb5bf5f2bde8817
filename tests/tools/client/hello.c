#include <gpumpi.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int wrong = gpumpi_memory_kind(&argc) != GPUMPI_MEMORY_HOST;
    MPI_Finalize();
    return wrong;
}
