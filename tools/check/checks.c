#include "checks.h"

#include <cuda.h>
#include <dlfcn.h>
#include <err.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sequence.h"

#define WORLD MPI_COMM_WORLD

enum {
    /* Some MPIs copy a derived type element by element, at microseconds each. */
    FEW = 1 << 10,
    MANY = 1 << 19
};

static struct buffer blank(const struct trial *t, int blocks)
{
    return buffer_get(t->kind, sizeof(int) * (size_t)t->count * (size_t)blocks);
}

static struct buffer block(const struct trial *t, struct buffer buffer, int index)
{
    size_t bytes = sizeof(int) * (size_t)t->count;
    return buffer_slice(buffer, bytes * (size_t)index, bytes);
}

/* Rank r's own data is the sequence with base r + 1. */
static struct buffer own(const struct trial *t)
{
    struct buffer buffer = blank(t, 1);
    write_sequence(buffer, t->rank + 1);
    return buffer;
}

static void shift(const struct trial *t, const void *out, void *in, int count, MPI_Datatype type)
{
    MPI_Request request;
    MPI_Irecv(in, count, type, t->left, 0, WORLD, &request);
    MPI_Send(out, count, type, t->right, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static bool send_and_receive(const struct trial *t)
{
    struct buffer in = blank(t, 1);
    shift(t, own(t).mpi, in.mpi, t->count, MPI_INT);
    return holds_sequence(in, t->left + 1);
}

static bool vector_type(const struct trial *t)
{
    struct buffer in = blank(t, 1);
    MPI_Datatype type;
    MPI_Type_vector(t->count / 2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    shift(t, own(t).mpi, in.mpi, 1, type);
    MPI_Type_free(&type);
    return holds_strided(in, t->left + 1, 1, 2);
}

static bool host_and_device_type(const struct trial *t)
{
    struct buffer data = t->rank == 0 ? own(t) : blank(t, 1);
    int on_host = t->rank == 0 ? 42 : 0;
    MPI_Aint addresses[2];
    MPI_Get_address(&on_host, &addresses[0]);
    MPI_Get_address(data.mpi, &addresses[1]);
    MPI_Datatype type;
    MPI_Type_create_hindexed(2, (int[]){1, t->count}, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (t->rank > 0)
        MPI_Recv(MPI_BOTTOM, 1, type, t->left, 0, WORLD, MPI_STATUS_IGNORE);
    if (t->right > 0)
        MPI_Send(MPI_BOTTOM, 1, type, t->right, 0, WORLD);
    MPI_Type_free(&type);
    return on_host == 42 && holds_sequence(data, 1);
}

/* Some MPIs learn of a free only by exporting their own cudaFree and cuMemFree. A program with a
 * static CUDA runtime, or with CUDA before MPI on its link line, goes round those, as this does. */
static void free_unseen(void *memory)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(cuMemFree_v2) *release = driver ? dlsym(driver, "cuMemFree_v2") : NULL;
    if (!release || release((CUdeviceptr)(uintptr_t)memory) != CUDA_SUCCESS)
        errx(EXIT_FAILURE, "cannot free device memory through libcuda.so.1");
    dlclose(driver);
}

static bool reused_address(const struct trial *t)
{
    struct buffer in = blank(t, 1);
    bool right = true;
    for (int round = 1; round <= 4; round++) {
        void *memory;
        CUDA(cudaMalloc(&memory, in.bytes));
        write_sequence((struct buffer){KIND_DEVICE, in.bytes, memory, memory}, round + t->rank);
        shift(t, memory, in.mpi, t->count, MPI_INT);
        free_unseen(memory);
        right &= holds_sequence(in, round + t->left);
    }
    return right;
}

static bool bcast(const struct trial *t)
{
    struct buffer data = own(t);
    MPI_Bcast(data.mpi, t->count, MPI_INT, 0, WORLD);
    return holds_sequence(data, 1);
}

static bool holds_every_rank(const struct trial *t, struct buffer buffer)
{
    bool right = true;
    for (int rank = 0; rank < t->ranks; rank++)
        right &= holds_sequence(block(t, buffer, rank), rank + 1);
    return right;
}

static bool ialltoall(const struct trial *t)
{
    struct buffer out = blank(t, t->ranks), in = blank(t, t->ranks);
    for (int rank = 0; rank < t->ranks; rank++)
        write_sequence(block(t, out, rank), t->rank + 1);
    MPI_Request request;
    MPI_Ialltoall(out.mpi, t->count, MPI_INT, in.mpi, t->count, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return holds_every_rank(t, in);
}

static bool host_and_device_ranks(const struct trial *t)
{
    struct trial mixed = *t;
    mixed.kind = t->rank % 2 ? KIND_HOST : t->kind;
    struct buffer in = blank(&mixed, t->ranks);
    MPI_Allgather(own(&mixed).mpi, t->count, MPI_INT, in.mpi, t->count, MPI_INT, WORLD);
    return holds_every_rank(t, in);
}

static bool device_counts(const struct trial *t)
{
    size_t ranks = (size_t)t->ranks;
    int *arrays = host_ints(2 * ranks);
    for (int rank = 0; rank < t->ranks; rank++) {
        arrays[rank] = t->count;
        arrays[t->ranks + rank] = rank * t->count;
    }
    struct buffer copy = buffer_get(t->kind, 2 * ranks * sizeof(int));
    buffer_write(copy, arrays);
    free(arrays);
    struct buffer in = blank(t, t->ranks);
    const int *counts = (const int *)copy.mpi;
    MPI_Allgatherv(own(t).mpi, t->count, MPI_INT, in.mpi, counts, counts + ranks, MPI_INT, WORLD);
    return holds_every_rank(t, in);
}

static bool allreduce(const struct trial *t)
{
    struct buffer sum = blank(t, 1);
    MPI_Allreduce(own(t).mpi, sum.mpi, t->count, MPI_INT, MPI_SUM, WORLD);
    return holds_sum(sum, t->ranks);
}

static bool iallreduce(const struct trial *t)
{
    struct buffer sum = blank(t, 1);
    MPI_Request request;
    MPI_Iallreduce(own(t).mpi, sum.mpi, t->count, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return holds_sum(sum, t->ranks);
}

static bool reduce_scatter_in_place(const struct trial *t)
{
    struct buffer data = blank(t, t->ranks);
    for (int rank = 0; rank < t->ranks; rank++)
        write_sequence(block(t, data, rank), t->rank + 1);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, data.mpi, t->count, MPI_INT, MPI_SUM, WORLD);
    return holds_sum(block(t, data, 0), t->ranks);
}

static MPI_Win open_window(struct buffer buffer)
{
    MPI_Win window;
    MPI_Win_create(buffer.mpi, (MPI_Aint)buffer.bytes, sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    return window;
}

static void close_window(MPI_Win window)
{
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static bool put_and_get(const struct trial *t)
{
    struct buffer exposed = blank(t, 1), back = blank(t, 1);
    MPI_Win window = open_window(exposed);
    MPI_Put(own(t).mpi, t->count, MPI_INT, t->right, 0, t->count, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(back.mpi, t->count, MPI_INT, t->right, 0, t->count, MPI_INT, window);
    close_window(window);
    return holds_sequence(exposed, t->left + 1) && holds_sequence(back, t->rank + 1);
}

static bool accumulate(const struct trial *t)
{
    struct buffer exposed = blank(t, 1);
    MPI_Win window = open_window(exposed);
    MPI_Accumulate(own(t).mpi, t->count, MPI_INT, 0, 0, t->count, MPI_INT, MPI_SUM, window);
    close_window(window);
    return t->rank != 0 || holds_sum(exposed, t->ranks);
}

static bool fetch_and_op(const struct trial *t)
{
    struct buffer exposed = own(t), fetched = blank(t, 1);
    MPI_Win window = open_window(exposed);
    MPI_Fetch_and_op(own(t).mpi, fetched.mpi, MPI_INT, t->right, 0, MPI_SUM, window);
    close_window(window);
    return holds_sequence(buffer_slice(fetched, 0, sizeof(int)), t->right + 1) &&
           holds_sequence(buffer_slice(exposed, 0, sizeof(int)), t->rank + t->left + 2);
}

/* Each rank has a file of its own, so no shared file system is needed. */
static bool write_and_read(const struct trial *t)
{
    char path[] = "gpumpi-check.XXXXXX";
    int descriptor = mkstemp(path);
    if (descriptor < 0) {
        perror("cannot create a file in the working directory");
        exit(EXIT_FAILURE);
    }
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    unlink(path);
    close(descriptor);
    struct buffer back = blank(t, 1);
    MPI_File_write_at(file, 0, own(t).mpi, t->count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, back.mpi, t->count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return holds_sequence(back, t->rank + 1);
}

const struct check checks[] = {
    {"p2p", "send-and-receive", send_and_receive, MANY, false},
    {"p2p", "vector-type", vector_type, FEW, false},
    {"p2p", "host-and-device-type", host_and_device_type, FEW, false},
    {"p2p", "reused-address", reused_address, MANY, false},
    {"coll", "bcast", bcast, MANY, false},
    {"coll", "ialltoall", ialltoall, MANY, false},
    {"coll", "host-and-device-ranks", host_and_device_ranks, MANY, false},
    {"coll", "device-counts", device_counts, FEW, true},
    {"reduce", "allreduce", allreduce, MANY, false},
    {"reduce", "iallreduce", iallreduce, MANY, false},
    {"reduce", "reduce-scatter-in-place", reduce_scatter_in_place, MANY, false},
    {"rma", "put-and-get", put_and_get, MANY, false},
    {"rma", "accumulate", accumulate, MANY, false},
    {"rma", "fetch-and-op", fetch_and_op, 2, false},
    {"io", "write-and-read", write_and_read, MANY, false},
    {0},
};
