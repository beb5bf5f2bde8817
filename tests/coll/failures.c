/* Erroneous collectives, and collectives in which one rank fails. */
#include <string.h>

#include "trial.h"

static MPI_Comm returning_errors(MPI_Comm parent)
{
    MPI_Comm comm;
    MPI_Comm_dup(parent, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

static int call_aliased(int which, void *b, MPI_Comm comm)
{
    const int one = 1, zero = 0;
    switch (which) {
    case 0:
        return MPI_Gather(b, 1, MPI_INT, b, 1, MPI_INT, 0, comm);
    case 1:
        return MPI_Scatterv(b, &one, &zero, MPI_INT, b, 1, MPI_INT, 0, comm);
    case 2:
        return MPI_Allgatherv((int *)b + 1, 1, MPI_INT, b, &one, &one, MPI_INT, comm);
    case 3:
        return MPI_Alltoall(b, 1, MPI_INT, b, 1, MPI_INT, comm);
    case 4:
        return MPI_Alltoallv(b, &one, &zero, MPI_INT, b, &one, &zero, MPI_INT, comm);
    case 5:
        return MPI_Reduce_scatter_block(b, b, 1, MPI_INT, MPI_SUM, comm);
    default:
        return MPI_Exscan(b, b, 1, MPI_INT, MPI_SUM, comm);
    }
}

static void aliased_buffers_get_the_class_that_host_buffers_get(void)
{
    MPI_Comm comm = returning_errors(MPI_COMM_SELF);
    struct buffer on_host = buffer_new(MEM_HOST, 8), on_device = buffer_new(MEM_DEVICE, 8);
    for (int which = 0; which < 7; which++) {
        test_context("call %d", which);
        EXPECT_CLASS(call_aliased(which, on_device.data, comm),
                     test_error_class(call_aliased(which, on_host.data, comm)));
    }
    EXPECT_BLANK(&on_device);
    buffer_free(&on_host);
    buffer_free(&on_device);
    MPI_Comm_free(&comm);
}

static int start_invalid(int which, char *b, MPI_Comm comm)
{
    MPI_Request request;
    switch (which) {
    case 0:
        return MPI_Ibcast(b, 8, MPI_INT, test_ranks, comm, &request);
    case 1:
        return MPI_Iallreduce(b, b + 64, 8, MPI_FLOAT, MPI_BXOR, comm, &request);
    case 2:
        return MPI_Iallreduce(b, b + 64, 8, MPI_INT, MPI_OP_NULL, comm, &request);
    case 3:
        return MPI_Iallgather(b, -1, MPI_INT, b + 64, 1, MPI_INT, comm, &request);
    default:
        return MPI_Ialltoall(b, 1, MPI_INT, b + 64, 1, MPI_DATATYPE_NULL, comm, &request);
    }
}

static void an_invalid_nonblocking_call_returns_its_error_at_once(void)
{
    MPI_Comm comm = returning_errors(MPI_COMM_WORLD);
    struct buffer on_host = buffer_new(MEM_HOST, 128), on_device = buffer_new(MEM_DEVICE, 128);
    for (int which = 0; which < 5; which++) {
        test_context("call %d", which);
        int expected = test_error_class(start_invalid(which, on_host.data, comm));
        EXPECT(expected != MPI_SUCCESS);
        EXPECT_CLASS(start_invalid(which, on_device.data, comm), expected);
    }
    struct trial trial = trial_large(ALLREDUCE, MEM_DEVICE);
    trial.comm = comm;
    trial_run(&trial);
    buffer_free(&on_host);
    buffer_free(&on_device);
    MPI_Comm_free(&comm);
}

/* Rank 1 has one buffer that ends too soon. Returns this rank's class. */
static int sum_with_a_short_buffer(bool short_input, bool blocking, const struct buffer *result)
{
    MPI_Comm comm = returning_errors(MPI_COMM_WORLD);
    struct buffer input = buffer_new(MEM_DEVICE, result->size);
    void *too_short = NULL;
    CUDA_OK(cudaMalloc(&too_short, 16));
    void *in = test_rank == 1 && short_input ? too_short : input.data;
    void *out = test_rank == 1 && !short_input ? too_short : result->data;
    MPI_Request request = MPI_REQUEST_NULL;
    int count = (int)result->size;
    int code = blocking ? MPI_Allreduce(in, out, count, MPI_BYTE, MPI_BAND, comm)
                        : MPI_Iallreduce(in, out, count, MPI_BYTE, MPI_BAND, comm, &request);
    if (code == MPI_SUCCESS)
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    struct trial trial = trial_large(ALLGATHER, MEM_DEVICE);
    trial.comm = comm;
    trial_run(&trial);
    CUDA_OK(cudaFree(too_short));
    buffer_free(&input);
    MPI_Comm_free(&comm);
    return test_error_class(code);
}

static void a_rank_that_cannot_take_its_result_leaves_the_others_theirs(void)
{
    if (test_skip_if_bare())
        return;
    for (int blocking = 0; blocking < 2; blocking++) {
        struct buffer result = buffer_new(MEM_DEVICE, 3 * MIB);
        buffer_fill(&result, 1);
        EXPECT_EQ(sum_with_a_short_buffer(false, blocking, &result),
                  test_rank == 1 ? MPI_ERR_BUFFER : MPI_SUCCESS);
        EXPECT_PATTERN(&result, 1, test_rank == 1 ? result.size : 0);
        buffer_free(&result);
    }
}

static void expect_all_to_be_told(bool blocking)
{
    if (test_skip_if_bare())
        return;
    struct buffer result = buffer_new(MEM_DEVICE, 3 * MIB);
    EXPECT_EQ(sum_with_a_short_buffer(true, blocking, &result),
              test_rank == 1 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
    buffer_free(&result);
}

static void a_blocking_call_without_its_input_tells_all(void)
{
    expect_all_to_be_told(true);
}

static void a_nonblocking_call_without_its_input_tells_all(void)
{
    expect_all_to_be_told(false);
}

/* Rank 1 has 16 bytes where it names more. */
static int swap_with_a_short_buffer(enum form form, bool short_input, int bytes)
{
    struct trial trial = {ALLTOALLV, form, .comm = returning_errors(MPI_COMM_WORLD)};
    int counts[MAX_RANKS], displs[MAX_RANKS];
    struct buffer buffers[2];
    struct argument sides[2];
    MPI_Request request;
    void *too_short = NULL;
    CUDA_OK(cudaMalloc(&too_short, 16));
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = bytes;
        displs[rank] = rank * bytes;
    }
    for (int side = 0; side < 2; side++) {
        buffers[side] = buffer_new(MEM_DEVICE, (size_t)test_ranks * bytes);
        void *data = test_rank == 1 && side != short_input ? too_short : buffers[side].data;
        sides[side] = (struct argument){data, 0, MPI_BYTE, counts, displs, NULL};
    }
    int code = trial_invoke(&trial, &sides[0], &sides[1], MPI_OP_NULL, &request);
    CUDA_OK(cudaFree(too_short));
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
    MPI_Comm_free(&trial.comm);
    return test_error_class(code);
}

/* Across nodes. The others' starts would wait for a rank that has no request. */
static void a_request_that_one_rank_cannot_make_fails_on_all(void)
{
    if (test_skip_if_bare())
        return;
    for (int variant = 0; variant < 4; variant++)
        EXPECT_EQ(
            swap_with_a_short_buffer(PERSISTENT, variant & 1, variant & 2 ? 3 * MIB : 100 * KIB),
            test_rank == 1 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
}

/* Across nodes, where a GPUMPI_CHUNK_SIZE of 16K makes a head of 24 KiB. */
static void a_block_that_is_all_head_tells_of_lost_input(void)
{
    if (!test_skip_if_bare())
        EXPECT_EQ(swap_with_a_short_buffer(BLOCKING, true, 24 * KIB),
                  test_rank == 1 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
}

/* Erroneous, but Open MPI delivers the bytes and programs have come to rely on it. */
static void a_host_broadcast_into_a_larger_buffer_is_left_to_the_host(void)
{
    if (!test_mpi_is("Open MPI")) {
        test_skip("the host MPI refuses a broadcast whose counts differ");
        return;
    }
    struct buffer buffer = buffer_new(MEM_HOST, test_rank ? 90 * KIB : 500);
    if (test_rank == 0)
        buffer_fill(&buffer, 3);
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank / 2, 0, &pair);
    if (test_rank < 2) {
        MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, pair);
        EXPECT_PATTERN(&buffer, 3, 500);
    }
    MPI_Comm_free(&pair);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(aliased_buffers_get_the_class_that_host_buffers_get),
          TEST_CASE(an_invalid_nonblocking_call_returns_its_error_at_once),
          TEST_CASE(a_rank_that_cannot_take_its_result_leaves_the_others_theirs),
          TEST_CASE(a_blocking_call_without_its_input_tells_all),
          TEST_CASE(a_nonblocking_call_without_its_input_tells_all),
          TEST_CASE_BY_NAME(a_request_that_one_rank_cannot_make_fails_on_all),
          TEST_CASE_BY_NAME(a_block_that_is_all_head_tells_of_lost_input),
          TEST_CASE(a_host_broadcast_into_a_larger_buffer_is_left_to_the_host))
