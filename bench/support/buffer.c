#include "buffer.h"

#include <cuda.h>
#include <err.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    SMALLEST_ALLOCATION = 2 << 20,
    PIECE = 1 << 20, /* patterns are made and checked in pieces that stay in the CPU's cache */
};

const char *const kind_names[KIND_COUNT] = {
    [KIND_DEVICE] = "device", [KIND_BY_HAND] = "by-hand", [KIND_HOST] = "host",
    [KIND_POOL] = "pool",     [KIND_VMM] = "vmm",         [KIND_MANAGED] = "managed",
    [KIND_LARGE] = "large",   [KIND_MIXED] = "mixed",
};

static struct allocation {
    struct buffer buffer;
    bool taken;
    struct allocation *next;
} * allocations;

static void require(bool succeeded, const char *what, const char *cause)
{
    if (succeeded)
        return;
    fprintf(stderr, "%s: %s\n", what, cause);
    MPI_Abort(MPI_COMM_WORLD, 3);
    exit(3);
}

void cuda_require(cudaError_t result, const char *call)
{
    require(result == cudaSuccess, call, cudaGetErrorString(result));
}

void cuda_select_device(void)
{
    static const char *const local_rank_variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK",
                                                       "MPI_LOCALRANKID", "SLURM_LOCALID"};
    const char *local_rank = NULL;
    for (size_t i = 0; i < 3 && !local_rank; i++)
        local_rank = getenv(local_rank_variables[i]);

    int devices = 0;
    cudaError_t result = cudaGetDeviceCount(&devices);
    if (result != cudaSuccess || devices == 0)
        errx(3, "no GPU: %s", cudaGetErrorString(result));
    CUDA(cudaSetDevice(local_rank ? (int)(strtol(local_rank, NULL, 10) % devices) : 0));
    CUDA(cudaFree(NULL));
}

#define DRIVER(call) require((call) == CUDA_SUCCESS, #call, "refused")

static void *allocate_host(size_t bytes)
{
    void *memory = aligned_alloc(4096, bytes);
    require(memory != NULL, "aligned_alloc", "out of memory");
    return memory;
}

static void *allocate_vmm(size_t bytes)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUDA(cudaGetDevice(&properties.location.id));
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    DRIVER(cuMemCreate(&handle, bytes, &properties, 0));
    DRIVER(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    DRIVER(cuMemMap(address, bytes, 0, handle, 0));
    DRIVER(cuMemSetAccess(address, bytes, &access, 1));
    return (void *)(uintptr_t)address;
}

static void *allocate_from_large(size_t bytes)
{
    static void *allocation;
    static size_t left = (size_t)8 << 30;
    if (!allocation)
        CUDA(cudaMalloc(&allocation, left));
    require(bytes <= left, "the large allocation", "used up");
    left -= bytes;
    return (char *)allocation + left;
}

static struct buffer allocate(enum kind kind, size_t bytes)
{
    void *data = NULL;
    if (kind == KIND_HOST)
        data = allocate_host(bytes);
    else if (kind == KIND_VMM)
        data = allocate_vmm(bytes);
    else if (kind == KIND_LARGE)
        data = allocate_from_large(bytes);
    else if (kind == KIND_POOL)
        CUDA(cudaMallocAsync(&data, bytes, NULL));
    else if (kind == KIND_MANAGED)
        CUDA(cudaMallocManaged(&data, bytes, cudaMemAttachGlobal));
    else
        CUDA(cudaMalloc(&data, bytes));

    void *mpi = data;
    if (kind == KIND_BY_HAND)
        CUDA(cudaMallocHost(&mpi, bytes));
    return (struct buffer){kind, bytes, data, mpi};
}

struct buffer buffer_get(enum kind kind, size_t bytes)
{
    size_t capacity = SMALLEST_ALLOCATION;
    while (capacity < bytes)
        capacity *= 2;

    struct allocation *found = allocations;
    while (found && (found->taken || found->buffer.kind != kind || found->buffer.bytes != capacity))
        found = found->next;
    if (!found) {
        found = malloc(sizeof *found);
        require(found != NULL, "malloc", "out of memory");
        *found = (struct allocation){.buffer = allocate(kind, capacity), .next = allocations};
        allocations = found;
    }
    found->taken = true;

    struct buffer buffer = buffer_slice(found->buffer, 0, bytes);
    buffer_clear(buffer);
    return buffer;
}

void buffer_recycle_all(void)
{
    for (struct allocation *each = allocations; each; each = each->next)
        each->taken = false;
}

struct buffer buffer_slice(struct buffer buffer, size_t offset, size_t bytes)
{
    return (struct buffer){buffer.kind, bytes, buffer.data + offset, buffer.mpi + offset};
}

void buffer_before_send(struct buffer buffer)
{
    if (buffer.kind == KIND_BY_HAND)
        CUDA(cudaMemcpy(buffer.mpi, buffer.data, buffer.bytes, cudaMemcpyDeviceToHost));
}

void buffer_after_receive(struct buffer buffer)
{
    if (buffer.kind == KIND_BY_HAND)
        CUDA(cudaMemcpy(buffer.data, buffer.mpi, buffer.bytes, cudaMemcpyHostToDevice));
}

void buffer_clear(struct buffer buffer)
{
    if (buffer.kind == KIND_HOST || buffer.kind == KIND_BY_HAND)
        memset(buffer.mpi, 0, buffer.bytes);
    if (buffer.kind != KIND_HOST) {
        CUDA(cudaMemset(buffer.data, 0, buffer.bytes));
        CUDA(cudaDeviceSynchronize());
    }
}

void buffer_write(struct buffer buffer, const void *source)
{
    if (buffer.kind == KIND_HOST) {
        memcpy(buffer.data, source, buffer.bytes);
        return;
    }
    CUDA(cudaMemcpy(buffer.data, source, buffer.bytes, cudaMemcpyHostToDevice));
    CUDA(cudaDeviceSynchronize());
}

void buffer_read(struct buffer buffer, void *destination)
{
    if (buffer.kind == KIND_HOST)
        memcpy(destination, buffer.data, buffer.bytes);
    else
        CUDA(cudaMemcpy(destination, buffer.data, buffer.bytes, cudaMemcpyDeviceToHost));
}

static struct buffer piece_at(struct buffer buffer, size_t offset)
{
    size_t left = buffer.bytes - offset;
    return buffer_slice(buffer, offset, left < PIECE ? left : PIECE);
}

/* Pinned, since verifying through pageable memory would take longer than the timing. */
static uint64_t *scratch(size_t which)
{
    static void *pieces[2];
    if (!pieces[which])
        CUDA(cudaMallocHost(&pieces[which], PIECE));
    return pieces[which];
}

static uint64_t *pattern(unsigned seed, size_t offset, size_t bytes)
{
    const uint64_t odd_step = 0x9e3779b97f4a7c15;
    uint64_t *words = scratch(0);
    uint64_t word = (seed + 1ULL) * 0xd1342543de82ef95 + offset / sizeof word * odd_step;
    for (size_t i = 0; i * sizeof word < bytes; i++, word += odd_step)
        words[i] = word;
    return words;
}

void buffer_fill(struct buffer buffer, unsigned seed)
{
    for (size_t offset = 0; offset < buffer.bytes; offset += PIECE) {
        struct buffer piece = piece_at(buffer, offset);
        buffer_write(piece, pattern(seed, offset, piece.bytes));
    }
}

bool buffer_holds_rows(struct buffer buffer, unsigned seed, size_t row)
{
    for (size_t offset = 0; offset < buffer.bytes; offset += PIECE) {
        struct buffer piece = piece_at(buffer, offset);
        char *expected = (char *)pattern(seed, offset, piece.bytes);
        size_t end = offset + piece.bytes;
        for (size_t gap = offset / (2 * row) * 2 * row + row; gap < end; gap += 2 * row) {
            size_t from = MAX(gap, offset);
            memset(expected + (from - offset), 0, MIN(gap + row, end) - from);
        }
        buffer_read(piece, scratch(1));
        if (memcmp(scratch(1), expected, piece.bytes) != 0)
            return false;
    }
    return true;
}

bool buffer_holds(struct buffer buffer, unsigned seed)
{
    return buffer_holds_rows(buffer, seed, buffer.bytes);
}
