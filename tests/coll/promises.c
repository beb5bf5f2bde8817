/* What collectives must do beyond moving the right bytes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trial.h"

/* Must come first, before this process has used CUDA. */
static void a_rank_with_host_buffers_leaves_the_gpu_alone(void)
{
    if (test_skip_if_bare())
        return;
    for (enum collective collective = BCAST; collective <= EXSCAN; collective++) {
        struct trial trial = trial_large(collective, test_rank == 0 ? MEM_HOST : MEM_DEVICE);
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
    struct trial trial = trial_large(ALLREDUCE, MEM_DEVICE);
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
    struct trial trial = trial_large(ALLREDUCE, MEM_DEVICE);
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
        struct trial trial = trial_large(BCAST, round == test_rank ? MEM_HOST : MEM_DEVICE);
        trial_run(&trial);
    }
}

static void many_communicators_may_be_alive(void)
{
    enum {
        MANY = 140
    };
    MPI_Comm comms[MANY];
    struct buffer buffer = buffer_new(MEM_DEVICE, 64 * KIB);
    expect_reuse(&buffer);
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

static int shared_segments(void)
{
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        count += strstr(line, "/gpumpi-") && strstr(line, "(deleted)");
    EXPECT(maps && fclose(maps) == 0);
    return count;
}

static void broadcast_on(MPI_Comm comm)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 64 * KIB);
    if (test_rank == 0)
        buffer_fill(&buffer, 5);
    MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, comm);
    EXPECT_PATTERN(&buffer, 5, buffer.size);
    buffer_free(&buffer);
}

static int broadcast_at_deletion(MPI_Comm comm, int key, void *calls, void *state)
{
    (void)key, (void)state;
    broadcast_on(comm);
    ++*(int *)calls;
    return MPI_SUCCESS;
}

/* The communicator's first collective comes before its attributes, after them, or in a callback. */
static void delete_callbacks_may_run_collectives(void)
{
    int keys[2], calls = 0;
    broadcast_on(MPI_COMM_WORLD);
    for (int i = 0; i < LENGTH(keys); i++)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, broadcast_at_deletion, &keys[i], NULL);
    int before = shared_segments();
    for (int first_use = 0; first_use < 3; first_use++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        if (first_use == 0)
            broadcast_on(comm);
        for (int i = 0; i < LENGTH(keys); i++)
            MPI_Comm_set_attr(comm, keys[i], &calls);
        if (first_use == 1)
            broadcast_on(comm);
        MPI_Comm_free(&comm);
        EXPECT_EQ(shared_segments(), before);
    }
    EXPECT_EQ(calls, 6);
    for (int i = 0; i < LENGTH(keys); i++)
        MPI_Comm_free_keyval(&keys[i]);
}

static void *run_on_own_communicator(void *comm)
{
    for (enum collective collective = BCAST; collective <= EXSCAN; collective++) {
        struct trial trial = trial_large(collective, MEM_DEVICE);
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

static void *block_in_barrier(void *comm)
{
    MPI_Barrier(*(MPI_Comm *)comm);
    return NULL;
}

/* On rank 0, no thread calls MPI between the start and the others' completing the call. */
static void threads_may_start_a_call_beside_a_blocked_one(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 8);
    MPI_Comm other;
    MPI_Request request;
    pthread_t thread;
    struct hold *hold = NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Bcast(buffer.data, 8, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (test_rank == 0) {
        buffer_fill(&buffer, 4);
        EXPECT_EQ(pthread_create(&thread, NULL, block_in_barrier, &other), 0);
        test_sleep(0.1);
        hold = stream_hold(cudaStreamLegacy, 10);
    }
    MPI_Ibcast(buffer.data, 8, MPI_BYTE, 0, MPI_COMM_WORLD, &request);
    if (hold) {
        EXPECT(stream_release(hold));
        pthread_join(thread, NULL);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (!hold)
        MPI_Barrier(other);
    EXPECT_PATTERN(&buffer, 4, 8);
    buffer_free(&buffer);
    MPI_Comm_free(&other);
}

/* With GPUMPI_IPC_LIMIT=8M. */
static void mappings_of_freed_buffers_level_off(void)
{
    for (int round = 0; round < 12; round++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, 2 * MIB);
        expect_reuse(&buffer);
        if (test_rank == 0)
            buffer_fill(&buffer, round);
        MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, MPI_COMM_WORLD);
        EXPECT_PATTERN(&buffer, round, buffer.size);
        buffer_free(&buffer);
    }
    EXPECT(test_counter("held.mapped") <= 8 * MIB);
}

/* With the first kernel launch made to fail. Only rank 0 launches any. */
static void a_fault_on_one_rank_is_an_error_on_all(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, LARGE_INTS * sizeof(int));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, buffer.data, LARGE_INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD) !=
           MPI_SUCCESS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    buffer_free(&buffer);
    struct trial trial = trial_large(ALLREDUCE, MEM_DEVICE);
    trial_run(&trial);
}

/* As in a transpose, the displacements are zero and the types say where the blocks are. Rank 1
 * sends rank 0 a few bytes, which land behind the 2 GiB that rank 0 sends itself. */
static void alltoallw_reaches_past_2_gib(void)
{
    const size_t large = 2048 * MIB;
    MPI_Aint behind = (MPI_Aint)large;
    MPI_Datatype types[] = {MPI_INT64_T, MPI_INT64_T};
    MPI_Datatype receive_types[] = {MPI_INT64_T, MPI_DATATYPE_NULL};
    MPI_Type_create_hindexed_block(1, 1, &behind, MPI_INT64_T, &receive_types[1]);
    MPI_Type_commit(&receive_types[1]);
    int zeroes[] = {0, 0};
    int sent[] = {test_rank == 0 ? (int)(large / 8) : 3, 0};
    int received[] = {(int)(large / 8), 3};
    const int64_t tail[] = {11, 12, 13};
    int64_t arrived[3] = {0};
    void *from = NULL;
    char *to = NULL;
    CUDA_OK(cudaMalloc(&from, test_rank == 0 ? large : sizeof tail));
    CUDA_OK(cudaMalloc((void **)&to, large + sizeof tail));
    if (test_rank == 1)
        CUDA_OK(cudaMemcpy(from, tail, sizeof tail, cudaMemcpyHostToDevice));
    MPI_Alltoallw(from, sent, zeroes, types, to, test_rank == 0 ? received : zeroes, zeroes,
                  receive_types, MPI_COMM_WORLD);
    CUDA_OK(cudaMemcpy(arrived, to + large, sizeof arrived, cudaMemcpyDeviceToHost));
    EXPECT(test_rank != 0 || memcmp(arrived, tail, sizeof tail) == 0);
    CUDA_OK(cudaFree(from));
    CUDA_OK(cudaFree(to));
    MPI_Type_free(&receive_types[1]);
}

TEST_MAIN_THREADED(TEST_CASE(a_rank_with_host_buffers_leaves_the_gpu_alone),
                   TEST_CASE(sums_go_in_rank_order_on_every_rank),
                   TEST_CASE(messages_advance_while_a_collective_waits),
                   TEST_CASE(nonblocking_collectives_advance_while_a_collective_waits),
                   TEST_CASE(default_stream_work_comes_first),
                   TEST_CASE(every_completion_call_delivers_a_reduction),
                   TEST_CASE(host_calls_may_run_ahead_of_device_calls),
                   TEST_CASE(many_communicators_may_be_alive),
                   TEST_CASE(delete_callbacks_may_run_collectives),
                   TEST_CASE(threads_may_run_collectives_at_once),
                   TEST_CASE(threads_may_start_a_call_beside_a_blocked_one),
                   TEST_CASE_BY_NAME(alltoallw_reaches_past_2_gib),
                   TEST_CASE_BY_NAME(mappings_of_freed_buffers_level_off),
                   TEST_CASE_BY_NAME(a_fault_on_one_rank_is_an_error_on_all))
