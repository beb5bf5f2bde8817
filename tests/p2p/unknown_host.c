/* Linked before libmpi, it makes the host MPI one that gpumpi knows nothing about. */
#include <stdio.h>

int PMPI_Get_library_version(char *version, int *length);

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Unknown MPI 1.0");
    return 0;
}
