/* What a process holds must level off, however long it communicates and however much it has
 * queued. TEST_MESSAGES lengthens the run.
 */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

struct usage {
    long long heap, resident, device, descriptors, mappings;
};

static long long status_bytes(const char *field)
{
    char line[256];
    long long kilobytes = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kilobytes = strtoll(line + strlen(field), NULL, 10);
    EXPECT(file && fclose(file) == 0 && kilobytes >= 0);
    return kilobytes * 1024;
}

static long long count_mappings(void)
{
    long long lines = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    for (int c; file && (c = getc(file)) != EOF;)
        lines += c == '\n';
    EXPECT(file && fclose(file) == 0);
    return lines;
}

static long long count_descriptors(void)
{
    long long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    EXPECT(folder && closedir(folder) == 0);
    return count;
}

static long long held(const char *counter)
{
    return test_is_bare() ? 0 : (long long)test_counter(counter);
}

/* Pinned memory has its own limit, and may still be filling. */
static long long unpinned_resident(void)
{
    return status_bytes("RssAnon:") - held("held.pinned");
}

static struct usage measure(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    struct mallinfo2 heap = mallinfo2();
    size_t free = 0;
    size_t total = 0;
    /* A real GPU reports what all processes use, other tests among them. */
    if (test_is_simulated())
        CUDA_OK(cudaMemGetInfo(&free, &total));
    return (struct usage){.heap = (long long)(heap.uordblks + heap.hblkhd),
                          .resident = unpinned_resident(),
                          .device =
                              test_is_simulated() ? (long long)(total - free) : held("held.device"),
                          .descriptors = count_descriptors(),
                          .mappings = count_mappings()};
}

static void expect_at_most(const char *what, long long amount, long long limit)
{
    if (amount > limit)
        FAIL("%s is %lld, more than %lld", what, amount, limit);
}

enum {
    ROUND_MESSAGES = 100,
    LARGEST = 5 << 20
};

static void exchange(const struct buffer *out, const struct buffer *in, int count,
                     MPI_Datatype type, int turn, MPI_Comm comm)
{
    int peer = 1 - test_rank;
    MPI_Request requests[2];
    MPI_Message message;
    if (turn % 3 == 0) {
        MPI_Sendrecv(out->data, count, type, peer, 0, in->data, count, type, peer, 0, comm,
                     MPI_STATUS_IGNORE);
    } else if (turn % 3 == 1) {
        MPI_Isend(out->data, count, type, peer, 0, comm, &requests[0]);
        MPI_Mprobe(peer, 0, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in->data, count, type, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
        MPI_Status statuses[2];
        MPI_Recv_init(in->data, count, type, peer, 0, comm, &requests[0]);
        MPI_Send_init(out->data, count, type, peer, 0, comm, &requests[1]);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
    }
}

/* Both ranks together send ROUND_MESSAGES, with buffers, types, a communicator and a window that
 * exist only for the round. */
static void one_round(int round)
{
    static const enum mem_kind kinds[] = {MEM_DEVICE, MEM_POOL, MEM_DEVICE, MEM_MANAGED};
    struct buffer out = buffer_new(kinds[round % LENGTH(kinds)], round % 5 ? 300 * KIB : LARGEST);
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    MPI_Comm comm;
    MPI_Win window;
    buffer_fill(&out, round);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int turn = 1; turn < ROUND_MESSAGES / 2; turn++) {
        MPI_Datatype type;
        MPI_Type_vector(1 + (round * 7 + turn) % 200, 1 + turn % 2, 3, MPI_INT, &type);
        MPI_Type_commit(&type);
        exchange(&out, &in, 1, type, turn, comm);
        MPI_Type_free(&type);
    }
    MPI_Allreduce(out.data, in.data, 256 * KIB / sizeof(int), MPI_INT, MPI_BOR, comm);
    MPI_Win_create(in.data, (MPI_Aint)in.size, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(out.data, 100, MPI_INT, 1 - test_rank, 0, 100, MPI_INT, MPI_BOR, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    exchange(&out, &in, (int)out.size, MPI_BYTE, round, comm);
    EXPECT_PATTERN(&in, round, in.size);
    MPI_Comm_free(&comm);
    buffer_free(&in);
    buffer_free(&out);
}

/* MPICH has room for eight derived types, and takes 350 KB more when a ninth first exists. */
static void fill_the_hosts_first_types(void)
{
    MPI_Datatype types[16];
    for (int i = 0; i < LENGTH(types); i++)
        MPI_Type_contiguous(2, MPI_INT, &types[i]);
    for (int i = 0; i < LENGTH(types); i++)
        MPI_Type_free(&types[i]);
}

/* Needs a GPUMPI_IPC_LIMIT that the first rounds fill. */
static void usage_levels_off(void)
{
    enum {
        WARM_ROUNDS = 60
    };
    const char *messages = getenv("TEST_MESSAGES");
    int rounds = messages ? (int)strtol(messages, NULL, 10) / ROUND_MESSAGES : 120;
    fill_the_hosts_first_types();
    for (int round = 0; round < WARM_ROUNDS; round++)
        one_round(round);
    struct usage before = measure();
    for (int round = 0; round < rounds; round++)
        one_round(round);
    struct usage after = measure();
    /* MPICH 4.0.2 by itself can lose 64 bytes for each vector type that is made and freed. */
    long long hosts_loss = test_mpi_is("MPICH 4.0") ? 64LL * rounds * ROUND_MESSAGES / 2 : 0;
    expect_at_most("growth of the heap", after.heap - before.heap - hosts_loss, 96 * KIB);
    expect_at_most("growth of resident memory", after.resident - before.resident, 16 * MIB);
    expect_at_most("growth of device memory", after.device - before.device, 16 * MIB);
    expect_at_most("growth of descriptors", after.descriptors - before.descriptors, 0);
    expect_at_most("growth of mappings", after.mappings - before.mappings, 40);
}

static void reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    EXPECT(file && fputs("5", file) >= 0 && fclose(file) == 0);
}

static void send_to_a_slow_receiver(size_t size, int count)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, size);
    test_context("%zu bytes", size);
    buffer_fill(&buffer, test_rank);
    reset_peak();
    long long before = status_bytes("VmHWM:");
    for (int i = 0; i < count; i++) {
        if (test_rank == 0) {
            MPI_Send(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            test_sleep(i ? 0.001 : 0.3);
            MPI_Recv(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
    expect_at_most("growth of peak memory", status_bytes("VmHWM:") - before, 64 * MIB);
    EXPECT_PATTERN(&buffer, 0, buffer.size);
    buffer_free(&buffer);
}

/* Needs GPUMPI_PINNED_LIMIT=32M. The sizes are for a ring slot or a whole image, a ring slot or
 * chunks, and a send that waits for its match. */
static void fast_sender_stays_bounded(void)
{
    send_to_a_slow_receiver(256 * KIB, 600);
    send_to_a_slow_receiver(MIB, 300);
    send_to_a_slow_receiver(4 * MIB, 40);
}

/* Needs GPUMPI_PINNED_LIMIT=32M. TEST_MEBIBYTES sets the size. */
static void huge_send_stays_within_the_limit(void)
{
    const char *mebibytes = getenv("TEST_MEBIBYTES");
    size_t size = (mebibytes ? strtoull(mebibytes, NULL, 10) : 256) * MIB;
    int count = (int)(size / sizeof(uint64_t));
    uint64_t last = test_rank == 0 ? 0x0123456789abcdef : 0;
    char *device;
    if (test_skip_if_bare())
        return;
    CUDA_OK(cudaMalloc((void **)&device, size));
    CUDA_OK(cudaMemcpy(device + size - sizeof last, &last, sizeof last, cudaMemcpyDefault));
    CUDA_OK(cudaDeviceSynchronize());
    unsigned long long spills = test_counter("fallbacks.spill");
    unsigned long long whole = test_counter("bytes.whole");
    if (test_rank == 0)
        MPI_Send(device, count, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(device, count, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CUDA_OK(cudaMemcpy(&last, device + size - sizeof last, sizeof last, cudaMemcpyDefault));
    EXPECT_EQ(last, 0x0123456789abcdef);
    EXPECT_EQ(test_counter("fallbacks.spill"), spills);
    EXPECT_EQ(test_counter("bytes.whole"), whole);
    expect_at_most("the peak of pinned memory", held("peak.pinned"), 32 * MIB);
    MPI_Barrier(MPI_COMM_WORLD);
    CUDA_OK(cudaFree(device));
}

/* Needs GPUMPI_PINNED_LIMIT=32M, which these messages exceed. */
static void ten_thousand_requests_complete(void)
{
    enum {
        COUNT = 10000,
        BYTES = 4096
    };
    struct buffer buffer = buffer_new(MEM_DEVICE, (size_t)COUNT * BYTES);
    MPI_Request *requests = test_alloc(COUNT * sizeof(MPI_Request));
    MPI_Status *statuses = test_alloc(COUNT * sizeof(MPI_Status));
    buffer_fill(&buffer, test_rank);
    for (int i = 0; i < COUNT; i++) {
        void *part = buffer_at(&buffer, (size_t)i * BYTES);
        if (test_rank == 0)
            MPI_Isend(part, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(part, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(COUNT, requests, statuses);
    EXPECT_PATTERN(&buffer, 0, buffer.size);
    expect_at_most("the peak of pinned memory", held("peak.pinned"), 32 * MIB);
    free(statuses);
    free(requests);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(usage_levels_off), TEST_CASE(fast_sender_stays_bounded),
          TEST_CASE(huge_send_stays_within_the_limit), TEST_CASE(ten_thousand_requests_complete))
