#include "speed.h"

#include <dlfcn.h>
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sequence.h"

#define WORLD MPI_COMM_WORLD
#define SECONDS_IN_BATCH 0.02

static const char *const routes[] = {"whole",    "ring",        "ipc", "relay",
                                     "messages", "passthrough", "nccl"};

enum {
    ROUTES = sizeof routes / sizeof *routes,
    WARM_UP_CALLS = 4, /* Mappings and pools are set up during the first few. */
    BATCHES = 5,
    MOST_CALLS_IN_BATCH = 200
};

/* `out` holds the sequence with base rank + 1 in each block. */
struct exchange {
    MPI_Comm comm;
    int rank, ranks;
    int count; /* of ints in a block */
    struct buffer out, in;
};

static struct buffer block_of(const struct exchange *x, struct buffer buffer, int index)
{
    size_t bytes = sizeof(int) * (size_t)x->count;
    return buffer_slice(buffer, bytes * (size_t)index, bytes);
}

/* Half way round the ranks is on another node, if there are several. */
static int send_source(const struct exchange *x)
{
    return (x->rank + x->ranks - x->ranks / 2) % x->ranks;
}

static void call_send(const struct exchange *x)
{
    MPI_Request request;
    MPI_Irecv(x->in.mpi, x->count, MPI_INT, send_source(x), 0, x->comm, &request);
    MPI_Send(x->out.mpi, x->count, MPI_INT, (x->rank + x->ranks / 2) % x->ranks, 0, x->comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static bool verify_send(const struct exchange *x)
{
    return holds_sequence(x->in, send_source(x) + 1);
}

static void call_bcast(const struct exchange *x)
{
    MPI_Bcast(x->rank == 0 ? x->out.mpi : x->in.mpi, x->count, MPI_INT, 0, x->comm);
}

static bool verify_bcast(const struct exchange *x)
{
    return holds_sequence(x->rank == 0 ? x->out : x->in, 1);
}

static void call_alltoall(const struct exchange *x)
{
    MPI_Alltoall(x->out.mpi, x->count, MPI_INT, x->in.mpi, x->count, MPI_INT, x->comm);
}

static bool verify_alltoall(const struct exchange *x)
{
    bool right = true;
    for (int rank = 0; rank < x->ranks; rank++)
        right &= holds_sequence(block_of(x, x->in, rank), rank + 1);
    return right;
}

static void call_allreduce(const struct exchange *x)
{
    MPI_Allreduce(x->out.mpi, x->in.mpi, x->count, MPI_INT, MPI_SUM, x->comm);
}

static bool verify_allreduce(const struct exchange *x)
{
    return holds_sum(x->in, x->ranks);
}

static const struct measure {
    const char *name;
    void (*call)(const struct exchange *x);
    bool (*verify)(const struct exchange *x);
    bool block_for_each_rank;
} measures[] = {
    {"send", call_send, verify_send, false},
    {"bcast", call_bcast, verify_bcast, false},
    {"alltoall", call_alltoall, verify_alltoall, true},
    {"allreduce", call_allreduce, verify_allreduce, false},
};

static const struct measure *find_measure(const char *name)
{
    for (size_t index = 0; index < sizeof measures / sizeof *measures; index++)
        if (strcmp(measures[index].name, name) == 0)
            return &measures[index];
    errx(2, "no measure is named '%s'", name);
}

/* All ranks, with each node's next to each other however the launcher dealt them out. */
static MPI_Comm order_by_node(void)
{
    MPI_Comm node, ordered;
    int first;
    MPI_Comm_rank(WORLD, &first);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Bcast(&first, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);
    MPI_Comm_split(WORLD, 0, first, &ordered);
    return ordered;
}

static struct exchange open_exchange(const struct measure *measure, size_t bytes)
{
    struct exchange x = {.comm = order_by_node()};
    MPI_Comm_rank(x.comm, &x.rank);
    MPI_Comm_size(x.comm, &x.ranks);
    size_t blocks = measure->block_for_each_rank ? (size_t)x.ranks : 1;
    size_t count = bytes / sizeof(int) / blocks;
    x.count = count ? (int)count : 1;
    x.out = buffer_get(KIND_DEVICE, sizeof(int) * (size_t)x.count * blocks);
    x.in = buffer_get(KIND_DEVICE, x.out.bytes);
    return x;
}

static void read_routes(unsigned long long bytes[ROUTES])
{
    int (*counter)(const char *, unsigned long long *) = dlsym(RTLD_DEFAULT, "gpumpi_counter");
    for (int route = 0; route < ROUTES; route++) {
        char name[32];
        snprintf(name, sizeof name, "bytes.%s", routes[route]);
        if (!counter || counter(name, &bytes[route]) != 0)
            bytes[route] = 0;
    }
}

static const char *busiest_route_since(const unsigned long long before[ROUTES])
{
    unsigned long long bytes[ROUTES];
    read_routes(bytes);
    for (int route = 0; route < ROUTES; route++)
        bytes[route] -= before[route];
    MPI_Allreduce(MPI_IN_PLACE, bytes, ROUTES, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    int busiest = 0;
    for (int route = 1; route < ROUTES; route++)
        busiest = bytes[route] > bytes[busiest] ? route : busiest;
    return bytes[busiest] ? routes[busiest] : "none";
}

static double time_calls(const struct measure *measure, const struct exchange *x, int calls)
{
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (int call = 0; call < calls; call++)
        measure->call(x);
    double seconds = (MPI_Wtime() - start) / calls;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int shorter_first(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_time(const struct measure *measure, const struct exchange *x)
{
    double fitting = SECONDS_IN_BATCH / time_calls(measure, x, 1);
    int calls = fitting < MOST_CALLS_IN_BATCH ? 1 + (int)fitting : MOST_CALLS_IN_BATCH;
    double seconds[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++)
        seconds[batch] = time_calls(measure, x, calls);
    qsort(seconds, BATCHES, sizeof *seconds, shorter_first);
    return seconds[BATCHES / 2];
}

static bool any_gpu_is_simulated(void)
{
    struct cudaDeviceProp gpu;
    int device;
    CUDA(cudaGetDevice(&device));
    CUDA(cudaGetDeviceProperties(&gpu, device));
    int simulated = strstr(gpu.name, "simulated") != NULL;
    MPI_Allreduce(MPI_IN_PLACE, &simulated, 1, MPI_INT, MPI_LOR, WORLD);
    return simulated;
}

/* The timed calls move zeros, and the last one the sequences, so a stale copy shows too. */
struct timing speed_measure(const char *name, size_t bytes)
{
    const struct measure *measure = find_measure(name);
    struct exchange x = open_exchange(measure, bytes);
    time_calls(measure, &x, WARM_UP_CALLS);
    unsigned long long before[ROUTES];
    read_routes(before);
    struct timing timing = {.seconds = any_gpu_is_simulated() ? 0 : median_time(measure, &x)};

    for (int block = 0; block < (measure->block_for_each_rank ? x.ranks : 1); block++)
        write_sequence(block_of(&x, x.out, block), x.rank + 1);
    MPI_Barrier(WORLD);
    measure->call(&x);
    int right = measure->verify(&x);
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, WORLD);
    timing.right = right;
    timing.route = busiest_route_since(before);
    MPI_Comm_free(&x.comm);
    buffer_recycle_all();
    return timing;
}
