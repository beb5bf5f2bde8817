/* Starts and tests return while the GPU is busy, and their data still follows its work. */
#include <stdlib.h>

#include "variant.h"

#define LIMIT_SECONDS 10

enum {
    PARTS = 3
};

/* Queues a copy on the default stream of the present GPU. */
static void fill_late(const struct buffer *buffer, const struct buffer *source)
{
    CUDA_OK(cudaMemcpyAsync(buffer->data, source->data, buffer->size, cudaMemcpyDefault,
                            cudaStreamLegacy));
}

static void start(void *data, int count, MPI_Datatype type, MPI_Comm comm, MPI_Request *request)
{
    if (test_rank == SENDER)
        MPI_Isend(data, count, type, RECEIVER, TAG, comm, request);
    else
        MPI_Irecv(data, count, type, SENDER, TAG, comm, request);
}

static bool is_done(MPI_Request *request)
{
    int done = 0;
    for (int turn = 0; turn < 20 && !done; turn++)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

/* One block is on GPU 0, one on the `busy` GPU, and one is of the given kind. The first round warms
 * up. In the second, late work writes the middle block, or what the message replaces there. */
static void transfer_blocks(size_t bytes_each, int busy, enum mem_kind last_kind)
{
    struct buffer blocks[PARTS];
    MPI_Aint addresses[PARTS];
    MPI_Datatype type;
    MPI_Request request;
    test_context("%zu bytes, GPU %d and %s", bytes_each, busy, mem_kind_name(last_kind));
    for (int i = 0; i < PARTS; i++) {
        CUDA_OK(cudaSetDevice(i == 1 ? busy : 0));
        blocks[i] = patterned(i == 2 ? last_kind : MEM_DEVICE, bytes_each, i);
        MPI_Get_address(blocks[i].data, &addresses[i]);
    }
    MPI_Type_create_hindexed_block(PARTS, (int)bytes_each, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    start(MPI_BOTTOM, 1, type, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    CUDA_OK(cudaSetDevice(busy));
    struct buffer source = patterned(MEM_PINNED, bytes_each, test_rank == SENDER ? 1 : 99);
    buffer_clear(&blocks[1]);
    struct hold *hold = stream_hold(cudaStreamLegacy, LIMIT_SECONDS);
    fill_late(&blocks[1], &source);
    start(MPI_BOTTOM, 1, type, WORLD, &request);
    EXPECT(!is_done(&request));
    EXPECT(stream_release(hold));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CUDA_OK(cudaSetDevice(0));
    for (int i = 0; i < PARTS; i++) {
        EXPECT_PATTERN(&blocks[i], i, bytes_each);
        buffer_free(&blocks[i]);
    }
    buffer_free(&source);
    MPI_Type_free(&type);
}

static void buffer_in_several_allocations_starts_behind_a_busy_gpu(void)
{
    static const size_t sizes[] = {TINY, SMALL, MEDIUM};
    int devices = 0;
    if (test_skip_if_bare())
        return;
    CUDA_OK(cudaGetDeviceCount(&devices));
    for (int i = 0; i < LENGTH(sizes); i++) {
        transfer_blocks(sizes[i], 0, MEM_DEVICE);
        transfer_blocks(sizes[i], 0, MEM_HOST);
        if (devices > 1)
            transfer_blocks(sizes[i], 1, MEM_DEVICE);
    }
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
static MPI_Request in_partitions(const struct buffer *buffer)
{
    MPI_Count each = (MPI_Count)buffer->size / PARTS;
    MPI_Request request;
    if (test_rank == SENDER)
        MPI_Psend_init(buffer->data, PARTS, each, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(buffer->data, PARTS, each, MPI_BYTE, SENDER, TAG, WORLD, MPI_INFO_NULL,
                       &request);
    return request;
}

static void transfer_partitions(size_t bytes_each, int busy)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, PARTS * bytes_each);
    MPI_Request request = in_partitions(&buffer);
    /* Open MPI 5.0.11 ends a restarted send that is tested early, so its partitions cannot wait. */
    int rounds = busy == SENDER && getenv("GPUMPI_STAGING") && test_mpi_is("Open MPI") ? 1 : 2;
    for (int round = 0; round < rounds; round++) {
        test_context("%zu bytes, rank %d busy, round %d", bytes_each, busy, round);
        struct buffer source = patterned(MEM_PINNED, buffer.size, test_rank == SENDER ? round : 99);
        struct hold *hold = test_rank == busy ? stream_hold(cudaStreamLegacy, LIMIT_SECONDS) : NULL;
        fill_late(&buffer, &source);
        MPI_Start(&request);
        for (int i = 0; test_rank == SENDER && i < PARTS; i++)
            MPI_Pready(i, request);
        for (int turn = 0, arrived = 0; hold && turn < 50; turn++) {
            if (test_rank == RECEIVER)
                MPI_Parrived(request, 0, &arrived);
            EXPECT(!arrived && !is_done(&request));
            test_sleep(1e-3);
        }
        EXPECT(!hold || stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffer, round, buffer.size);
        buffer_free(&source);
    }
    MPI_Request_free(&request);
    buffer_free(&buffer);
}

static void partitioned_rounds_start_behind_a_busy_gpu(void)
{
    if (test_skip_if_bare())
        return;
    for (int busy = SENDER; busy <= RECEIVER; busy++) {
        transfer_partitions(SMALL, busy);
        transfer_partitions(MEDIUM, busy);
    }
}

/* For a run in which the sender's downloads fail. */
static void partition_that_cannot_be_read_fails_on_both_ranks(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, PARTS * MEDIUM);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Request request = in_partitions(&buffer);
    MPI_Start(&request);
    if (test_rank == SENDER)
        EXPECT_EQ(MPI_Pready_range(0, PARTS - 1, request), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    MPI_Request_free(&request);
    buffer_free(&buffer);
}
#else
static void partitioned_rounds_start_behind_a_busy_gpu(void)
{
    test_skip("the host MPI has no partitioned communication");
}

static void partition_that_cannot_be_read_fails_on_both_ranks(void)
{
    partitioned_rounds_start_behind_a_busy_gpu();
}
#endif

static void send_that_follows_no_work_overtakes_one_that_does(void)
{
    static const size_t sizes[] = {TINY, SMALL};
    MPI_Comm unordered;
    MPI_Info info;
    if (test_skip_if_bare())
        return;
    MPI_Info_create(&info);
    MPI_Info_set(info, "gpumpi_sync", "none");
    MPI_Comm_dup_with_info(WORLD, info, &unordered);
    MPI_Info_free(&info);
    for (int i = 0; i < LENGTH(sizes); i++) {
        const struct variant v = {sizes[i], MEM_DEVICE, MEM_DEVICE, i};
        struct buffer first = variant_buffer(&v, 0), second = variant_buffer(&v, 0);
        MPI_Request behind, ahead;
        transfer(&v);
        struct hold *hold = stream_hold(cudaStreamLegacy, LIMIT_SECONDS);
        start(BYTES(first), WORLD, &behind);
        for (int turn = 0; turn < 2; turn++) {
            start(BYTES(second), unordered, &ahead);
            MPI_Wait(&ahead, MPI_STATUS_IGNORE);
        }
        EXPECT(stream_release(hold));
        MPI_Wait(&behind, MPI_STATUS_IGNORE);
        FINISH(&first, &v);
        FINISH(&second, &v);
    }
    MPI_Comm_free(&unordered);
}

TEST_MAIN_AT(getenv("TEST_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
             TEST_CASE(buffer_in_several_allocations_starts_behind_a_busy_gpu),
             TEST_CASE(partitioned_rounds_start_behind_a_busy_gpu),
             TEST_CASE_BY_NAME(partition_that_cannot_be_read_fails_on_both_ranks),
             TEST_CASE(send_that_follows_no_work_overtakes_one_that_does))
