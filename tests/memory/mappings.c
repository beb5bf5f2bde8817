/* Which allocations peers map, and when they let go of them. */
#include <fcntl.h>
#include <unistd.h>

#include "exchange.h"

/* Far more than the relays, so that the bytes mapped tell whether it is among them. */
#define SCRATCH (512 * MIB)
#define MESSAGE (3 * MIB)

/* The start of an allocation, with guards. The rest is never touched, and costs nothing. */
struct slice {
    void *allocation;
    struct buffer buffer;
};

static struct slice slice_of(size_t allocation_bytes, size_t bytes)
{
    struct slice slice = {.buffer = {.size = bytes, .kind = MEM_DEVICE}};
    CUDA_OK(cudaMalloc(&slice.allocation, allocation_bytes));
    slice.buffer.data = (char *)slice.allocation + BUFFER_GUARD;
    CUDA_OK(cudaMemset(slice.allocation, BUFFER_BLANK, bytes + 2 * (size_t)BUFFER_GUARD));
    CUDA_OK(cudaDeviceSynchronize());
    return slice;
}

static unsigned long long total(const char *counter)
{
    unsigned long long sum = test_counter(counter);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static unsigned long long bytes_through_host(void)
{
    return total("bytes.ring") + total("bytes.whole") + total("bytes.messages");
}

static void broadcast(const struct buffer *buffer, uint64_t seed)
{
    if (test_rank == 0)
        buffer_fill(buffer, seed);
    MPI_Bcast(buffer->data, (int)buffer->size, MPI_BYTE, 0, MPI_COMM_WORLD);
    EXPECT_PATTERN(buffer, seed, buffer->size);
}

static traffic_function *const TRAFFIC[] = {send_one, broadcast};

static void allocation_is_mapped_from_its_third_use(void)
{
    for (int kind = 0; kind < LENGTH(TRAFFIC); kind++) {
        struct slice slice = slice_of(SCRATCH, MESSAGE);
        unsigned long long through_host = bytes_through_host();
        for (int use = 1; use <= 4; use++) {
            test_context("%s, use %d", kind ? "broadcast" : "message", use);
            TRAFFIC[kind](&slice.buffer, (uint64_t)use);
            EXPECT_EQ(total("held.mapped") >= SCRATCH, use >= 3);
        }
        EXPECT_EQ(bytes_through_host(), through_host);
        CUDA_OK(cudaFree(slice.allocation));
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static struct slice mapped_slice(size_t allocation_bytes)
{
    struct slice slice = slice_of(allocation_bytes, MESSAGE);
    for (int use = 0; use < 4; use++)
        send_one(&slice.buffer, (uint64_t)use);
    EXPECT(total("held.mapped") >= allocation_bytes);
    return slice;
}

static void huge_allocation_is_mapped_like_any_other(void)
{
    struct slice slice = mapped_slice(6144 * MIB);
    unsigned long long before = test_counter("bytes.ipc");
    send_one(&slice.buffer, 9);
    EXPECT_EQ(test_counter("bytes.ipc") - before, MESSAGE);

    MPI_Win window;
    int *model = NULL;
    int found = 0;
    MPI_Win_create(slice.buffer.data, MESSAGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_attr(window, MPI_WIN_MODEL, (void *)&model, &found);
    EXPECT(found && *model == MPI_WIN_UNIFIED);
    MPI_Win_free(&window);
    CUDA_OK(cudaFree(slice.allocation));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void freed_memory_is_back_after_a_barrier(void)
{
    struct slice slice = mapped_slice(SCRATCH);
    size_t before, after, all;
    CUDA_OK(cudaMemGetInfo(&before, &all));
    MPI_Barrier(MPI_COMM_WORLD);
    CUDA_OK(cudaFree(slice.allocation));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(total("held.mapped") < SCRATCH);
    CUDA_OK(cudaMemGetInfo(&after, &all));
    /* A real GPU may be serving other jobs too. */
    if (test_is_simulated())
        EXPECT(after >= before + SCRATCH);
}

static void freed_memory_is_back_after_a_nonblocking_barrier(void)
{
    struct slice slice = mapped_slice(SCRATCH);
    MPI_Request request;
    CUDA_OK(cudaFree(slice.allocation));
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(test_counter("held.mapped") < SCRATCH);
}

static void freed_memory_is_back_after_traffic_on_the_host(void)
{
    struct slice slice = mapped_slice(SCRATCH);
    CUDA_OK(cudaFree(slice.allocation));
    for (int call = 0; call < 200 && total("held.mapped") >= SCRATCH; call++)
        test_sleep(0.001);
    EXPECT(total("held.mapped") < SCRATCH);
}

static void call_until_unmapped(void)
{
    for (int call = 0; call < 5000 && test_counter("held.mapped") >= SCRATCH; call++) {
        MPI_Barrier(MPI_COMM_SELF);
        test_sleep(0.001);
    }
    EXPECT(test_counter("held.mapped") < SCRATCH);
}

/* Rank 0 makes no MPI call until a file appears. The second round follows a time with nothing
 * mapped. */
static void freed_memory_is_back_while_its_owner_computes(void)
{
    for (int round = 0; round < 2; round++) {
        test_context("round %d", round);
        struct slice slice = mapped_slice(SCRATCH);
        if (test_rank == 0) {
            CUDA_OK(cudaFree(slice.allocation));
            while (unlink("unmapped") != 0)
                test_sleep(0.001);
        } else {
            call_until_unmapped();
            EXPECT_EQ(close(creat("unmapped", 0600)), 0);
            CUDA_OK(cudaFree(slice.allocation));
        }
        MPI_Barrier(MPI_COMM_WORLD);
        test_sleep(0.25);
    }
}

/* Rank 1 is busy before rank 0 frees, and frees its own later, since freeing waits for the GPU. */
static void unmapping_waits_for_an_idle_gpu(void)
{
    cudaStream_t stream = NULL;
    struct slice slice = mapped_slice(SCRATCH);
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    struct hold *hold = test_rank == 1 ? stream_hold(stream, PATIENCE_SECONDS) : NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    if (!hold)
        CUDA_OK(cudaFree(slice.allocation));
    MPI_Barrier(MPI_COMM_WORLD);
    if (hold) {
        EXPECT(test_counter("held.mapped") >= SCRATCH);
        EXPECT(stream_release(hold));
        CUDA_OK(cudaFree(slice.allocation));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(total("held.mapped") < SCRATCH);
    CUDA_OK(cudaStreamDestroy(stream));
}

static void large_relays_are_given_back(void)
{
    struct buffer buffer = buffer_new(MEM_POOL, 40 * MIB);
    broadcast(&buffer, 1);
    EXPECT(total("peak.device") >= buffer.size);
    buffer_free(&buffer);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(test_counter("held.device") <= 32 * MIB);
}

/* Sends from each in turn until all are known, and returns how many handles a further round opens.
 */
static long long opens_in_a_steady_round(struct slice *slices, int count)
{
    long long opens = 0;
    for (int round = 0; round < 5; round++) {
        opens = driver_calls("cuIpcOpenMemHandle");
        for (int index = 0; index < count; index++)
            send_one(&slices[index].buffer, (uint64_t)index);
    }
    return driver_calls("cuIpcOpenMemHandle") - opens;
}

static void pass_to(int receiver, const struct buffer *buffer)
{
    int count = (int)buffer->size;
    if (test_rank == receiver)
        MPI_Recv(buffer->data, count, MPI_BYTE, 1 - receiver, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Ssend(buffer->data, count, MPI_BYTE, receiver, 0, MPI_COMM_WORLD);
}

/* On a shared GPU, each receiver copies in the first part, and one rank for both in the second. */
static void change_of_the_side_that_copies_maps_nothing(void)
{
    struct slice slices[] = {slice_of(SCRATCH, MESSAGE), slice_of(SCRATCH, MESSAGE)};
    for (int receiver = 0; receiver < 2; receiver++) {
        if (test_rank != receiver)
            buffer_fill(&slices[receiver].buffer, (uint64_t)receiver);
        for (int use = 0; use < 4; use++)
            pass_to(receiver, &slices[receiver].buffer);
    }
    unsigned long long mapped = test_counter("held.mapped");
    for (int turn = 0; turn < 100; turn++)
        pass_to(turn % 2, &slices[turn % 2].buffer);
    EXPECT_EQ(test_counter("held.mapped"), mapped);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; index < LENGTH(slices); index++) {
        EXPECT_PATTERN(&slices[index].buffer, (uint64_t)index, MESSAGE);
        CUDA_OK(cudaFree(slices[index].allocation));
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Needs a GPU for each rank, where messages this small stay on the device. */
static void hundreds_of_allocations_stay_mapped(void)
{
    static struct slice slices[300];
    for (int index = 0; index < LENGTH(slices); index++)
        slices[index] = slice_of(MIB, 128 * KIB);
    EXPECT_EQ(opens_in_a_steady_round(slices, LENGTH(slices)), 0);
    EXPECT(total("held.mapped") >= LENGTH(slices) * MIB);
    for (int index = 0; index < LENGTH(slices); index++)
        CUDA_OK(cudaFree(slices[index].allocation));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(test_counter("held.mapped") < 16 * MIB);
}

/* Needs GPUMPI_IPC_LIMIT=160M, which holds two of the five and a few relays. */
static void what_passes_the_limit_is_relayed(void)
{
    struct slice slices[5];
    for (int index = 0; index < LENGTH(slices); index++)
        slices[index] = slice_of(64 * MIB, MESSAGE);
    struct slice too_large = slice_of(SCRATCH, MESSAGE);
    opens_in_a_steady_round(slices, LENGTH(slices));
    opens_in_a_steady_round(&too_large, 1);
    EXPECT(test_counter("peak.mapped") <= 160 * MIB);
    EXPECT(total("fallbacks.ipc_refused") > 0);
    EXPECT_EQ(bytes_through_host(), 0);
}

/* Needs GPUMPI_SIM_GPU=isolated. */
static void peer_that_cannot_map_is_learnt_once(void)
{
    for (int round = 0; round < 8; round++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, MESSAGE);
        for (int use = 0; use < 4; use++)
            TRAFFIC[round % 2](&buffer, (uint64_t)use);
        buffer_free(&buffer);
    }
    EXPECT(driver_calls("cuIpcOpenMemHandle") <= 2);
    EXPECT(total("fallbacks.ipc_refused") > 0);
}

TEST_MAIN(TEST_CASE(allocation_is_mapped_from_its_third_use),
          TEST_CASE(change_of_the_side_that_copies_maps_nothing),
          TEST_CASE(huge_allocation_is_mapped_like_any_other),
          TEST_CASE(freed_memory_is_back_after_a_barrier),
          TEST_CASE(freed_memory_is_back_after_a_nonblocking_barrier),
          TEST_CASE(freed_memory_is_back_after_traffic_on_the_host),
          TEST_CASE(freed_memory_is_back_while_its_owner_computes),
          TEST_CASE(unmapping_waits_for_an_idle_gpu), TEST_CASE(large_relays_are_given_back),
          TEST_CASE_BY_NAME(hundreds_of_allocations_stay_mapped),
          TEST_CASE_BY_NAME(what_passes_the_limit_is_relayed),
          TEST_CASE_BY_NAME(peer_that_cannot_map_is_learnt_once))
