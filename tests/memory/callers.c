/* Calls from places where little is allowed: a stream's callback, and a thread that may not use
 * MPI.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "exchange.h"

struct summing {
    int *values;
    int count;
    MPI_Comm comm;
    int result;
};

static void sum_in_place(void *argument)
{
    struct summing *summing = argument;
    summing->result = MPI_Allreduce(MPI_IN_PLACE, summing->values, summing->count, MPI_INT, MPI_SUM,
                                    summing->comm);
}

static int sum_in_a_callback(const struct buffer *buffer, MPI_Comm comm)
{
    struct summing summing = {buffer->data, (int)(buffer->size / sizeof(int)), comm, -1};
    CUDA_OK(cudaLaunchHostFunc(cudaStreamPerThread, sum_in_place, &summing));
    CUDA_OK(cudaStreamSynchronize(cudaStreamPerThread));
    return summing.result;
}

/* A device message is pending throughout, which the callbacks must not spoil. */
static void host_buffers_work_in_a_callback(void)
{
    enum mem_kind kinds[] = {MEM_PINNED, MEM_HOST};
    struct buffer device = buffer_new(MEM_DEVICE, LARGE);
    expect_whole_arrives(&device, 1);
    struct buffer pending = buffer_new(MEM_DEVICE, 300 * KIB);
    MPI_Request request;
    if (test_rank == 0) {
        buffer_fill(&pending, 3);
        MPI_Isend(pending.data, (int)pending.size, MPI_BYTE, 1, 5, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(pending.data, (int)pending.size, MPI_BYTE, 0, 5, MPI_COMM_WORLD, &request);
    }
    for (int round = 0; round < 8; round++) {
        struct buffer buffer = buffer_new(kinds[round % 2], MIB);
        int *values = buffer.data;
        int last = (int)(MIB / sizeof(int)) - 1;
        for (int index = 0; index <= last; index++)
            values[index] = index + test_rank;
        EXPECT_EQ(sum_in_a_callback(&buffer, MPI_COMM_WORLD), MPI_SUCCESS);
        EXPECT_EQ(values[last], 2 * last + 1);
        buffer_free(&buffer);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&pending, 3, pending.size);
    buffer_free(&pending);

    /* gpumpi has not taken its context for dead. */
    long long streams = driver_calls("cuStreamCreate");
    MPI_Sendrecv_replace(device.data, 8, MPI_BYTE, 1 - test_rank, 0, 1 - test_rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(driver_calls("cuStreamCreate"), streams);
    expect_whole_arrives(&device, 2);
    buffer_free(&device);
}

/* The host MPI must get the two in the program's order, and the first needs the driver for that. */
static void host_collective_in_a_callback_follows_a_pending_device_one(void)
{
    static const int counts[] = {1, 3 * MIB};
    for (int round = 0; round < 4 * LENGTH(counts); round++) {
        int count = counts[round % LENGTH(counts)];
        struct buffer device = buffer_new(MEM_DEVICE, count * sizeof(int));
        struct buffer sum = buffer_from(MEM_HOST, &round, sizeof round);
        MPI_Request request;
        if (test_rank == 0)
            buffer_fill(&device, round);
        MPI_Ibcast(device.data, count, MPI_INT, 0, MPI_COMM_WORLD, &request);
        EXPECT_EQ(sum_in_a_callback(&sum, MPI_COMM_WORLD), MPI_SUCCESS);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_CONTENTS(&sum, &(int){round * test_ranks});
        EXPECT_PATTERN(&device, round, device.size);
        buffer_free(&sum);
        buffer_free(&device);
    }
}

static void device_buffer_in_a_callback_is_an_error(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_CLASS(sum_in_a_callback(&buffer, MPI_COMM_SELF), MPI_ERR_BUFFER);
    buffer_free(&buffer);
}

static atomic_bool finished;

static void *use_the_interface(void *buffer)
{
    for (size_t round = 0; !finished; round++) {
        EXPECT_EQ(API(gpumpi_memory_kind)(buffer), GPUMPI_MEMORY_DEVICE);
        EXPECT_EQ(API(gpumpi_warm_up)(buffer, KIB << round % 12), 0);
    }
    return NULL;
}

/* The threads meet the context together, and then share the pools with the traffic. */
static void interface_is_thread_safe_at_a_low_thread_level(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 1);
    pthread_t threads[2];
    for (int index = 0; index < LENGTH(threads); index++)
        pthread_create(&threads[index], NULL, use_the_interface, buffer.data);
    for (int round = 0; round < 40; round++) {
        struct buffer sum = buffer_from(MEM_DEVICE, &round, sizeof round);
        MPI_Allreduce(MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        EXPECT_CONTENTS(&sum, &(int){round * test_ranks});
        buffer_free(&sum);
    }
    finished = true;
    for (int index = 0; index < LENGTH(threads); index++)
        pthread_join(threads[index], NULL);
    buffer_free(&buffer);
}

TEST_MAIN_AT(getenv("TEST_FUNNELED") ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED,
             TEST_CASE(host_buffers_work_in_a_callback),
             TEST_CASE(host_collective_in_a_callback_follows_a_pending_device_one),
             TEST_CASE_BY_NAME(device_buffer_in_a_callback_is_an_error),
             TEST_CASE_BY_NAME(interface_is_thread_safe_at_a_low_thread_level))
