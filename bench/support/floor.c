#include "floor.h"

struct copies {
    int rank;
    cudaStream_t stream;
    struct buffer from, to;
    size_t part; /* the point's size */
};

static void copy(const struct copies *copies, void *to, const void *from, enum cudaMemcpyKind way)
{
    if (copies->rank != 0)
        return;
    CUDA(cudaMemcpyAsync(to, from, copies->from.bytes, way, copies->stream));
    CUDA(cudaStreamSynchronize(copies->stream));
}

static void copy_through_host(void *state)
{
    struct copies *copies = state;
    copy(copies, copies->from.mpi, copies->from.data, cudaMemcpyDeviceToHost);
    copy(copies, copies->to.data, copies->from.mpi, cudaMemcpyHostToDevice);
}

static void copy_on_device(void *state)
{
    struct copies *copies = state;
    copy(copies, copies->to.data, copies->from.data, cudaMemcpyDeviceToDevice);
}

static void copy_through_host_as_rows(void *state)
{
    struct copies *copies = state;
    size_t half = copies->part / 2;
    if (copies->rank != 0)
        return;
    copy(copies, copies->from.mpi, copies->from.data, cudaMemcpyDeviceToHost);
    CUDA(cudaMemcpy2DAsync(copies->to.data, half, copies->from.mpi, half, half, 2,
                           cudaMemcpyHostToDevice, copies->stream));
    CUDA(cudaStreamSynchronize(copies->stream));
}

static void copy_in_parts(void *state)
{
    struct copies *copies = state;
    if (copies->rank != 0)
        return;
    for (size_t offset = 0; offset < copies->from.bytes; offset += copies->part)
        CUDA(cudaMemcpyAsync(copies->to.data + offset, copies->from.data + offset, copies->part,
                             cudaMemcpyDeviceToDevice, copies->stream));
    CUDA(cudaStreamSynchronize(copies->stream));
}

static bool time_copies(struct point *point, size_t bytes, enum kind source, void (*step)(void *))
{
    struct copies copies = {.rank = point->rank, .part = point->bytes};
    if (point->rank != 0) {
        bench_time(point, step, &copies, 1);
        return true;
    }
    copies.from = buffer_get(source, bytes);
    copies.to = buffer_get(KIND_DEVICE, bytes);
    buffer_fill(copies.from, 0);
    CUDA(cudaStreamCreateWithFlags(&copies.stream, cudaStreamNonBlocking));
    bench_time(point, step, &copies, 1);
    CUDA(cudaStreamDestroy(copies.stream));
    return buffer_holds(copies.to, 0);
}

bool floor_through_host(struct point *point)
{
    return time_copies(point, point->bytes, KIND_BY_HAND, copy_through_host);
}

bool floor_on_device(struct point *point, size_t multiple)
{
    return time_copies(point, multiple * point->bytes, KIND_DEVICE, copy_on_device);
}

bool floor_through_host_as_rows(struct point *point)
{
    return time_copies(point, point->bytes, KIND_BY_HAND, copy_through_host_as_rows);
}

bool floor_in_parts(struct point *point, size_t parts)
{
    return time_copies(point, parts * point->bytes, KIND_DEVICE, copy_in_parts);
}
