/* Breaks one call of four families, each in its own way, for gpumpi-check to find. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

/* A cache keyed on the address, which hears of a free only by standing in for it. */
static const void *cached_address;
static unsigned long long cached_allocation;

cudaError_t cudaFree(void *devPtr)
{
    __typeof__(cudaFree) *next = dlsym(RTLD_NEXT, "cudaFree");
    cached_address = NULL;
    return next(devPtr);
}

CUresult cuMemFree_v2(CUdeviceptr dptr)
{
    __typeof__(cuMemFree_v2) *next = dlsym(RTLD_NEXT, "cuMemFree_v2");
    cached_address = NULL;
    return next(dptr);
}

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    __typeof__(MPI_Send) *next = dlsym(RTLD_NEXT, "MPI_Send");
    __typeof__(cuPointerGetAttribute) *ask = dlsym(RTLD_NEXT, "cuPointerGetAttribute");
    unsigned long long allocation = 0;
    ask(&allocation, CU_POINTER_ATTRIBUTE_BUFFER_ID, (CUdeviceptr)buf);
    int stale = buf && buf == cached_address && allocation != cached_allocation;
    cached_address = buf;
    cached_allocation = allocation;
    return next(buf, count - stale, type, dest, tag, comm);
}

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
