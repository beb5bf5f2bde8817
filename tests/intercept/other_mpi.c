/* A module that plays a program together with an MPI that gpumpi was not built for. */
#include <stdio.h>

int MPI_Init(void)
{
    return 0;
}

int PMPI_Get_version(void)
{
    return 0;
}

int PMPI_Init(void)
{
    return 0;
}

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Other MPI 9.9, with details");
    return 0;
}

int main(void)
{
    return MPI_Init();
}
