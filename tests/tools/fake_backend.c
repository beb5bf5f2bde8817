/* Makes the host MPI look like the one that FAKE_MPI names, over a UCX with CUDA support: this
 * library has the name of UCX's CUDA module, comes before libmpi, and lets MPI_Send and MPI_Recv
 * take device memory. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#if MPI_VERSION >= 4
#define SEND PMPI_Send_c
#define RECV PMPI_Recv_c
#define SUFFIX "_c"
typedef MPI_Count count_type;
#else
#define SEND PMPI_Send
#define RECV PMPI_Recv
#define SUFFIX ""
typedef int count_type;
#endif

int PMPI_Get_library_version(char *version, int *length)
{
    const char *name = getenv("FAKE_MPI");
    *length = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "%s", name ? name : "Unknown");
    return MPI_SUCCESS;
}

/* Returns a host copy of a device buffer, or NULL for any other. */
static void *download(const void *buffer, count_type count, MPI_Datatype type, size_t *bytes)
{
    struct cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, buffer) || attributes.type != cudaMemoryTypeDevice)
        return NULL;
    MPI_Aint start, extent;
    PMPI_Type_get_extent(type, &start, &extent);
    *bytes = (size_t)extent * (size_t)count;
    void *copy = malloc(*bytes);
    cudaMemcpy(copy, buffer, *bytes, cudaMemcpyDeviceToHost);
    return copy;
}

int SEND(const void *buffer, count_type count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    __typeof__(SEND) *next = dlsym(RTLD_NEXT, "PMPI_Send" SUFFIX);
    size_t bytes;
    void *copy = download(buffer, count, type, &bytes);
    int result = next(copy ? copy : buffer, count, type, dest, tag, comm);
    free(copy);
    return result;
}

int RECV(void *buffer, count_type count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
         MPI_Status *status)
{
    __typeof__(RECV) *next = dlsym(RTLD_NEXT, "PMPI_Recv" SUFFIX);
    size_t bytes;
    void *copy = download(buffer, count, type, &bytes);
    int result = next(copy ? copy : buffer, count, type, source, tag, comm, status);
    if (copy) {
        cudaMemcpy(buffer, copy, bytes, cudaMemcpyHostToDevice);
        cudaDeviceSynchronize();
    }
    free(copy);
    return result;
}
