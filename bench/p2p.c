/* Point to point between ranks 0 and 1, the hardware's limits for it, and host-only calls. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ping_pong.h"
#include "support/bench.h"
#include "support/floor.h"

enum {
    CONCURRENT = 16,
    MOST_OUTSTANDING = 10000
};

struct exchange {
    int rank;
    struct buffer out;
};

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

/* The same messages with the receives posted first, and then with the sends first. */
struct flood {
    int rank, count;
    struct buffer messages;
    MPI_Request *requests;
    MPI_Status *statuses;
};

static void post_all(const struct flood *flood)
{
    size_t bytes = flood->messages.bytes / (size_t)flood->count;
    for (int i = 0; i < flood->count; i++) {
        char *message = flood->messages.mpi + i * bytes;
        if (flood->rank == 0)
            MPI_Isend(message, (int)bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &flood->requests[i]);
        else
            MPI_Irecv(message, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &flood->requests[i]);
    }
}

static void flood_round(const struct flood *flood, int first_to_post)
{
    if (flood->rank == first_to_post)
        post_all(flood);
    MPI_Barrier(MPI_COMM_WORLD);
    if (flood->rank == 1 - first_to_post)
        post_all(flood);
    if (flood->rank <= 1)
        MPI_Waitall(flood->count, flood->requests, flood->statuses);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void flood_both_ways(void *flood)
{
    flood_round(flood, 1);
    flood_round(flood, 0);
}

static bool outstanding(struct point *point, int count)
{
    static MPI_Request requests[MOST_OUTSTANDING];
    static MPI_Status statuses[MOST_OUTSTANDING];
    struct flood flood = {point->rank, count, buffer_get(point->kind, count * point->bytes),
                          requests, statuses};
    bench_time(point, flood_both_ways, &flood, 2 * count);

    bool right = true;
    for (int first_to_post = 0; first_to_post < 2; first_to_post++) {
        if (point->rank == 0)
            buffer_fill(flood.messages, (unsigned)first_to_post);
        flood_round(&flood, first_to_post);
        right &= point->rank != 1 || buffer_holds(flood.messages, (unsigned)first_to_post);
    }
    return right;
}

static bool outstanding_100(struct point *point)
{
    return outstanding(point, 100);
}

static bool outstanding_1000(struct point *point)
{
    return outstanding(point, 1000);
}

static bool outstanding_10000(struct point *point)
{
    return outstanding(point, MOST_OUTSTANDING);
}

static bool device_copy(struct point *point)
{
    return floor_on_device(point, 1);
}

static bool concurrent_copy(struct point *point)
{
    return floor_on_device(point, CONCURRENT);
}

static bool concurrent_calls(struct point *point)
{
    return floor_in_parts(point, CONCURRENT);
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
#define BURST_SIZES .ranks = 2, .smallest = 4 * KIB, .largest = 16 * MIB, .growth = 2
#define FLOOR MESSAGE_SIZES, .kinds = 1U << KIND_DEVICE, .floor_of = "latency"
#define FLOOD                                                                                      \
    .ranks = 2, .smallest = 8, .largest = 64 * KIB, .growth = 32, .kinds = ~(1U << KIND_BY_HAND)
#define HOST_CALL .ranks = 2, .smallest = 8, .largest = 8, .kinds = 1U << KIND_HOST

static const struct measure measures[] = {
    {"concurrent", "16 concurrent messages", BURST_SIZES, .run = concurrent},
    {"download-upload", "One pinned download, then one upload", FLOOR, .run = floor_through_host},
    {"device-copy", "One copy within the device", FLOOR, .run = device_copy},
    {"call-stack", "Half of Irecv, Send and Wait to self, on the stack", HOST_CALL,
     .run = call_stack},
    {"call-heap", "Half of Irecv, Send and Wait to self, on the heap", HOST_CALL, .run = call_heap},
    {"call-mapped", "Half of Irecv, Send and Wait to self, in mmap memory", HOST_CALL,
     .run = call_mapped},
    {"concurrent-copy", "One copy within the device, of 16 times this size", BURST_SIZES,
     .kinds = 1U << KIND_DEVICE, .floor_of = "concurrent", .run = concurrent_copy},
    {"download-upload-rows", "One pinned download, then one upload as two rows", MESSAGE_SIZES,
     .kinds = 1U << KIND_DEVICE, .run = floor_through_host_as_rows},
    {"concurrent-calls", "16 copies within the device, of this size", BURST_SIZES,
     .kinds = 1U << KIND_DEVICE, .run = concurrent_calls},
    {"outstanding-100", "One message among 100 outstanding", FLOOD, .run = outstanding_100},
    {"outstanding-1000", "One message among 1,000 outstanding", FLOOD, .run = outstanding_1000},
    {"outstanding-10000", "One message among 10,000 outstanding", FLOOD, .run = outstanding_10000},
};

int main(int argc, char **argv)
{
    ping_pong_add_measures();
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
