/* Point to point between ranks 0 and 1, the hardware's limits for it, and host-only calls. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/bench.h"

enum {
    CONCURRENT = 16
};

struct exchange {
    int rank;
    struct buffer out, in;
};

static void send_to(int peer, struct buffer buffer)
{
    buffer_before_send(buffer);
    MPI_Send(buffer.mpi, (int)buffer.bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

static void receive_from(int peer, struct buffer buffer)
{
    MPI_Recv(buffer.mpi, (int)buffer.bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_after_receive(buffer);
}

static void ping_pong(void *state)
{
    struct exchange *exchange = state;
    if (exchange->rank == 0) {
        send_to(1, exchange->out);
        receive_from(1, exchange->in);
    } else if (exchange->rank == 1) {
        receive_from(0, exchange->in);
        send_to(0, exchange->out);
    }
}

static bool latency(struct point *point)
{
    struct exchange exchange = {point->rank, buffer_get(point->kind, point->bytes),
                                buffer_get(point->kind, point->bytes)};
    bench_time(point, ping_pong, &exchange, 2);

    /* New contents in the same buffers, which nothing cached while timing can supply. */
    buffer_fill(exchange.out, (unsigned)point->rank);
    ping_pong(&exchange);
    return point->rank > 1 || buffer_holds(exchange.in, 1U - (unsigned)point->rank);
}

/* Rank 0 sends from `out` and rank 1 receives into it; an empty reply ends the step. */
static void burst(void *state)
{
    struct exchange *exchange = state;
    size_t bytes = exchange->out.bytes / CONCURRENT;
    MPI_Request requests[CONCURRENT];
    MPI_Status statuses[CONCURRENT];
    if (exchange->rank == 0) {
        for (int i = 0; i < CONCURRENT; i++) {
            struct buffer message = buffer_slice(exchange->out, i * bytes, bytes);
            buffer_before_send(message);
            MPI_Isend(message.mpi, (int)bytes, MPI_BYTE, 1, i, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(CONCURRENT, requests, statuses);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (exchange->rank == 1) {
        for (int i = 0; i < CONCURRENT; i++)
            MPI_Irecv(exchange->out.mpi + i * bytes, (int)bytes, MPI_BYTE, 0, i, MPI_COMM_WORLD,
                      &requests[i]);
        MPI_Waitall(CONCURRENT, requests, statuses);
        buffer_after_receive(exchange->out);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static bool concurrent(struct point *point)
{
    struct exchange exchange = {.rank = point->rank,
                                .out = buffer_get(point->kind, CONCURRENT * point->bytes)};
    bench_time(point, burst, &exchange, 1);

    if (point->rank == 0)
        buffer_fill(exchange.out, 0);
    burst(&exchange);
    return point->rank != 1 || buffer_holds(exchange.out, 0);
}

/* The floors are one process's copies on an otherwise idle GPU, each waited for. */
struct copies {
    int rank;
    cudaStream_t stream;
    struct buffer from, to;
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

static bool time_copies(struct point *point, enum kind source, void (*step)(void *))
{
    struct copies copies = {.rank = point->rank};
    if (point->rank != 0) {
        bench_time(point, step, &copies, 1);
        return true;
    }
    copies.from = buffer_get(source, point->bytes);
    copies.to = buffer_get(KIND_DEVICE, point->bytes);
    buffer_fill(copies.from, 0);
    CUDA(cudaStreamCreateWithFlags(&copies.stream, cudaStreamNonBlocking));
    bench_time(point, step, &copies, 1);
    CUDA(cudaStreamDestroy(copies.stream));
    return buffer_holds(copies.to, 0);
}

static bool download_upload(struct point *point)
{
    return time_copies(point, KIND_BY_HAND, copy_through_host);
}

static bool device_copy(struct point *point)
{
    return time_copies(point, KIND_DEVICE, copy_on_device);
}

/* A message to self is the cheapest call that really uses its buffers. */
static void send_to_self(void *state)
{
    int64_t *words = state;
    MPI_Request request;
    words[0]++;
    MPI_Irecv(&words[1], 1, MPI_INT64_T, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(&words[0], 1, MPI_INT64_T, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static bool time_calls(struct point *point, int64_t words[2])
{
    return bench_time(point, send_to_self, words, 2) == words[1];
}

static bool call_stack(struct point *point)
{
    int64_t words[2] = {0};
    return time_calls(point, words);
}

static bool call_heap(struct point *point)
{
    int64_t *words = calloc(2, sizeof *words);
    bool right = words && time_calls(point, words);
    free(words);
    return right;
}

static bool call_mapped(struct point *point)
{
    void *words = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool right = words != MAP_FAILED && time_calls(point, words);
    munmap(words, MIB);
    return right;
}

#define MESSAGE_SIZES .ranks = 2, .smallest = 8, .largest = 64 * MIB, .growth = 2
#define FLOOR MESSAGE_SIZES, .kinds = 1U << KIND_DEVICE, .floor_of = "latency"
#define HOST_CALL .ranks = 2, .smallest = 8, .largest = 8, .kinds = 1U << KIND_HOST

static const struct measure measures[] = {
    {"latency", "Half a round trip of Send and Recv", MESSAGE_SIZES, .run = latency},
    {"concurrent", "16 concurrent messages of this size, and an empty reply", .ranks = 2,
     .smallest = 4 * KIB, .largest = 16 * MIB, .growth = 2, .run = concurrent},
    {"download-upload", "One pinned download, then one upload", FLOOR, .run = download_upload},
    {"device-copy", "One copy within the device", FLOOR, .run = device_copy},
    {"call-stack", "Half of Irecv, Send and Wait to self, on the stack", HOST_CALL,
     .run = call_stack},
    {"call-heap", "Half of Irecv, Send and Wait to self, on the heap", HOST_CALL, .run = call_heap},
    {"call-mapped", "Half of Irecv, Send and Wait to self, in mmap memory", HOST_CALL,
     .run = call_mapped},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
