/* Errors of enqueue calls, and of the work that they have enqueued. */
#include <pthread.h>
#include <stdlib.h>

#include "queue.h"

static struct {
    int calls, class;
    MPI_Comm comm;
    pthread_t thread;
} handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled.calls++;
    handled.class = test_error_class(*code);
    handled.comm = *comm;
    handled.thread = pthread_self();
}

static struct queue queue_with_handler(void)
{
    struct queue queue = queue_new();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(queue.comm, handler);
    MPI_Errhandler_free(&handler);
    handled.calls = 0;
    return queue;
}

static void return_objectless_errors(bool on)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, on ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, on ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
}

/* Rank 1 receives half of what rank 0 sends. */
static void truncate_on(const struct queue *queue, size_t size, enum mem_kind sent_from)
{
    struct buffer data = test_rank ? buffer_new(MEM_DEVICE, size) : buffer_new(sent_from, 2 * size);
    test_context("%zu bytes from %s memory", size, mem_kind_name(sent_from));
    if (test_rank == 0) {
        buffer_fill(&data, 2);
        MPI_Send(data.data, 2 * (int)size, MPI_BYTE, 1, 0, queue->comm);
    } else {
        MPIX_Recv_enqueue(data.data, (int)size, MPI_BYTE, 0, 0, queue->comm, MPI_STATUS_IGNORE);
    }
    queue_finish(queue);
    buffer_free(&data);
}

static void truncation_releases_the_stream_and_reaches_the_next_call(void)
{
    static const size_t sizes[] = {8, 300, 4 * KIB, 200 * KIB, 2 * MIB};
    struct queue queue = queue_with_handler();
    for (int variant = 0; variant < 2 * LENGTH(sizes); variant++) {
        /* The stream is held so that the error cannot be found while the call is still returning.
         */
        stream_delay(queue.cuda, 0.02);
        truncate_on(&queue, sizes[variant / 2], variant % 2 ? MEM_DEVICE : MEM_HOST);
        EXPECT_EQ(handled.calls, 0);
        int code = variant % 4 < 2
                       ? MPI_Barrier(queue.comm)
                       : MPIX_Send_enqueue(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, queue.comm);
        EXPECT_CLASS(code, test_rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        if (EXPECT_EQ(handled.calls, test_rank) && test_rank) {
            EXPECT_EQ(handled.class, MPI_ERR_TRUNCATE);
            EXPECT(handled.comm == queue.comm);
            EXPECT(pthread_equal(handled.thread, pthread_self()));
        }
        handled.calls = 0;
        EXPECT_EQ(MPI_Barrier(queue.comm), MPI_SUCCESS);
    }
    queue_finish(&queue);
    queue_free(&queue);
}

static void freeing_the_stream_reports_what_is_left(void)
{
    struct queue queue = queue_with_handler();
    stream_delay(queue.cuda, 0.02);
    truncate_on(&queue, 4 * KIB, MEM_HOST);
    MPI_Comm_free(&queue.comm);
    EXPECT_CLASS(MPIX_Stream_free(&queue.stream), test_rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQ(handled.calls, test_rank);
    CUDA_OK(cudaStreamDestroy(queue.cuda));
}

static void bad_arguments_fail_at_once_and_enqueue_nothing(void)
{
    struct queue queue = queue_with_handler();
    struct buffer data = buffer_new(MEM_DEVICE, 64);
    void *at = data.data;
    EXPECT_CLASS(MPIX_Send_enqueue(at, 1, MPI_INT, test_ranks, 0, queue.comm), MPI_ERR_RANK);
    EXPECT_CLASS(MPIX_Send_enqueue(at, 1, MPI_INT, 0, -7, queue.comm), MPI_ERR_TAG);
    EXPECT_CLASS(MPIX_Send_enqueue(at, -1, MPI_INT, 0, 0, queue.comm), MPI_ERR_COUNT);
    EXPECT_CLASS(MPIX_Send_enqueue(at, 1, MPI_DATATYPE_NULL, 0, 0, queue.comm), MPI_ERR_TYPE);
    EXPECT_CLASS(MPIX_Send_enqueue(at, 1 << 28, MPI_INT, 0, 0, queue.comm), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPIX_Isend_enqueue(at, 1, MPI_INT, 0, 0, queue.comm, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Allreduce_enqueue(MPI_IN_PLACE, at, 1, MPI_INT, MPI_OP_NULL, queue.comm),
                 MPI_ERR_OP);
    EXPECT_EQ(handled.calls, 7);
    queue_finish(&queue);
    buffer_free(&data);
    queue_free(&queue);
}

static void misused_requests_are_refused(void)
{
    struct queue queue = queue_new();
    struct buffer data = buffer_new(MEM_DEVICE, 64);
    MPI_Request request;
    return_objectless_errors(true);
    MPI_Irecv(data.data, 64, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    EXPECT_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPIX_Start_enqueue(&request, queue.stream), MPI_ERR_REQUEST);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Recv_init(data.data, 64, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    EXPECT_CLASS(MPIX_Start_enqueue(&request, MPIX_STREAM_NULL), MPI_ERR_ARG);
    EXPECT_EQ(MPIX_Start_enqueue(&request, queue.stream), MPI_SUCCESS);
    EXPECT_CLASS(MPIX_Start_enqueue(&request, queue.stream), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    queue_finish(&queue);
    MPI_Request_free(&request);
    return_objectless_errors(false);
    buffer_free(&data);
    queue_free(&queue);
}

static void stream_is_described_as_people_type_it(void)
{
    MPI_Info info;
    MPIX_Stream stream;
    MPI_Comm comm;
    CUDA_OK(cudaFree(NULL));
    return_objectless_errors(true);
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", " CudaStream_T\r\n");
    EXPECT_CLASS(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "value", "0x1234");
    EXPECT_CLASS(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "value", "0100000000000000 ");
    EXPECT_EQ(MPIX_Stream_create(info, &stream), MPI_SUCCESS);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, test_rank ? MPIX_STREAM_NULL : stream, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm),
                 test_rank ? MPI_ERR_COMM : MPI_SUCCESS);
    CUDA_OK(cudaDeviceSynchronize());
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
    MPI_Info_free(&info);
    return_objectless_errors(false);
}

static void truncation_is_fatal_by_default(void)
{
    struct queue queue = queue_new();
    truncate_on(&queue, 8, MEM_HOST);
}

static void stream_needs_threads(void)
{
    queue_new();
}

static void receive_waits_long(void)
{
    struct queue queue = queue_new();
    struct buffer data = buffer_new(MEM_DEVICE, 40);
    if (test_rank == 0) {
        test_sleep(1.6);
        MPIX_Send_enqueue(data.data, 10, MPI_INT, 1, 77, queue.comm);
    } else {
        MPIX_Recv_enqueue(data.data, 10, MPI_INT, 0, 77, queue.comm, MPI_STATUS_IGNORE);
    }
    queue_finish(&queue);
    buffer_free(&data);
    queue_free(&queue);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE(truncation_releases_the_stream_and_reaches_the_next_call),
        TEST_CASE(freeing_the_stream_reports_what_is_left),
        TEST_CASE(bad_arguments_fail_at_once_and_enqueue_nothing),
        TEST_CASE(misused_requests_are_refused),
        TEST_CASE(stream_is_described_as_people_type_it),
        TEST_CASE_BY_NAME(truncation_is_fatal_by_default),
        TEST_CASE_BY_NAME(stream_needs_threads),
        TEST_CASE_BY_NAME(receive_waits_long)};
    int level = getenv("SINGLE_THREAD") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    return test_main(argc, argv, level, cases, LENGTH(cases));
}
