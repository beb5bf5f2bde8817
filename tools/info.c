/* gpumpi-info: see gpumpi-info(1). */
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../src/intercept/describe.h"
#include "gpumpi.h"
#include "launched.h"

enum {
    LINE = 512,
    MOST_RANKS_FOR_ALL_PAIRS = 8,
    SIZES = 3,
    LARGEST = 32 << 20
};

static const int sizes[SIZES] = {8, 512 << 10, LARGEST};
static const char *const routes[] = {"whole", "ring", "ipc", "relay", "messages", "passthrough"};
#define ROUTES (sizeof routes / sizeof *routes)

static int rank, ranks;

/* Rank 0 prints the line of rank `from`, so that lines come out in order. */
static void print_line_of(int from, const char line[LINE])
{
    char received[LINE];
    if (rank == from && from != 0)
        MPI_Send(line, LINE, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    if (rank == 0 && from != 0)
        MPI_Recv(received, LINE, MPI_CHAR, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0)
        puts(from == 0 ? line : received);
}

static int rank_on_node(void)
{
    MPI_Comm node;
    int local_rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    return local_rank;
}

/* Returns a device buffer, or NULL. */
static void *print_gpus(void)
{
    char node[MPI_MAX_PROCESSOR_NAME], line[LINE] = "";
    int length, devices = 0, local_rank = rank_on_node();
    struct cudaDeviceProp gpu;
    void *buffer = NULL;
    MPI_Get_processor_name(node, &length);
    int used = snprintf(line, LINE, "%6d  %-20.200s ", rank, node);

    cudaError_t result = cudaGetDeviceCount(&devices);
    int device = devices ? local_rank % devices : 0;
    result = result ? result : cudaSetDevice(device);
    result = result ? result : cudaGetDeviceProperties(&gpu, device);
    result = result ? result : cudaMalloc(&buffer, LARGEST);
    if (result == cudaSuccess) {
        const unsigned char *id = (const unsigned char *)gpu.uuid.bytes;
        snprintf(line + used, LINE - (size_t)used, "%d of %d: %.100s (GPU-%02x%02x%02x%02x)",
                 device, devices, gpu.name, id[0], id[1], id[2], id[3]);
    } else {
        snprintf(line + used, LINE - (size_t)used, "none: %s", cudaGetErrorString(result));
    }

    if (rank == 0)
        printf("\n%6s  %-20s %s\n", "Rank", "Node", "GPU");
    for (int from = 0; from < ranks; from++)
        print_line_of(from, line);
    return buffer;
}

static unsigned long long transfers_by(size_t route)
{
    char name[64];
    unsigned long long count = 0;
    snprintf(name, sizeof name, "transfers.%s", routes[route]);
    gpumpi_counter(name, &count);
    return count;
}

/* Returns the route of one message as its receiver saw it. */
static const char *try_route(void *buffer, int bytes, int from, int to)
{
    unsigned long long before[ROUTES];
    for (size_t route = 0; route < ROUTES; route++)
        before[route] = transfers_by(route);
    /* The empty message keeps the sender from giving up on a receiver that is not there yet. */
    if (rank == from) {
        MPI_Recv(NULL, 0, MPI_BYTE, to, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(buffer, bytes, MPI_BYTE, to, 1, MPI_COMM_WORLD);
    } else if (rank == to) {
        MPI_Send(NULL, 0, MPI_BYTE, from, 1, MPI_COMM_WORLD);
        MPI_Recv(buffer, bytes, MPI_BYTE, from, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (size_t route = 0; route < ROUTES; route++)
        if (transfers_by(route) != before[route])
            return routes[route];
    return "-";
}

static void print_routes(void *buffer)
{
    if (rank == 0)
        printf("\n%6s %6s  %-12s %-12s %s\n", "From", "To", "8 B", "512 KiB", "32 MiB");
    int senders = ranks <= MOST_RANKS_FOR_ALL_PAIRS ? ranks : 1;
    for (int from = 0; from < senders; from++) {
        for (int to = from + 1; to < ranks; to++) {
            const char *taken[SIZES];
            for (int size = 0; size < SIZES; size++) {
                /* The first message also sets the route up. */
                try_route(buffer, sizes[size], from, to);
                taken[size] = try_route(buffer, sizes[size], from, to);
            }
            char line[LINE] = "";
            snprintf(line, LINE, "%6d %6d  %-12s %-12s %s", from, to, taken[0], taken[1], taken[2]);
            print_line_of(to, line);
        }
    }
}

static void describe_job(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0)
        gpumpi_describe(stdout);
    void *buffer = print_gpus();
    fflush(stdout);

    int usable = gpumpi_memory_kind(buffer) == GPUMPI_MEMORY_DEVICE && gpumpi_moves_messages();
    MPI_Allreduce(MPI_IN_PLACE, &usable, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (usable && ranks > 1)
        print_routes(buffer);
    else if (rank == 0)
        puts("\nNo routes: they need two ranks with GPUs, and a policy that moves device data.");
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        if (is_launched())
            describe_job();
        else
            gpumpi_describe(stdout);
    } else if (strcmp(argv[1], "--version") == 0) {
        printf("gpumpi-info %s\n", gpumpi_version());
    } else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        puts("Usage: [mpiexec OPTIONS] gpumpi-info [--help | --version]\n"
             "Shows gpumpi's build, the host MPI, the CUDA driver and every setting. Under a\n"
             "launcher, also each rank's GPU and the routes that device messages take.");
    } else {
        fprintf(stderr, "gpumpi-info: unknown argument '%s'; see gpumpi-info --help\n", argv[1]);
        return 2;
    }
    return 0;
}
