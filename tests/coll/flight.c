/* Collectives in flight: many at once, with ranks that are late, on host memory or blocked. */
#include <stdlib.h>
#include <string.h>

#include "trial.h"

enum {
    MANY = 21, /* more than one communicator's vote holds at once */
    INTS = 6000
};

static unsigned long long staged_so_far(void)
{
    return test_is_bare() ? 0 : test_counter("transfers.whole");
}

static struct trial on_device(enum collective collective, enum form form, MPI_Comm comm)
{
    struct trial trial = trial_large(collective, MEM_DEVICE);
    trial.form = form;
    trial.comm = comm;
    trial.ints = INTS;
    return trial;
}

static void finish(struct run *run, MPI_Request *request)
{
    EXPECT_EQ(MPI_Wait(request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    trial_check(run);
}

/* Each rank starts the communicators' calls in its own order, and completes them in another. With
 * `mixed`, some are small and in some one rank has host buffers. */
static void fly_many(bool mixed)
{
    MPI_Comm comms[2];
    struct run *runs[2][MANY];
    MPI_Request *requests[2][MANY];
    for (int c = 0; c < 2; c++) {
        MPI_Comm_split(MPI_COMM_WORLD, 0, c ? -test_rank : 0, &comms[c]);
        for (int i = 0; i < MANY; i++) {
            struct trial trial = on_device((i + c) % (EXSCAN + 1), NONBLOCKING, comms[c]);
            if (mixed && i % 4 == 1)
                trial.ints = 10;
            if (mixed && (i + c) % 5 == test_rank)
                trial.send.kind = trial.recv.kind = MEM_HOST;
            runs[c][i] = trial_begin(&trial);
        }
    }
    test_sleep(0.003 * test_rank);
    for (int turn = 0; turn < 2; turn++)
        for (int i = 0, c = (turn + test_rank) % 2; i < MANY; i++)
            requests[c][i] = trial_start(runs[c][i]);
    for (int turn = 0; turn < 2 * MANY; turn++) {
        int index = test_rank % 2 ? turn : 2 * MANY - 1 - turn;
        finish(runs[index % 2][index / 2], requests[index % 2][index / 2]);
    }
    for (int c = 0; c < 2; c++) {
        for (int i = 0; i < MANY; i++)
            trial_end(runs[c][i]);
        MPI_Comm_free(&comms[c]);
    }
}

static void many_in_flight_stay_on_the_gpu(void)
{
    unsigned long long before = staged_so_far();
    fly_many(false);
    EXPECT_EQ(staged_so_far(), before);
}

static void many_in_flight_may_take_different_routes(void)
{
    fly_many(true);
}

/* Rank 0 blocks in the host MPI with its call unfinished. The others start theirs only after that,
 * and must finish before they let it go. */
static void finish_around_blocked_rank(struct trial trial)
{
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    struct run *run = trial_begin(&trial);
    MPI_Request *request = test_rank == 0 ? trial_start(run) : NULL;
    MPI_Barrier(other);
    if (test_rank != 0)
        finish(run, trial_start(run));
    MPI_Barrier(other);
    if (test_rank == 0)
        finish(run, request);
    trial_end(run);
    MPI_Comm_free(&other);
}

static void peers_finish_while_a_rank_is_blocked(void)
{
    for (enum form form = NONBLOCKING; form <= PERSISTENT; form++) {
        struct trial trial = on_device(ALLREDUCE, form, MPI_COMM_WORLD);
        finish_around_blocked_rank(trial);
        if (test_rank == 1)
            trial.send.kind = trial.recv.kind = MEM_HOST;
        finish_around_blocked_rank(trial);
        trial.ints = 2;
        finish_around_blocked_rank(trial);
    }
}

static void a_persistent_call_with_a_blocked_rank_stays_on_the_gpu(void)
{
    unsigned long long before = staged_so_far();
    finish_around_blocked_rank(on_device(ALLTOALL, PERSISTENT, MPI_COMM_WORLD));
    EXPECT_EQ(staged_so_far(), before);
}

static void a_late_rank_behind_a_barrier_keeps_the_call_on_the_gpu(void)
{
    struct trial trial = on_device(ALLREDUCE, NONBLOCKING, MPI_COMM_WORLD);
    unsigned long long before = staged_so_far();
    struct run *run = trial_begin(&trial);
    if (test_rank == 1)
        test_sleep(0.05);
    MPI_Request *request = trial_start(run);
    MPI_Barrier(MPI_COMM_WORLD);
    finish(run, request);
    trial_end(run);
    EXPECT_EQ(staged_so_far(), before);
}

static void persistent_requests_start_in_any_order(void)
{
    enum {
        COUNT = 4
    };
    struct run *runs[COUNT];
    MPI_Request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        struct trial trial = on_device(i % 2 ? ALLREDUCE : ALLGATHER, PERSISTENT, MPI_COMM_WORLD);
        trial.ints = i == 3 ? 10 : INTS;
        runs[i] = trial_begin(&trial);
    }
    for (int round = 0; round < 10; round++) {
        for (int turn = 0, i = (round + test_rank) % COUNT; turn < COUNT;
             turn++, i = (i + 1) % COUNT)
            requests[i] = trial_start(runs[i]);
        for (int i = 0; i < COUNT; i++)
            finish(runs[i], requests[i]);
    }
    for (int i = 0; i < COUNT; i++)
        trial_end(runs[i]);
}

/* The host's own collectives follow one that has yet to reach it, on one rank only. */
static void starting_does_not_wait_for_the_gpu(void)
{
    if (test_skip_if_bare())
        return;
    const size_t sizes[] = {8, 256 * KIB};
    for (int i = 0; i < LENGTH(sizes); i++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[i]);
        int count = (int)buffer.size, mine = test_rank + 1, sum = 0;
        MPI_Request requests[3];
        MPI_Status statuses[3];
        expect_reuse(&buffer);
        MPI_Bcast(buffer.data, count, MPI_BYTE, 0, MPI_COMM_WORLD);
        struct hold *hold = test_rank == 0 ? stream_hold(cudaStreamLegacy, 10) : NULL;
        if (hold)
            CUDA_OK(cudaMemsetAsync(buffer.data, 7, buffer.size, cudaStreamLegacy));
        MPI_Ibcast(buffer.data, count, MPI_BYTE, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
        MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[2]);
        if (hold)
            EXPECT(stream_release(hold));
        MPI_Waitall(3, requests, statuses);
        void *expected = memset(test_alloc(buffer.size), 7, buffer.size);
        EXPECT_CONTENTS(&buffer, expected);
        EXPECT_EQ(sum, test_ranks * (test_ranks + 1) / 2);
        free(expected);
        buffer_free(&buffer);
    }
}

static void starting_a_sum_of_long_doubles_does_not_wait_for_the_gpu(void)
{
    if (test_skip_if_bare())
        return;
    long double value = 0.5L, sum = 0;
    struct buffer source = buffer_from(MEM_PINNED, &value, sizeof value);
    struct buffer buffer = buffer_new(MEM_DEVICE, sizeof value);
    MPI_Request request;
    MPI_Bcast(buffer.data, 1, MPI_BYTE, 0, MPI_COMM_WORLD);
    struct hold *hold = stream_hold(cudaStreamLegacy, 10);
    CUDA_OK(cudaMemcpyAsync(buffer.data, source.data, sizeof value, cudaMemcpyDefault,
                            cudaStreamLegacy));
    MPI_Iallreduce(MPI_IN_PLACE, buffer.data, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                   &request);
    EXPECT(stream_release(hold));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    buffer_read(&buffer, 0, &sum, sizeof sum);
    EXPECT(sum == value * test_ranks);
    buffer_free(&buffer);
    buffer_free(&source);
}

/* One block is on GPU 0, and the other on the host or on the last GPU. In the second round the
 * root's last device block is written late. */
static void broadcast_two_blocks(enum mem_kind second_kind, enum form form)
{
    struct buffer blocks[2];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Request request;
    int devices, late = second_kind == MEM_DEVICE;
    CUDA_OK(cudaGetDeviceCount(&devices));
    for (int i = 0; i < 2; i++) {
        CUDA_OK(cudaSetDevice(i * late * (devices - 1)));
        blocks[i] = buffer_new(i ? second_kind : MEM_DEVICE, 20 * KIB);
        MPI_Get_address(blocks[i].data, &addresses[i]);
    }
    MPI_Type_create_hindexed_block(2, 20 * KIB, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    struct trial trial = on_device(BCAST, form, MPI_COMM_WORLD);
    struct argument both = {MPI_BOTTOM, 1, .type = type};
    char *expected = memset(test_alloc(20 * KIB), 7, 20 * KIB);
    if (form == PERSISTENT)
        trial_invoke(&trial, &both, &both, MPI_OP_NULL, &request);
    for (int round = 0; round < 2; round++) {
        struct hold *hold = round && test_rank == 0 ? stream_hold(cudaStreamLegacy, 10) : NULL;
        if (hold)
            CUDA_OK(cudaMemsetAsync(blocks[late].data, 7, 20 * KIB, cudaStreamLegacy));
        unsigned long long before = staged_so_far();
        if (form == PERSISTENT)
            MPI_Start(&request);
        else
            trial_invoke(&trial, &both, &both, MPI_OP_NULL, &request);
        if (!late)
            EXPECT_EQ(staged_so_far(), before);
        if (hold)
            EXPECT(stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    EXPECT_CONTENTS(&blocks[late], expected);
    EXPECT_BLANK(&blocks[!late]);
    free(expected);
    MPI_Type_free(&type);
    buffer_free(&blocks[1]);
    CUDA_OK(cudaSetDevice(0));
    buffer_free(&blocks[0]);
}

static void starting_waits_for_no_part_of_a_buffer_in_several_allocations(void)
{
    for (enum form form = NONBLOCKING; form <= PERSISTENT && !test_skip_if_bare(); form++) {
        broadcast_two_blocks(MEM_HOST, form);
        broadcast_two_blocks(MEM_DEVICE, form);
    }
}

/* Rank 1 starts its call only once the others' MPI_Comm_idup has returned. */
static void duplicating_another_communicator_leaves_a_call_on_the_gpu(void)
{
    MPI_Comm other, duplicate;
    MPI_Request duplication;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    struct trial trial = on_device(ALLREDUCE, NONBLOCKING, MPI_COMM_WORLD), before_it = trial;
    before_it.comm = other;
    struct run *run = trial_begin(&trial), *given_up = trial_begin(&before_it);
    for (int rank = 0; test_rank == 1 && rank < test_ranks - 1; rank++)
        MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, other, MPI_STATUS_IGNORE);
    MPI_Request *request = trial_start(run), *earlier = trial_start(given_up);
    unsigned long long before = test_is_bare() ? 0 : test_counter("transfers.ipc");
    MPI_Comm_idup(other, &duplicate, &duplication);
    MPI_Request word = MPI_REQUEST_NULL;
    if (test_rank != 1)
        MPI_Isend(NULL, 0, MPI_BYTE, 1, 0, other, &word);
    finish(run, request);
    finish(given_up, earlier);
    MPI_Wait(&word, MPI_STATUS_IGNORE);
    MPI_Wait(&duplication, MPI_STATUS_IGNORE);
    if (!test_is_bare() && test_rank != 1)
        EXPECT_EQ(test_counter("transfers.ipc") - before, 2);
    trial_end(run);
    trial_end(given_up);
    MPI_Comm_free(&duplicate);
    MPI_Comm_free(&other);
}

static void take_larger(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        if (((int *)in)[i] > ((int *)inout)[i])
            ((int *)inout)[i] = ((int *)in)[i];
}

static void handles_may_be_freed_once_the_call_has_started(void)
{
    int values[] = {test_rank, -test_rank}, expected[] = {test_ranks - 1, 0};
    struct buffer buffer = buffer_from(MEM_DEVICE, values, sizeof values);
    MPI_Comm comm, duplicate;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(take_larger, true, &op);
    if (!test_is_bare())
        stream_delay(cudaStreamLegacy, 0.01 * test_rank);
    MPI_Iallreduce(MPI_IN_PLACE, buffer.data, 1, pair, op, comm, &requests[0]);
    MPI_Op_free(&op);
    MPI_Type_free(&pair);
    MPI_Comm_idup(comm, &duplicate, &requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests, statuses);
    EXPECT_CONTENTS(&buffer, expected);
    MPI_Comm_free(&duplicate);
    buffer_free(&buffer);
}

/* The first rank has no source and the last no destination. */
static void a_type_that_no_neighbour_uses_may_be_freed(void)
{
    int before = test_rank - 1, after = test_rank + 1, weight = 1;
    struct buffer send = buffer_new(MEM_DEVICE, 8), recv = buffer_new(MEM_DEVICE, 8);
    MPI_Comm line;
    MPI_Datatype types[2];
    MPI_Request request;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, before >= 0, &before, &weight,
                                   after < test_ranks, &after, &weight, MPI_INFO_NULL, false,
                                   &line);
    for (int i = 0; i < 2; i++) {
        MPI_Type_contiguous(8, MPI_BYTE, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    buffer_fill(&send, test_rank);
    if (!test_is_bare())
        stream_delay(cudaStreamLegacy, 0.01);
    MPI_Ineighbor_alltoall(send.data, 1, types[0], recv.data, 1, types[1], line, &request);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&recv, before, before >= 0 ? 8 : 0);
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&line);
}

static void a_parent_may_be_disconnected_before_its_duplicate_is_used(void)
{
    MPI_Comm parent;
    MPI_Request request;
    struct trial trial = on_device(ALLREDUCE, BLOCKING, MPI_COMM_NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_idup(parent, &trial.comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&parent);
    trial_run(&trial);
    MPI_Comm_free(&trial.comm);
}

/* Rank 0's calls wait for its GPU while the others' could reach the host MPI. */
static void calls_may_follow_a_duplication_that_is_under_way(void)
{
    const enum collective collectives[] = {ALLREDUCE, ALLTOALLV, ALLGATHER};
    for (int round = 0; round < 6; round++) {
        struct run *runs[LENGTH(collectives)];
        MPI_Request *requests[LENGTH(collectives)], duplications[2];
        MPI_Comm duplicates[2];
        struct trial trials[LENGTH(collectives)];
        for (int i = 0; i < LENGTH(collectives); i++) {
            trials[i] = on_device(collectives[i], NONBLOCKING, MPI_COMM_WORLD);
            trials[i].ints = round % 2 ? 2 : INTS;
            if (test_rank + 1 == round / 2)
                trials[i].send.kind = trials[i].recv.kind = MEM_HOST;
            runs[i] = trial_begin(&trials[i]);
        }
        MPI_Comm_idup(MPI_COMM_WORLD, &duplicates[0], &duplications[0]);
        for (int i = 0; i < LENGTH(collectives); i++) {
            if (test_rank == 0 && !test_is_bare())
                stream_delay(cudaStreamLegacy, 0.02);
            requests[i] = trial_start(runs[i]);
        }
        MPI_Comm_idup(MPI_COMM_WORLD, &duplicates[1], &duplications[1]);
        for (int i = 0; i < LENGTH(collectives); i++)
            finish(runs[i], requests[i]);
        for (int i = 0; i < 2; i++)
            MPI_Wait(&duplications[i], MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH(collectives); i++)
            trial_end(runs[i]);
        MPI_Comm_free(&duplicates[0]);
        MPI_Comm_free(&duplicates[1]);
    }
}

static void a_persistent_request_outlives_its_communicator(void)
{
    for (int ints = 10; ints <= INTS; ints += INTS - 10) {
        struct trial trial = on_device(ALLREDUCE, PERSISTENT, MPI_COMM_NULL);
        trial.ints = ints;
        MPI_Comm_dup(MPI_COMM_WORLD, &trial.comm);
        struct run *run = trial_begin(&trial);
        MPI_Comm_free(&trial.comm);
        finish(run, trial_start(run));
        trial_end(run);
    }
}

TEST_MAIN(TEST_CASE(many_in_flight_stay_on_the_gpu),
          TEST_CASE(many_in_flight_may_take_different_routes),
          TEST_CASE(peers_finish_while_a_rank_is_blocked),
          TEST_CASE(a_persistent_call_with_a_blocked_rank_stays_on_the_gpu),
          TEST_CASE(a_late_rank_behind_a_barrier_keeps_the_call_on_the_gpu),
          TEST_CASE(persistent_requests_start_in_any_order),
          TEST_CASE(starting_does_not_wait_for_the_gpu),
          TEST_CASE(starting_a_sum_of_long_doubles_does_not_wait_for_the_gpu),
          TEST_CASE(starting_waits_for_no_part_of_a_buffer_in_several_allocations),
          TEST_CASE(duplicating_another_communicator_leaves_a_call_on_the_gpu),
          TEST_CASE(handles_may_be_freed_once_the_call_has_started),
          TEST_CASE(a_type_that_no_neighbour_uses_may_be_freed),
          TEST_CASE(a_parent_may_be_disconnected_before_its_duplicate_is_used),
          TEST_CASE(calls_may_follow_a_duplication_that_is_under_way),
          TEST_CASE(a_persistent_request_outlives_its_communicator))
