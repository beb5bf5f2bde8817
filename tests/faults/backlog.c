/* An operation costs no more with 10,000 requests outstanding than with 100. Cost is counted, as
 * calls to the driver and polls of the host MPI. So that time plays no part, rank 0 never waits for
 * another process while it counts, and its run has the simulated GPU advance only when polled.
 */
#include <dlfcn.h>

#include "../support/harness.h"
#include "counting.h"

enum {
    FEW = 100,
    MANY = 10000,
    SMALL = 1024,
    LONG = 2 << 20, /* too long to leave without a receiver */
    TRIALS = 10,
    IDLE_TAG = 1,
    BUSY_TAG = 2
};

static MPI_Request requests[2 * MANY];
static MPI_Status statuses[2 * MANY];
static struct buffer slots, out, in;

static long long work_done(void)
{
    long long (*driver_calls)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return driver_calls("any") + host_test_count();
}

static void *slot(int index)
{
    return buffer_at(&slots, (size_t)index * SMALL);
}

static void post_receives(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(slot(i), SMALL, MPI_BYTE, 0, IDLE_TAG, MPI_COMM_SELF, &requests[i]);
}

static void post_sends(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Isend(out.data, SMALL, MPI_BYTE, 0, IDLE_TAG, MPI_COMM_SELF, &requests[count + i]);
}

/* `cost` is given the number of requests to keep outstanding. */
static void expect_flat(long long (*cost)(int count))
{
    slots = buffer_new(MEM_DEVICE, (size_t)MANY * SMALL);
    out = buffer_new(MEM_DEVICE, LONG);
    in = buffer_new(MEM_DEVICE, LONG);
    buffer_fill(&out, 1);
    long long few = cost(FEW);
    long long many = cost(MANY);
    if (test_rank == 0 && (few == 0 || many > 3 * few))
        FAIL("%lld calls with %d outstanding, but %lld with %d", few, FEW, many, MANY);
    buffer_free(&in);
    buffer_free(&out);
    buffer_free(&slots);
}

static long long cost_beside_idle_receives(int count, long long (*trial)(void))
{
    long long total = 0;
    if (test_rank != 0)
        count = 0;
    post_receives(count);
    for (int i = 0; i < TRIALS; i++)
        total += trial();
    for (int i = 0; i < count; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(count, requests, statuses);
    return total / TRIALS;
}

static long long waitall_per_message(int count)
{
    long long before = work_done();
    post_receives(count);
    post_sends(count);
    MPI_Waitall(2 * count, requests, statuses);
    return (work_done() - before) / count;
}

static void waitall_is_flat(void)
{
    expect_flat(waitall_per_message);
}

static long long last_first_per_message(int count)
{
    long long before = work_done();
    post_sends(count);
    post_receives(count);
    for (int i = 2 * count - 1; i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    return (work_done() - before) / count;
}

static void waiting_for_the_last_first_is_flat(void)
{
    expect_flat(last_first_per_message);
}

/* The send's chunks advance while the program waits for another request. */
static long long long_message(void)
{
    MPI_Request send;
    buffer_clear(&in);
    long long before = work_done();
    MPI_Isend(out.data, LONG, MPI_BYTE, 0, BUSY_TAG, MPI_COMM_SELF, &send);
    MPI_Recv(in.data, LONG, MPI_BYTE, 0, BUSY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    long long cost = work_done() - before;
    EXPECT_PATTERN(&in, 1, LONG);
    return cost;
}

static long long long_message_beside(int count)
{
    return cost_beside_idle_receives(count, long_message);
}

static void long_message_is_flat(void)
{
    expect_flat(long_message_beside);
}

/* Each call must look whether the freed receive has completed. */
static long long polls_after_a_free(void)
{
    MPI_Request freed;
    int flag;
    MPI_Irecv(in.data, SMALL, MPI_BYTE, 0, BUSY_TAG, MPI_COMM_SELF, &freed);
    MPI_Request_free(&freed);
    long long before = work_done();
    MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, BUSY_TAG, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    long long cost = work_done() - before;
    MPI_Ssend(out.data, SMALL, MPI_BYTE, 0, BUSY_TAG, MPI_COMM_SELF);
    return cost;
}

static long long polls_beside(int count)
{
    return cost_beside_idle_receives(count, polls_after_a_free);
}

static void polling_beside_a_freed_receive_is_flat(void)
{
    expect_flat(polls_beside);
}

/* Rank 0 must put the send where rank 1 can finish it alone before it enters the barrier.
 * Cancelling does not stop the send, but has rank 0 do that at once, instead of after a time. */
static long long barrier_after_a_send(void)
{
    MPI_Request send = MPI_REQUEST_NULL;
    if (test_rank == 0) {
        MPI_Isend(out.data, LONG, MPI_BYTE, 1, BUSY_TAG, MPI_COMM_WORLD, &send);
        MPI_Cancel(&send);
    }
    long long before = work_done();
    MPI_Barrier(MPI_COMM_WORLD);
    long long cost = work_done() - before;
    if (test_rank == 1) {
        MPI_Recv(in.data, LONG, MPI_BYTE, 0, BUSY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&in, 1, LONG);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    return cost;
}

static long long barrier_beside(int count)
{
    return cost_beside_idle_receives(count, barrier_after_a_send);
}

static void barrier_after_a_send_is_flat(void)
{
    expect_flat(barrier_beside);
}

TEST_MAIN(TEST_CASE(waitall_is_flat), TEST_CASE(waiting_for_the_last_first_is_flat),
          TEST_CASE(long_message_is_flat), TEST_CASE(polling_beside_a_freed_receive_is_flat),
          TEST_CASE_BY_NAME(barrier_after_a_send_is_flat))
