/* Breaks one call of three families, each in its own way, for gpumpi-check to find. */
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm)
{
    __typeof__(MPI_Bcast) *next = dlsym(RTLD_NEXT, "MPI_Bcast");
    return next(buffer, count - 1, type, root, comm);
}

int MPI_Reduce_scatter_block(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm)
{
    (void)in, (void)out, (void)count, (void)type, (void)op, (void)comm;
    _exit(1);
}

int MPI_File_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file)
{
    (void)comm, (void)name, (void)mode, (void)info, (void)file;
    return pause();
}
