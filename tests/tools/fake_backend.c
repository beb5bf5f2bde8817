/* Makes the host MPI look like the one that FAKE_MPI names, over a UCX with CUDA support: this
 * library has the name of UCX's CUDA module, comes before libmpi, and lets MPI_Send, MPI_Recv and
 * one MPI_Send_init of bytes take device memory. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if MPI_VERSION >= 4
#define SEND PMPI_Send_c
#define RECV PMPI_Recv_c
#define SEND_INIT PMPI_Send_init_c
#define SUFFIX "_c"
typedef MPI_Count count_type;
#else
#define SEND PMPI_Send
#define RECV PMPI_Recv
#define SEND_INIT PMPI_Send_init
#define SUFFIX ""
typedef int count_type;
#endif

/* Open MPI's record of the messaging layer that it chose, which a real one fills in. */
struct {
    int version[3];
    char unused[72];
    char name[64];
    char rest[1024];
} mca_pml_base_selected_component;

int PMPI_Get_library_version(char *version, int *length)
{
    const char *layer = getenv("FAKE_PML");
    mca_pml_base_selected_component.version[0] = 2;
    mca_pml_base_selected_component.version[1] = 1;
    snprintf(mca_pml_base_selected_component.name, sizeof mca_pml_base_selected_component.name,
             "%s", layer ? layer : "ucx");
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
    int device = -1;
    if (cudaGetDevice(&device) || device != attributes.device) {
        fputs("the buffer's context is not current\n", stderr);
        abort();
    }
    MPI_Aint start, extent;
    PMPI_Type_get_extent(type, &start, &extent);
    *bytes = (size_t)extent * (size_t)count;
    void *copy = malloc(*bytes);
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMemcpyAsync(copy, buffer, *bytes, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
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

static struct {
    const void *buffer;
    void *copy;
    count_type count;
    MPI_Request request;
} persistent;

int SEND_INIT(const void *buffer, count_type count, MPI_Datatype type, int dest, int tag,
              MPI_Comm comm, MPI_Request *request)
{
    __typeof__(SEND_INIT) *next = dlsym(RTLD_NEXT, "PMPI_Send_init" SUFFIX);
    size_t bytes;
    void *copy = download(buffer, count, type, &bytes);
    int result = next(copy ? copy : buffer, count, type, dest, tag, comm, request);
    if (copy)
        persistent = (__typeof__(persistent)){buffer, copy, count, *request};
    return result;
}

int PMPI_Start(MPI_Request *request)
{
    __typeof__(PMPI_Start) *next = dlsym(RTLD_NEXT, "PMPI_Start");
    size_t bytes = 0;
    void *now = persistent.copy && *request == persistent.request
                    ? download(persistent.buffer, persistent.count, MPI_BYTE, &bytes)
                    : NULL;
    if (now)
        memcpy(persistent.copy, now, bytes);
    free(now);
    return next(request);
}
