/* What collectives must do beyond moving the right bytes. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "trial.h"

enum {
    LARGE_INTS = 20000 /* enough for the faster routes */
};

static struct trial large(enum collective collective, enum mem_kind kind)
{
    return (struct trial){.collective = collective,
                          .comm = MPI_COMM_WORLD,
                          .ints = LARGE_INTS,
                          .send.kind = kind,
                          .recv.kind = kind};
}

/* Must come first, before this process has used CUDA. */
static void a_rank_with_host_buffers_leaves_the_gpu_alone(void)
{
    if (test_skip_if_bare())
        return;
    for (enum collective collective = BCAST; collective <= EXSCAN; collective++) {
        struct trial trial = large(collective, test_rank == 0 ? MEM_HOST : MEM_DEVICE);
        trial_run(&trial);
    }
    if (test_rank == 0)
        EXPECT_EQ(test_counter("peak.pinned") + test_counter("peak.device"), 0);
}

/* Adding 1 to 2^24 changes nothing, so any other order gives a different sum. */
static void sums_go_in_rank_order_on_every_rank(void)
{
    if (test_skip_if_bare())
        return;
    float *values = test_alloc(LARGE_INTS * sizeof *values);
    for (int i = 0; i < LARGE_INTS; i++)
        values[i] = test_rank == 0 ? 16777216.0F : 1.0F;
    struct buffer buffer = buffer_from(MEM_DEVICE, values, LARGE_INTS * sizeof *values);
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, LARGE_INTS, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < LARGE_INTS; i++)
        values[i] = 16777216.0F;
    EXPECT_CONTENTS(&buffer, values);
    buffer_free(&buffer);
    free(values);
}

/* Rank 0 waits in the collective for rank 1, which first needs rank 0's part in a transfer. */
static void transfer_around_collective(enum mem_kind kind, bool first_sends)
{
    struct trial trial = large(ALLREDUCE, MEM_DEVICE);
    struct buffer message = buffer_new(kind, 4 * MIB);
    MPI_Datatype halves;
    MPI_Type_vector(2, 2 * (int)MIB, 2 * (int)MIB, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    if (test_rank == (first_sends ? 0 : 1))
        buffer_fill(&message, 5);
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == 0 && first_sends)
        MPI_Isend(message.data, 1, halves, 1, 0, MPI_COMM_WORLD, &request);
    else if (test_rank == 0)
        MPI_Irecv(message.data, 1, halves, 1, 0, MPI_COMM_WORLD, &request);
    else if (test_rank == 1)
        test_sleep(0.02);
    if (test_rank == 1 && first_sends)
        MPI_Recv(message.data, 1, halves, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (test_rank == 1)
        MPI_Ssend(message.data, 1, halves, 0, 0, MPI_COMM_WORLD);
    trial_run(&trial);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (test_rank < 2)
        EXPECT_PATTERN(&message, 5, message.size);
    MPI_Type_free(&halves);
    buffer_free(&message);
}

static void messages_advance_while_a_collective_waits(void)
{
    for (int variant = 0; variant < 4; variant++)
        transfer_around_collective(variant & 1 ? MEM_DEVICE : MEM_HOST, variant & 2);
}

static void nonblocking_collectives_advance_while_a_collective_waits(void)
{
    struct trial trial = large(ALLREDUCE, MEM_DEVICE);
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    int mine = test_rank + 1, sum = 0;
    MPI_Request request;
    if (test_rank != 0)
        test_sleep(0.02);
    MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, other, &request);
    if (test_rank != 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    trial_run(&trial);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(sum, test_ranks * (test_ranks + 1) / 2);
    MPI_Comm_free(&other);
}

static void default_stream_work_comes_first(void)
{
    if (test_skip_if_bare())
        return;
    const size_t sizes[] = {8, 128 * KIB};
    for (int i = 0; i < LENGTH(sizes); i++) {
        struct buffer send = buffer_new(MEM_DEVICE, sizes[i]);
        struct buffer recv = buffer_new(MEM_DEVICE, sizes[i]);
        stream_delay(cudaStreamLegacy, 0.01 * test_rank);
        CUDA_OK(cudaMemsetAsync(send.data, 1 << test_rank, send.size, cudaStreamLegacy));
        CUDA_OK(cudaMemsetAsync(recv.data, 0, recv.size, cudaStreamLegacy));
        MPI_Allreduce(send.data, recv.data, (int)send.size, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
        char *expected = test_alloc(recv.size);
        memset(expected, (1 << test_ranks) - 1, recv.size);
        CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy));
        EXPECT_CONTENTS(&recv, expected);
        free(expected);
        buffer_free(&send);
        buffer_free(&recv);
    }
}

static void complete_by(int way, MPI_Request *request)
{
    int done = false, index;
    MPI_Status status;
    while (!done) {
        switch (way) {
        case 0:
            MPI_Test(request, &done, &status);
            break;
        case 1:
            MPI_Testall(1, request, &done, &status);
            break;
        case 2:
            MPI_Testany(1, request, &index, &done, &status);
            break;
        case 3:
            MPI_Testsome(1, request, &done, &index, &status);
            break;
        case 4:
            MPI_Waitsome(1, request, &done, &index, &status);
            break;
        case 5:
            done = MPI_Waitall(1, request, &status) == MPI_SUCCESS;
            break;
        case 6:
            done = MPI_Waitany(1, request, &index, &status) == MPI_SUCCESS;
            break;
        default:
            MPI_Request_get_status(*request, &done, &status);
        }
    }
}

static void every_completion_call_delivers_a_reduction(void)
{
    enum {
        WAYS = 8
    };
    struct buffer buffers[WAYS];
    MPI_Request requests[WAYS];
    for (int way = 0; way < WAYS; way++) {
        float values[] = {(float)(way + 1), -1};
        buffers[way] = buffer_from(MEM_DEVICE, values, sizeof values);
        MPI_Iallreduce(buffers[way].data, buffer_at(&buffers[way], sizeof(float)), 1, MPI_FLOAT,
                       MPI_SUM, MPI_COMM_WORLD, &requests[way]);
    }
    for (int way = WAYS - 1; way >= 0; way--) {
        complete_by(way, &requests[way]);
        float expected[] = {(float)(way + 1), (float)((way + 1) * test_ranks)};
        EXPECT_CONTENTS(&buffers[way], expected);
        MPI_Wait(&requests[way], MPI_STATUS_IGNORE);
        buffer_free(&buffers[way]);
    }
}

static void sparse_displacements_cost_only_their_bytes(void)
{
    if (test_skip_if_bare())
        return;
    int counts[MAX_RANKS], displs[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = 1;
        displs[rank] = rank * (int)MIB;
    }
    struct buffer all = buffer_new(MEM_DEVICE, test_ranks * MIB * sizeof(int));
    unsigned long long before = test_counter("bytes.whole");
    MPI_Allgatherv(&test_rank, 1, MPI_INT, all.data, counts, displs, MPI_INT, MPI_COMM_WORLD);
    EXPECT_EQ(test_counter("bytes.whole") - before, test_ranks * sizeof(int));
    for (int rank = 0; rank < test_ranks; rank++)
        EXPECT_BYTES(&all, rank * MIB * sizeof(int), &rank, sizeof rank);
    buffer_free(&all);
}

static void blocks_may_lie_in_different_allocations(void)
{
    struct buffer blocks[MAX_RANKS];
    int ones[MAX_RANKS], zeros[MAX_RANKS] = {0}, displs[MAX_RANKS], values[MAX_RANKS];
    MPI_Datatype ints[MAX_RANKS], types[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        MPI_Aint address;
        blocks[rank] = buffer_new(rank % 2 ? MEM_DEVICE : MEM_HOST, sizeof(int));
        MPI_Get_address(blocks[rank].data, &address);
        MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &types[rank]);
        MPI_Type_commit(&types[rank]);
        ones[rank] = 1;
        ints[rank] = MPI_INT;
        displs[rank] = rank * (int)sizeof(int);
        values[rank] = 10 * test_rank + rank;
    }
    MPI_Alltoallw(values, ones, displs, ints, MPI_BOTTOM, ones, zeros, types, MPI_COMM_WORLD);
    for (int rank = 0; rank < test_ranks; rank++) {
        int expected = 10 * rank + test_rank;
        EXPECT_CONTENTS(&blocks[rank], &expected);
        MPI_Type_free(&types[rank]);
        buffer_free(&blocks[rank]);
    }
}

static void ignored_arguments_are_never_followed(void)
{
    int counts[MAX_RANKS], displs[MAX_RANKS], expected[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = 1;
        displs[rank] = expected[rank] = rank;
    }
    struct buffer mine = buffer_from(MEM_DEVICE, &test_rank, sizeof(int));
    struct buffer all = buffer_new(MEM_DEVICE, test_ranks * sizeof(int));
    void *wild = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool root = test_rank == 0;
    MPI_Gatherv(mine.data, 1, MPI_INT, root ? all.data : wild, root ? counts : wild,
                root ? displs : wild, root ? MPI_INT : MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
    if (root)
        EXPECT_CONTENTS(&all, expected);
    EXPECT_EQ(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD), MPI_SUCCESS);
    EXPECT_EQ(MPI_Alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, MPI_COMM_WORLD), MPI_SUCCESS);
    munmap(wild, 1);
    buffer_free(&mine);
    buffer_free(&all);
}

/* Makes the same invalid call on every rank. */
static int call_wrongly(int fault, void *send, void *recv, const int *negative, MPI_Comm comm)
{
    int zeros[MAX_RANKS] = {0}, ones[MAX_RANKS];
    for (int rank = 0; rank < MAX_RANKS; rank++)
        ones[rank] = 1;
    switch (fault) {
    case 0:
        return MPI_Bcast(recv, LARGE_INTS, MPI_INT, test_ranks, comm);
    case 1:
        return MPI_Reduce(send, recv, LARGE_INTS, MPI_INT, MPI_SUM, -7, comm);
    case 2:
        return MPI_Bcast(recv, -1, MPI_INT, 0, comm);
    case 3:
        return MPI_Allreduce(send, recv, LARGE_INTS, MPI_FLOAT, MPI_BAND, comm);
    case 4:
        return MPI_Allreduce(send, recv, LARGE_INTS, MPI_INT, MPI_OP_NULL, comm);
    case 5:
        return MPI_Allreduce(recv, recv, LARGE_INTS, MPI_INT, MPI_SUM, comm);
    case 6:
        return MPI_Allgather(send, 1, MPI_INT, recv, 1, MPI_DATATYPE_NULL, comm);
    case 7:
        return MPI_Alltoallv(send, ones, zeros, MPI_INT, recv, negative, zeros, MPI_INT, comm);
    case 8:
        return MPI_Reduce_scatter(send, recv, negative, MPI_INT, MPI_SUM, comm);
    default:
        return MPI_Allreduce(send, recv, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL);
    }
}

static void invalid_calls_fail_as_on_the_host_and_write_nothing(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int negative[MAX_RANKS] = {1, -1, 1, 1, 1, 1, 1, 1};
    for (int fault = 0; fault < 10; fault++) {
        test_context("fault %d", fault);
        int classes[2];
        for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
            struct buffer send = buffer_new(kind, LARGE_INTS * sizeof(int));
            struct buffer recv = buffer_new(kind, send.size);
            struct buffer counts = buffer_from(kind, negative, sizeof negative);
            buffer_fill(&send, 1);
            classes[kind] = test_error_class(
                call_wrongly(fault, send.data, recv.data, counts.data, MPI_COMM_WORLD));
            EXPECT_BLANK(&recv);
            buffer_free(&send);
            buffer_free(&recv);
            buffer_free(&counts);
        }
        EXPECT(classes[MEM_HOST] != MPI_SUCCESS);
        EXPECT_EQ(classes[MEM_DEVICE], classes[MEM_HOST]);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    struct trial trial = large(ALLREDUCE, MEM_DEVICE);
    trial_run(&trial);
}

/* The root never waits for the others, so it may be many calls ahead when they next meet. */
static void host_calls_may_run_ahead_of_device_calls(void)
{
    for (int round = 0; round < 3; round++) {
        if (test_rank != 0)
            test_sleep(0.005);
        for (int i = 0; i < 20; i++) {
            int value = test_rank == 0 ? i : -1;
            MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
            EXPECT_EQ(value, i);
        }
        struct trial trial = large(BCAST, round == test_rank ? MEM_HOST : MEM_DEVICE);
        trial_run(&trial);
    }
}

/* More than a process keeps shared memory for at once. */
static void many_communicators_may_be_alive(void)
{
    enum {
        MANY = 140
    };
    MPI_Comm comms[MANY];
    struct buffer buffer = buffer_new(MEM_DEVICE, 64 * KIB);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        if (test_rank == 0)
            buffer_fill(&buffer, i);
        MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, comms[i]);
        EXPECT_PATTERN(&buffer, i, buffer.size);
    }
    for (int i = 0; i < MANY; i++)
        MPI_Comm_free(&comms[i]);
    if (!test_is_bare()) {
        unsigned long long before = test_counter("transfers.ipc");
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
        MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, comms[0]);
        EXPECT_EQ(test_counter("transfers.ipc"), before + 1);
        MPI_Comm_free(&comms[0]);
    }
    buffer_free(&buffer);
}

static void *run_on_own_communicator(void *comm)
{
    for (enum collective collective = BCAST; collective <= EXSCAN; collective++) {
        struct trial trial = large(collective, MEM_DEVICE);
        trial.comm = *(MPI_Comm *)comm;
        trial_run(&trial);
    }
    return NULL;
}

static void threads_may_run_collectives_at_once(void)
{
    MPI_Comm comms[2];
    pthread_t thread;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    EXPECT_EQ(pthread_create(&thread, NULL, run_on_own_communicator, &comms[0]), 0);
    run_on_own_communicator(&comms[1]);
    pthread_join(thread, NULL);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* With GPUMPI_IPC_LIMIT=8M. */
static void mappings_of_freed_buffers_level_off(void)
{
    for (int round = 0; round < 12; round++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, 2 * MIB);
        if (test_rank == 0)
            buffer_fill(&buffer, round);
        MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, MPI_COMM_WORLD);
        EXPECT_PATTERN(&buffer, round, buffer.size);
        buffer_free(&buffer);
    }
    EXPECT(test_counter("held.mapped") <= 8 * MIB);
}

/* With a kernel launch made to fail on one rank. */
static void a_fault_on_one_rank_is_an_error_on_all(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, LARGE_INTS * sizeof(int));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, buffer.data, LARGE_INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD) !=
           MPI_SUCCESS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    buffer_free(&buffer);
    struct trial trial = large(ALLREDUCE, MEM_DEVICE);
    trial_run(&trial);
}

TEST_MAIN_THREADED(TEST_CASE(a_rank_with_host_buffers_leaves_the_gpu_alone),
                   TEST_CASE(sums_go_in_rank_order_on_every_rank),
                   TEST_CASE(messages_advance_while_a_collective_waits),
                   TEST_CASE(nonblocking_collectives_advance_while_a_collective_waits),
                   TEST_CASE(default_stream_work_comes_first),
                   TEST_CASE(every_completion_call_delivers_a_reduction),
                   TEST_CASE(sparse_displacements_cost_only_their_bytes),
                   TEST_CASE(blocks_may_lie_in_different_allocations),
                   TEST_CASE(ignored_arguments_are_never_followed),
                   TEST_CASE(invalid_calls_fail_as_on_the_host_and_write_nothing),
                   TEST_CASE(host_calls_may_run_ahead_of_device_calls),
                   TEST_CASE(many_communicators_may_be_alive),
                   TEST_CASE(threads_may_run_collectives_at_once),
                   TEST_CASE_BY_NAME(mappings_of_freed_buffers_level_off),
                   TEST_CASE_BY_NAME(a_fault_on_one_rank_is_an_error_on_all))
