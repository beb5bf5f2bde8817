#include "intercept/lengths.h"

MPI_Count length_of_coordinates(MPI_Comm comm)
{
    int topology = MPI_UNDEFINED, dimensions = 0;
    if (comm != MPI_COMM_NULL)
        host.Topo_test(comm, &topology);
    if (topology == MPI_CART)
        host.Cartdim_get(comm, &dimensions);
    return dimensions;
}

MPI_Count length_from_last(const int *array, int entries)
{
    return array && entries > 0 ? array[entries - 1] : 0;
}

MPI_Count length_from_sum(const int *array, int entries)
{
    MPI_Count sum = 0;
    for (int index = 0; array && index < entries; index++)
        sum += array[index];
    return sum;
}

MPI_Count length_at_root(MPI_Comm comm, int root, int length)
{
    int rank = MPI_UNDEFINED;
    if (comm != MPI_COMM_NULL)
        host.Comm_rank(comm, &rank);
    return rank == root ? length : 0;
}
