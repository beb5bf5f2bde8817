/* GPUMPI_NCCL=on, against the mock library or the real one. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "../coll/trial.h"

enum {
    INTS = 1 << 18 /* 1 MiB, the least that goes through NCCL */
};

static struct trial large(enum collective collective, enum mem_kind kind)
{
    struct trial trial = trial_large(collective, kind);
    trial.ints = INTS;
    return trial;
}

/* Without a reason, every rank's data went through NCCL. */
static void run_expecting(struct trial trial, const char *reason)
{
    char detour[64];
    snprintf(detour, sizeof detour, "detours.%s", reason ? reason : "nccl_failed");
    unsigned long long carried = test_counter("transfers.nccl"), detours = test_counter(detour);
    trial_run(&trial);
    EXPECT_EQ(test_counter("transfers.nccl") > carried, !reason);
    EXPECT_EQ(test_counter(detour) > detours, reason && trial.send.kind != MEM_HOST);
}

static void carries_what_it_can_express(void)
{
    static const enum collective collectives[] = {
        BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK};
    for (int i = 0; i < LENGTH(collectives); i++) {
        struct trial trial = large(collectives[i], i % 2 ? MEM_POOL : MEM_DEVICE);
        trial.root = i % test_ranks;
        run_expecting(trial, NULL);
        trial.root = 0;
        trial.in_place = collective_has_in_place(trial.collective);
        bool overwrites = trial.collective == ALLTOALL || trial.collective == REDUCE_SCATTER_BLOCK;
        run_expecting(trial, overwrites ? "nccl_buffers" : NULL);
    }
}

static void leaves_other_calls_alone(void)
{
    unsigned long long carried = test_counter("transfers.nccl");
    struct trial trials[] = {large(SCAN, MEM_DEVICE), large(ALLGATHERV, MEM_DEVICE),
                             trial_large(ALLREDUCE, MEM_DEVICE), large(ALLREDUCE, MEM_DEVICE)};
    trials[3].form = NONBLOCKING;
    for (int i = 0; i < LENGTH(trials); i++)
        trial_run(&trials[i]);
    EXPECT_EQ(test_counter("transfers.nccl"), carried);
}

static void one_ranks_buffers_turn_one_call_away(void)
{
    struct trial trial = large(BCAST, MEM_DEVICE);
    trial.send.gaps = trial.recv.gaps = test_rank == 1;
    run_expecting(trial, "nccl_buffers");
    run_expecting(large(ALLREDUCE, test_rank == 1 ? MEM_HOST : MEM_DEVICE), "host_peer");
    run_expecting(large(ALLREDUCE, MEM_DEVICE), NULL);
}

/* Rank 1 enters the collective only once it has rank 0's message. */
static void a_pending_message_moves_while_a_rank_waits(void)
{
    struct buffer message = buffer_new(MEM_DEVICE, 6 * MIB);
    struct run *run = trial_begin((struct trial[]){large(ALLREDUCE, MEM_DEVICE)});
    unsigned long long carried = test_counter("transfers.nccl");
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == 0) {
        buffer_fill(&message, 5);
        MPI_Isend(message.data, (int)message.size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    } else if (test_rank == 1) {
        test_sleep(0.02);
        MPI_Recv(message.data, (int)message.size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&message, 5, message.size);
    }
    trial_start(run);
    trial_check(run);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(test_counter("transfers.nccl") > carried);
    trial_end(run);
    buffer_free(&message);
}

/* The mock counts its communicators. */
static void a_freed_communicator_ends_its_own(void)
{
    struct trial trial = large(ALLREDUCE, MEM_DEVICE);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &trial.comm);
    run_expecting(trial, NULL);
    const int *count =
        dlsym(dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD), "mock_nccl_open_communicators");
    int before = count ? *count : 0;
    MPI_Comm_free(&trial.comm);
    if (test_is_simulated())
        EXPECT(count && *count == before - 1);
}

/* The real library alone has these types and operations. Element i of rank r is (i + r) % 3 + 1. */
#define EXPECT_REDUCTIONS(element, type)                                                           \
    for (int which = 0; which < LENGTH(ops); which++) {                                            \
        size_t count = MIB / sizeof(element);                                                      \
        __typeof__(element) *values = test_alloc(2 * MIB), *expected = values + count;             \
        for (size_t i = 0; i < count; i++) {                                                       \
            values[i] = (element)((i + test_rank) % 3 + 1);                                        \
            expected[i] = (element)fold(which, i);                                                 \
        }                                                                                          \
        struct buffer buffer = buffer_from(MEM_DEVICE, values, MIB);                               \
        test_context(#type ", operation %d", which);                                               \
        MPI_Allreduce(MPI_IN_PLACE, buffer.data, (int)count, type, ops[which], MPI_COMM_WORLD);    \
        EXPECT_CONTENTS(&buffer, expected);                                                        \
        buffer_free(&buffer);                                                                      \
        free(values);                                                                              \
    }

static int fold(int which, size_t index)
{
    int result = (int)(index % 3 + 1);
    for (int rank = 1; rank < test_ranks; rank++) {
        int next = (int)((index + rank) % 3 + 1), larger = next > result ? next : result;
        const int results[] = {result + next, result * next, larger, result + next - larger};
        result = results[which];
    }
    return result;
}

static void reduces_each_type_by_each_operation(void)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN};
    unsigned long long carried = test_counter("bytes.nccl");
    EXPECT_REDUCTIONS(int8_t, MPI_INT8_T)
    EXPECT_REDUCTIONS(uint32_t, MPI_UINT32_T)
    EXPECT_REDUCTIONS(int64_t, MPI_INT64_T)
    EXPECT_REDUCTIONS(float, MPI_FLOAT)
    EXPECT_REDUCTIONS(double, MPI_DOUBLE)
    EXPECT_EQ(test_counter("bytes.nccl") - carried, 2 * MIB * 5 * LENGTH(ops));
}

static void takes_the_ordinary_route(void)
{
    for (int round = 0; round < 2; round++)
        run_expecting(large(ALLREDUCE, MEM_DEVICE), getenv("REASON"));
}

static void an_asynchronous_error_reaches_every_rank(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, INTS * sizeof(int));
    run_expecting(large(ALLREDUCE, MEM_DEVICE), NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Allreduce(MPI_IN_PLACE, buffer.data, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD),
                 MPI_ERR_OTHER);
    run_expecting(large(ALLREDUCE, MEM_DEVICE), "nccl_failed");
    buffer_free(&buffer);
}

static void is_off_by_default(void)
{
    trial_run((struct trial[]){large(ALLREDUCE, MEM_DEVICE)});
    EXPECT_EQ(test_counter("transfers.nccl"), 0);
    EXPECT(!dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD));
}

TEST_MAIN(TEST_CASE(carries_what_it_can_express), TEST_CASE(leaves_other_calls_alone),
          TEST_CASE(one_ranks_buffers_turn_one_call_away),
          TEST_CASE(a_pending_message_moves_while_a_rank_waits),
          TEST_CASE(a_freed_communicator_ends_its_own),
          TEST_CASE_BY_NAME(reduces_each_type_by_each_operation),
          TEST_CASE_BY_NAME(takes_the_ordinary_route),
          TEST_CASE_BY_NAME(an_asynchronous_error_reaches_every_rank),
          TEST_CASE_BY_NAME(is_off_by_default))
