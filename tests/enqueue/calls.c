/* Enqueued calls on a stream that is not being captured. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "queue.h"

static const size_t sizes[] = {0, 1, 352, 4097, 300 * KIB, 3 * MIB + 8};

/* Each buffer is filled by earlier work on the stream, and copied by later work. */
static void pass_message(const struct queue *queue, enum mem_kind kind, size_t size, int enqueuers)
{
    struct buffer data = buffer_new(kind, size), other = buffer_new(MEM_DEVICE, size);
    MPI_Status status;
    bool enqueues = enqueuers & 1 << test_rank;
    test_context("%zu bytes of %s memory, enqueuers %d", size, mem_kind_name(kind), enqueuers);
    if (test_rank == 0) {
        buffer_fill(enqueues && kind != MEM_HOST ? &other : &data, size);
        if (enqueues && kind != MEM_HOST) {
            stream_delay(queue->cuda, 0.001);
            queue_copy(queue, data.data, other.data, size);
        }
        (enqueues ? MPIX_Send_enqueue : MPI_Send)(data.data, (int)size, MPI_BYTE, 1, 5,
                                                  queue->comm);
        if (kind != MEM_HOST)
            CUDA_OK(cudaMemsetAsync(data.data, 0, size, queue->cuda));
        queue_finish(queue);
    } else if (test_rank == 1) {
        (enqueues ? MPIX_Recv_enqueue : MPI_Recv)(data.data, (int)size, MPI_BYTE, MPI_ANY_SOURCE,
                                                  MPI_ANY_TAG, queue->comm, &status);
        if (kind != MEM_HOST)
            queue_copy(queue, other.data, data.data, size);
        queue_finish(queue);
        EXPECT_PATTERN(kind != MEM_HOST ? &other : &data, size, size);
        EXPECT_STATUS(&status, 0, 5, size);
    }
    buffer_free(&data);
    buffer_free(&other);
}

static void messages_are_ordered_and_match_ordinary_calls(void)
{
    struct queue queue = queue_new();
    for (enum mem_kind kind = 0; kind < MEM_KINDS; kind++)
        for (int index = 0; index < LENGTH(sizes); index++)
            for (int enqueuers = kind > MEM_DEVICE ? 3 : 1; enqueuers <= 3; enqueuers++)
                pass_message(&queue, kind, sizes[index], enqueuers);
    queue_free(&queue);
}

static void blocking_and_default_streams_work(void)
{
    cudaStream_t streams[] = {NULL, NULL};
    CUDA_OK(cudaStreamCreate(&streams[0]));
    for (int index = 0; index < LENGTH(streams); index++) {
        struct queue queue = queue_on(streams[index]);
        pass_message(&queue, MEM_DEVICE, 4 * KIB, 3);
        pass_message(&queue, MEM_DEVICE, 3 * MIB, 3);
        struct buffer sum = buffer_from(MEM_DEVICE, &(int){5}, sizeof(int));
        MPI_Request request;
        PERSISTENT(Allreduce)
        (MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, queue.comm, MPI_INFO_NULL, &request);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, queue.comm);
        MPIX_Start_enqueue(&request, queue.stream);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        queue_finish(&queue);
        EXPECT_CONTENTS(&sum, &(int){5 * test_ranks * test_ranks});
        buffer_free(&sum);
        queue_free(&queue);
    }
}

/* Every other run of 16 bytes, by strides or by a list; the type is freed while it is in use. */
static void short_message_leaves_gaps_and_the_rest_alone(void)
{
    enum {
        RUNS = 100,
        SENT = 16 * 40 + 5
    };
    struct queue queue = queue_new();
    for (int layout = 0; layout < 3; layout++) {
        unsigned char expected[32 * RUNS];
        int starts[RUNS];
        MPI_Datatype type;
        MPI_Status status;
        struct buffer out = buffer_new(MEM_DEVICE, SENT), in = buffer_new(MEM_DEVICE, 32 * RUNS);
        MPI_Request send;
        memset(expected, BUFFER_BLANK, sizeof expected);
        for (int run = 0; run < RUNS; run++) {
            starts[run] = layout == 0 ? 16 * run : layout == 1 ? 32 * run : 32 * (run * 37 % RUNS);
            if (16 * run < SENT)
                pattern_write(expected + starts[run], 9, 16 * (size_t)run, run < 40 ? 16 : 5);
        }
        MPI_Type_create_indexed_block(RUNS, 16, starts, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        buffer_fill(&out, 9);
        struct hold *hold = stream_hold(queue.cuda, 0.02);
        MPIX_Isend_enqueue(out.data, SENT, MPI_BYTE, rank_after(1), 0, queue.comm, &send);
        MPIX_Recv_enqueue(in.data, 1, type, rank_after(-1), 0, queue.comm, &status);
        MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        stream_release(hold);
        EXPECT_CONTENTS(&in, expected);
        EXPECT_STATUS(&status, rank_after(-1), 0, SENT);
        buffer_free(&out);
        buffer_free(&in);
    }
    queue_free(&queue);
}

static void waitall_takes_any_mix_and_keeps_the_order(void)
{
    struct queue queue = queue_new();
    struct buffer out[2], in[2];
    MPI_Request requests[6] = {[5] = MPI_REQUEST_NULL};
    MPI_Status statuses[6];
    for (int index = 0; index < 2; index++) {
        out[index] = buffer_new(index ? MEM_HOST : MEM_DEVICE, 2000);
        in[index] = buffer_new(index ? MEM_DEVICE : MEM_HOST, 2000);
        buffer_fill(&out[index], 10 * test_rank + index);
    }
    for (int index = 0; index < 2; index++) {
        MPIX_Irecv_enqueue(in[index].data, 2000, MPI_BYTE, rank_after(-1), 3, queue.comm,
                           &requests[index]);
        MPIX_Isend_enqueue(out[index].data, 1000 + index, MPI_BYTE, rank_after(1), 3, queue.comm,
                           &requests[2 + index]);
    }
    MPIX_Irecv_enqueue(in[1].data, 1, MPI_BYTE, MPI_PROC_NULL, 3, queue.comm, &requests[4]);
    MPIX_Waitall_enqueue(6, requests, statuses);
    for (int index = 0; index < 6; index++)
        EXPECT(requests[index] == MPI_REQUEST_NULL);
    queue_finish(&queue);
    for (int index = 0; index < 2; index++) {
        EXPECT_STATUS(&statuses[index], rank_after(-1), 3, 1000 + index);
        EXPECT_PATTERN(&in[index], 10 * rank_after(-1) + index, 1000 + index);
        buffer_free(&out[index]);
        buffer_free(&in[index]);
    }
    EXPECT_STATUS(&statuses[4], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    EXPECT_STATUS(&statuses[5], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    queue_free(&queue);
}

static void ordinary_wait_and_free_end_enqueued_requests(void)
{
    struct queue queue = queue_new();
    struct buffer out = buffer_new(MEM_DEVICE, 5000), in = buffer_new(MEM_DEVICE, 6000);
    for (int frees = 0; frees < 2; frees++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        buffer_fill(&out, test_rank + frees);
        MPIX_Irecv_enqueue(in.data, 6000, MPI_BYTE, rank_after(-1), 0, queue.comm, &requests[0]);
        MPIX_Isend_enqueue(out.data, 5000, MPI_BYTE, rank_after(1), 0, queue.comm, &requests[1]);
        if (frees) {
            MPI_Request_free(&requests[0]);
            MPI_Request_free(&requests[1]);
            queue_finish(&queue);
        } else {
            MPI_Waitall(2, requests, statuses);
            EXPECT_STATUS(&statuses[0], rank_after(-1), 0, 5000);
        }
        EXPECT_PATTERN(&in, rank_after(-1) + frees, 5000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    buffer_free(&out);
    buffer_free(&in);
    queue_free(&queue);
}

/* Rank 1 lets the first stream's call finish only after the second stream's has. */
static void waiting_stream_holds_up_neither_the_caller_nor_other_streams(void)
{
    struct queue first = queue_new(), second = queue_new();
    struct buffer sum = buffer_from(MEM_DEVICE, &(int){3}, sizeof(int));
    struct buffer data = buffer_new(MEM_DEVICE, 4 * KIB);
    if (test_rank == 0) {
        struct hold *hold = stream_hold(second.cuda, 20);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, first.comm);
        MPIX_Recv_enqueue(data.data, 4 * KIB, MPI_BYTE, 1, 0, second.comm, MPI_STATUS_IGNORE);
        EXPECT(stream_release(hold));
        EXPECT_PATTERN(&data, 4, 4 * KIB);
        EXPECT_EQ(cudaStreamQuery(first.cuda), cudaErrorNotReady);
    } else if (test_rank == 1) {
        buffer_fill(&data, 4);
        MPI_Send(data.data, 4 * KIB, MPI_BYTE, 0, 0, second.comm);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank != 0)
        MPI_Allreduce(MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, first.comm);
    queue_finish(&first);
    EXPECT_CONTENTS(&sum, &(int){3 * test_ranks});
    buffer_free(&sum);
    buffer_free(&data);
    queue_free(&first);
    queue_free(&second);
}

static int *multiples_of(int factor, int count)
{
    int *values = test_alloc((size_t)count * sizeof *values);
    for (int index = 0; index < count; index++)
        values[index] = factor * (index % 1000);
    return values;
}

/* The second reduction reads what the first has written. */
static void allreduces_follow_each_other(void)
{
    static const int counts[] = {1, 1001, 800000};
    struct queue queue = queue_new();
    for (int variant = 0; variant < 3 * LENGTH(counts); variant++) {
        int count = counts[variant / 3];
        size_t bytes = (size_t)count * sizeof(int);
        int *own = multiples_of(test_rank + 1, count);
        int *expected = multiples_of(test_ranks * test_ranks * (test_ranks + 1) / 2, count);
        bool on_host = variant % 3 && test_rank == 1;
        test_context("variant %d", variant);
        struct buffer in = buffer_from(on_host ? MEM_HOST : MEM_DEVICE, own, bytes);
        struct buffer out = buffer_new(variant % 3 == 2 ? MEM_HOST : MEM_DEVICE, bytes);
        MPIX_Allreduce_enqueue(in.data, out.data, count, MPI_INT, MPI_SUM, queue.comm);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, out.data, count, MPI_INT, MPI_SUM, queue.comm);
        queue_finish(&queue);
        EXPECT_CONTENTS(&out, expected);
        EXPECT_CONTENTS(&in, own);
        buffer_free(&in);
        buffer_free(&out);
        free(own);
        free(expected);
    }
    queue_free(&queue);
}

static void allreduce_of_pairs_leaves_their_padding_alone(void)
{
    struct {
        double value;
        int rank;
    } own[5], expected[5];
    struct queue queue = queue_new();
    memset(own, 0x5A, sizeof own);
    memset(expected, 0x5A, sizeof expected);
    for (int index = 0; index < LENGTH(own); index++) {
        own[index].value = index % test_ranks == test_rank ? index + 1 : 0;
        own[index].rank = test_rank;
        expected[index].value = index + 1;
        expected[index].rank = index % test_ranks;
    }
    struct buffer data = buffer_from(MEM_DEVICE, own, sizeof own);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, data.data, LENGTH(own), MPI_DOUBLE_INT, MPI_MAXLOC,
                           queue.comm);
    queue_finish(&queue);
    EXPECT_CONTENTS(&data, expected);
    buffer_free(&data);
    queue_free(&queue);
}

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int index = 0; index < *count; index++)
        ((int *)inout)[index] += ((int *)in)[index];
}

static void operation_and_communicator_may_be_freed_while_enqueued(void)
{
    struct queue queue = queue_new();
    struct buffer sum = buffer_from(MEM_DEVICE, &(int){7}, sizeof(int));
    MPI_Comm duplicate;
    MPIX_Stream found;
    MPI_Op op;
    MPI_Op_create(add_ints, 1, &op);
    MPI_Comm_dup(queue.comm, &duplicate);
    MPIX_Comm_get_stream(duplicate, 0, &found);
    EXPECT(found == queue.stream);
    struct hold *hold = stream_hold(queue.cuda, 20);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, sum.data, 1, MPI_INT, op, duplicate);
    MPI_Op_free(&op);
    MPI_Comm_free(&duplicate);
    MPI_Comm_free(&queue.comm);
    MPIX_Stream_free(&queue.stream);
    EXPECT(stream_release(hold));
    EXPECT_CONTENTS(&sum, &(int){7 * test_ranks});
    buffer_free(&sum);
    CUDA_OK(cudaStreamDestroy(queue.cuda));
}

static void persistent_request_alternates_between_stream_and_cpu(void)
{
    struct queue queue = queue_new();
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        struct buffer out = buffer_new(kind, 9000), in = buffer_new(kind, 9000);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Recv_init(in.data, 9000, MPI_BYTE, rank_after(-1), 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Ssend_init(out.data, 8000, MPI_BYTE, rank_after(1), 1, MPI_COMM_WORLD, &requests[1]);
        for (int round = 0; round < 6; round++) {
            buffer_fill(&out, 10 * test_rank + round);
            if ((round + test_rank) % 3) {
                MPIX_Start_enqueue(&requests[0], queue.stream);
                MPIX_Start_enqueue(&requests[1], queue.stream);
                MPIX_Waitall_enqueue(2, requests, statuses);
                queue_finish(&queue);
            } else {
                MPI_Startall(2, requests);
                MPI_Waitall(2, requests, statuses);
            }
            EXPECT_STATUS(&statuses[0], rank_after(-1), 1, 8000);
            EXPECT_PATTERN(&in, 10 * rank_after(-1) + round, 8000);
        }
        buffer_clear(&in);
        MPIX_Wait_enqueue(&requests[0], &statuses[0]);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        queue_finish(&queue);
        EXPECT_STATUS(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        EXPECT_BLANK(&in);
        buffer_free(&out);
        buffer_free(&in);
    }
    queue_free(&queue);
}

/* The host reuses the handle, and each round's type is longer than the last. */
static void type_may_be_freed_before_the_first_start(void)
{
    struct queue queue = queue_new();
    for (int bytes = 100; bytes <= 400; bytes += 100) {
        struct buffer out = buffer_new(MEM_DEVICE, bytes), in = buffer_new(MEM_DEVICE, bytes);
        MPI_Datatype type;
        MPI_Request request;
        buffer_fill(&out, bytes);
        MPI_Type_contiguous(bytes, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Send_init(out.data, 1, type, 0, 0, MPI_COMM_SELF, &request);
        MPI_Type_free(&type);
        MPIX_Start_enqueue(&request, queue.stream);
        MPI_Recv(in.data, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        queue_finish(&queue);
        MPI_Request_free(&request);
        EXPECT_PATTERN(&in, bytes, bytes);
        buffer_free(&out);
        buffer_free(&in);
    }
    queue_free(&queue);
}

/* On a GPU, cudaFree waits for the stream and holds back all work that is queued meanwhile. The
 * simulated driver does not, so this returns how many bytes the stream itself has moved. */
static size_t moved_ahead_of_a_free(const struct queue *queue, int count, MPI_Request *requests)
{
    unsigned long long before = test_counter("bytes.stream");
    void *other;
    CUDA_OK(cudaMalloc(&other, 8 * MIB));
    stream_delay(queue->cuda, 0.05);
    MPIX_Startall_enqueue(count, requests, queue->stream);
    MPIX_Waitall_enqueue(count, requests, MPI_STATUSES_IGNORE);
    CUDA_OK(cudaFree(other));
    queue_finish(queue);
    return test_counter("bytes.stream") - before;
}

static void run_ahead_of_a_free(const struct queue *queue, int count, MPI_Request *requests,
                                size_t bytes)
{
    EXPECT_EQ(moved_ahead_of_a_free(queue, count, requests), bytes);
}

static void buffered_send_ends_while_the_program_frees_memory(void)
{
    struct queue queue = queue_new();
    int room = 4 * MIB;
    void *attached = test_alloc(room);
    MPI_Buffer_attach(attached, room);
    for (int bytes = 1000; bytes <= 1000000; bytes *= 1000) {
        struct buffer out = buffer_new(MEM_DEVICE, bytes), in = buffer_new(MEM_DEVICE, bytes);
        MPI_Request requests[2];
        MPI_Bsend_init(out.data, bytes, MPI_BYTE, rank_after(1), 0, queue.comm, &requests[0]);
        MPI_Recv_init(in.data, bytes, MPI_BYTE, rank_after(-1), 0, queue.comm, &requests[1]);
        for (int round = 0; round < 3; round++) {
            buffer_fill(&out, 10 * test_rank + round);
            /* In the last round, no receive is posted until every send has ended. */
            int count = round < 2 ? 2 : 1;
            run_ahead_of_a_free(&queue, count, requests, (size_t)count * bytes);
            MPI_Barrier(MPI_COMM_WORLD);
            if (round == 2)
                run_ahead_of_a_free(&queue, 1, &requests[1], bytes);
            EXPECT_PATTERN(&in, 10 * rank_after(-1) + round, bytes);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        buffer_free(&out);
        buffer_free(&in);
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
    queue_free(&queue);
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
enum {
    PARTS = 4
};

static void send_partitions(const struct queue *queue, MPI_Request *request, bool on_stream)
{
    if (on_stream) {
        stream_delay(queue->cuda, 0.02);
        MPIX_Start_enqueue(request, queue->stream);
        queue_finish(queue);
        MPI_Pready_range(0, PARTS - 1, *request);
        MPIX_Wait_enqueue(request, MPI_STATUS_IGNORE);
        queue_finish(queue);
    } else {
        MPI_Start(request);
        MPI_Pready_range(0, PARTS - 1, *request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    }
}

/* The third round is not on the stream. */
static void receive_partitions(const struct queue *queue, MPI_Request *request, int round,
                               size_t bytes)
{
    if (round != 2) {
        run_ahead_of_a_free(queue, 1, request, bytes);
        return;
    }
    MPI_Start(request);
    for (int arrived = 0; !arrived;)
        MPI_Parrived(*request, 1, &arrived);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void partitioned_receive_ends_while_the_program_frees_memory(void)
{
    struct queue queue = queue_new();
    for (int variant = 0; variant < 4; variant++) {
        int each = variant % 2 ? 400000 : 50;
        size_t bytes = (size_t)each * PARTS;
        struct buffer data = buffer_new(test_rank || variant < 2 ? MEM_DEVICE : MEM_HOST, bytes);
        MPI_Request request;
        if (test_rank == 0)
            MPI_Psend_init(data.data, PARTS, each, MPI_BYTE, 1, 0, queue.comm, MPI_INFO_NULL,
                           &request);
        else
            MPI_Precv_init(data.data, PARTS, each, MPI_BYTE, 0, 0, queue.comm, MPI_INFO_NULL,
                           &request);
        for (int round = 0; round < 4; round++) {
            test_context("variant %d, round %d", variant, round);
            if (test_rank == 0) {
                buffer_fill(&data, round);
                /* Open MPI 5.0.11 ends a restarted host send that is polled before it is ready. */
                bool may_poll = data.kind != MEM_HOST || !test_mpi_is("Open MPI 5");
                send_partitions(&queue, &request, round % 2 && may_poll);
            } else {
                receive_partitions(&queue, &request, round, bytes);
            }
            EXPECT_PATTERN(&data, round, bytes);
        }
        MPI_Request_free(&request);
        buffer_free(&data);
    }
    queue_free(&queue);
}

static void parrived_refuses_a_receive_that_is_on_a_stream(void)
{
    struct queue queue = queue_new();
    struct buffer data = buffer_new(MEM_DEVICE, PARTS);
    MPI_Request request;
    int arrived, class;
    MPI_Comm_set_errhandler(queue.comm, MPI_ERRORS_RETURN);
    if (test_rank == 0) {
        buffer_fill(&data, 1);
        MPI_Psend_init(data.data, PARTS, 1, MPI_BYTE, 1, 0, queue.comm, MPI_INFO_NULL, &request);
        send_partitions(&queue, &request, true);
    } else {
        MPI_Precv_init(data.data, PARTS, 1, MPI_BYTE, 0, 0, queue.comm, MPI_INFO_NULL, &request);
        MPIX_Start_enqueue(&request, queue.stream);
        MPI_Error_class(MPI_Parrived(request, 0, &arrived), &class);
        EXPECT_EQ(class, MPI_ERR_REQUEST);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        queue_finish(&queue);
    }
    EXPECT_PATTERN(&data, 1, PARTS);
    MPI_Request_free(&request);
    buffer_free(&data);
    queue_free(&queue);
}
#else
static void partitioned_receive_ends_while_the_program_frees_memory(void)
{
    test_skip("the host MPI has no partitioned calls, which came with MPI 4.0 and Open MPI 5.0");
}

static void parrived_refuses_a_receive_that_is_on_a_stream(void)
{
    test_skip("the host MPI has no partitioned calls, which came with MPI 4.0 and Open MPI 5.0");
}
#endif

enum {
    FIELDS = 5
};

struct record {
    struct buffer fields[FIELDS];
    MPI_Datatype type;
};

/* Its fields are by turns in host and in device memory. */
static struct record record_new(const int *lengths, int first_on_device)
{
    struct record record;
    MPI_Aint addresses[FIELDS];
    for (int index = 0; index < FIELDS; index++) {
        record.fields[index] =
            buffer_new((index + first_on_device) % 2 ? MEM_DEVICE : MEM_HOST, lengths[index]);
        MPI_Get_address(record.fields[index].data, &addresses[index]);
    }
    MPI_Type_create_hindexed(FIELDS, lengths, addresses, MPI_BYTE, &record.type);
    MPI_Type_commit(&record.type);
    return record;
}

static void record_free(struct record *record)
{
    for (int index = 0; index < FIELDS; index++)
        buffer_free(&record->fields[index]);
    MPI_Type_free(&record->type);
}

/* The message ends inside the fourth field of the receive, or fills it all. */
static void mixed_message_ends_while_the_program_frees_memory(void)
{
    static const int room[FIELDS] = {13, 300001, 4096, 777, 64};
    static const int sent[][FIELDS] = {{13, 300001, 4096, 777, 64}, {13, 300001, 4096, 100, 0}};
    struct queue queue = queue_new();
    for (int variant = 0; variant < 4; variant++) {
        const int *lengths = sent[variant / 2];
        struct record out = record_new(lengths, test_rank), in = record_new(room, variant);
        MPI_Request requests[2];
        int bytes;
        MPI_Type_size(out.type, &bytes);
        MPI_Send_init(MPI_BOTTOM, 1, out.type, rank_after(1), 0, queue.comm, &requests[0]);
        MPI_Recv_init(MPI_BOTTOM, 1, in.type, rank_after(-1), 0, queue.comm, &requests[1]);
        for (int round = 0; round < 2; round++) {
            test_context("variant %d, round %d", variant, round);
            for (int index = 0; index < FIELDS; index++)
                buffer_fill(&out.fields[index], 100 * test_rank + 10 * round + index);
            run_ahead_of_a_free(&queue, 2, requests, 2 * (size_t)bytes);
            for (int index = 0; index < FIELDS; index++)
                EXPECT_PATTERN(&in.fields[index], 100 * rank_after(-1) + 10 * round + index,
                               lengths[index]);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        record_free(&out);
        record_free(&in);
    }
    queue_free(&queue);
}

/* An element has an int of a host array and one of a device array, so each makes a range. */
static MPI_Datatype pair_type(const struct buffer *on_host, const struct buffer *on_device)
{
    MPI_Aint addresses[2];
    MPI_Datatype pair, type;
    MPI_Get_address(on_host->data, &addresses[0]);
    MPI_Get_address(on_device->data, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, sizeof(int), &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&pair);
    return type;
}

static void message_of_many_ranges_ends_while_the_program_frees_memory(void)
{
    struct queue queue = queue_new();
    for (int variant = 0; variant < 2; variant++) {
        const int room = 150, count = variant ? 33 : room;
        size_t bytes = count * sizeof(int);
        struct buffer arrays[4];
        MPI_Request requests[2];
        for (int index = 0; index < 4; index++)
            arrays[index] = buffer_new(index % 2 ? MEM_DEVICE : MEM_HOST, room * sizeof(int));
        MPI_Datatype out = pair_type(&arrays[0], &arrays[1]),
                     in = pair_type(&arrays[2], &arrays[3]);
        MPI_Send_init(MPI_BOTTOM, count, out, rank_after(1), 0, queue.comm, &requests[0]);
        MPI_Recv_init(MPI_BOTTOM, room, in, rank_after(-1), 0, queue.comm, &requests[1]);
        for (int index = 0; index < 2; index++)
            buffer_fill(&arrays[index], 10 * test_rank + index);
        run_ahead_of_a_free(&queue, 2, requests, 4 * bytes);
        for (int index = 0; index < 2; index++) {
            EXPECT_PATTERN(&arrays[2 + index], 10 * rank_after(-1) + index, bytes);
            MPI_Request_free(&requests[index]);
        }
        MPI_Type_free(&out);
        MPI_Type_free(&in);
        for (int index = 0; index < 4; index++)
            buffer_free(&arrays[index]);
    }
    queue_free(&queue);
}

static void mixed_broadcast_ends_while_the_program_frees_memory(void)
{
    static const int lengths[FIELDS] = {13, 300001, 4096, 777, 64};
    struct queue queue = queue_new();
    for (int root = 0; root < 2; root++) {
        struct record record = record_new(lengths, test_rank);
        MPI_Request request;
        int bytes;
        MPI_Type_size(record.type, &bytes);
        PERSISTENT(Bcast)(MPI_BOTTOM, 1, record.type, root, queue.comm, MPI_INFO_NULL, &request);
        for (int round = 0; round < 2; round++) {
            test_context("root %d, round %d", root, round);
            for (int index = 0; test_rank == root && index < FIELDS; index++)
                buffer_fill(&record.fields[index], 10 * round + index);
            EXPECT(moved_ahead_of_a_free(&queue, 1, &request) >= (size_t)bytes);
            for (int index = 0; index < FIELDS; index++)
                EXPECT_PATTERN(&record.fields[index], 10 * round + index, lengths[index]);
        }
        MPI_Request_free(&request);
        record_free(&record);
    }
    queue_free(&queue);
}

/* Of the two ranks' blocks, one is in host memory and one on the device. */
static void exchange_blocks(const struct queue *queue, int bytes, bool in_place)
{
    struct buffer blocks[2][2];
    MPI_Datatype types[2][2];
    const int ones[2] = {1, 1}, zeros[2] = {0, 0};
    MPI_Request request;
    for (int index = 0; index < 4; index++) {
        int side = index / 2, peer = index % 2;
        MPI_Aint address;
        blocks[side][peer] = buffer_new(side == peer ? MEM_HOST : MEM_DEVICE, bytes);
        MPI_Get_address(blocks[side][peer].data, &address);
        MPI_Type_create_hindexed(1, &bytes, &address, MPI_BYTE, &types[side][peer]);
        MPI_Type_commit(&types[side][peer]);
    }
    PERSISTENT(Alltoallw)
    (in_place ? MPI_IN_PLACE : MPI_BOTTOM, ones, zeros, types[0], MPI_BOTTOM, ones, zeros, types[1],
     queue->comm, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        test_context("%d bytes, in place %d, round %d", bytes, in_place, round);
        for (int peer = 0; peer < 2; peer++)
            buffer_fill(&blocks[in_place][peer], 100 * round + 10 * test_rank + peer);
        /* In place, a rank leaves its own block alone. */
        bool on_device = !in_place || blocks[1][1 - test_rank].kind == MEM_DEVICE;
        run_ahead_of_a_free(queue, 1, &request, on_device ? 2 * (size_t)bytes : 0);
        for (int peer = 0; peer < 2; peer++)
            EXPECT_PATTERN(&blocks[1][peer], 100 * round + 10 * peer + test_rank, bytes);
    }
    MPI_Request_free(&request);
    for (int index = 0; index < 4; index++) {
        MPI_Type_free(&types[index / 2][index % 2]);
        buffer_free(&blocks[index / 2][index % 2]);
    }
}

static void mixed_blocks_end_while_the_program_frees_memory(void)
{
    struct queue queue = queue_new();
    for (int variant = 0; variant < 4; variant++)
        exchange_blocks(&queue, variant % 2 ? 300001 : 52, variant / 2);
    queue_free(&queue);
}

static MPI_Aint summed_at[2];

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function */
static void add_pair(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int index = 0; index < 2 * *count; index++) {
        MPI_Aint at = summed_at[index % 2] + index / 2 * (MPI_Aint)sizeof(int);
        *(int *)((char *)inout + at) += *(int *)((char *)in + at);
    }
}

/* The host MPI allocates the whole span of an operand, so its blocks must lie near each other. */
static int *map_int_below(const void *address)
{
    for (uintptr_t at = (uintptr_t)address / MIB * MIB;; at -= 16 * MIB) {
        int *page = mmap((void *)at, sizeof(int), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED || (uintptr_t)page == at)
            return page;
        munmap(page, sizeof(int));
    }
}

static void mixed_operand_goes_by_the_stream(void)
{
    struct queue queue = queue_new();
    struct buffer on_device = buffer_new(MEM_DEVICE, sizeof(int));
    int *on_host = map_int_below(on_device.data);
    MPI_Datatype type;
    MPI_Op op;
    *on_host = test_rank + 1;
    buffer_write(&on_device, 0, &(int){test_rank + 10}, sizeof(int));
    summed_at[1] = (MPI_Aint)((uintptr_t)on_device.data - (uintptr_t)on_host);
    MPI_Type_create_hindexed_block(2, 1, summed_at, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_pair, true, &op);
    unsigned long long before = test_counter("bytes.stream");
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, on_host, 1, type, op, queue.comm);
    queue_finish(&queue);
    EXPECT_EQ(test_counter("bytes.stream") - before, 4 * sizeof(int));
    EXPECT_EQ(*on_host, 3);
    EXPECT_CONTENTS(&on_device, &(int){21});
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    munmap(on_host, sizeof(int));
    buffer_free(&on_device);
    queue_free(&queue);
}

/* With memory of their own, the calls would pin 80 MiB. */
static void long_queue_shares_its_bounce_buffers(void)
{
    struct queue queue = queue_new();
    int *ones = multiples_of(1, MIB / sizeof(int));
    struct buffer data = buffer_from(MEM_DEVICE, ones, MIB), copy = buffer_new(MEM_DEVICE, MIB);
    struct hold *hold = stream_hold(queue.cuda, 20);
    for (int step = 0; step < 20; step++) {
        MPI_Request send;
        MPIX_Isend_enqueue(data.data, MIB, MPI_BYTE, rank_after(1), 0, queue.comm, &send);
        MPIX_Recv_enqueue(copy.data, MIB, MPI_BYTE, rank_after(-1), 0, queue.comm,
                          MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE);
        MPIX_Allreduce_enqueue(copy.data, data.data, MIB / sizeof(int), MPI_INT, MPI_SUM,
                               queue.comm);
    }
    EXPECT(stream_release(hold));
    int *expected = multiples_of(1 << 20, MIB / sizeof(int));
    EXPECT_CONTENTS(&data, expected);
    EXPECT(test_counter("peak.pinned") < 16 * MIB);
    EXPECT_EQ(test_counter("bytes.stream"), 80 * MIB);
    free(ones);
    free(expected);
    buffer_free(&data);
    buffer_free(&copy);
    queue_free(&queue);
}

static void small_message_goes_by_the_programs_stream(void)
{
    struct queue queue = queue_new();
    unsigned long long bytes = test_counter("bytes.stream"),
                       whole = test_counter("transfers.whole");
    pass_message(&queue, MEM_DEVICE, 4 * KIB, 3);
    EXPECT_EQ(test_counter("bytes.stream") - bytes, 4 * KIB);
    EXPECT_EQ(test_counter("transfers.whole") - whole, 0);
    queue_free(&queue);
}

/* Nothing waits for the stream but MPI_Finalize. */
static void finalize_finishes_what_is_enqueued(void)
{
    struct queue queue = queue_new();
    struct buffer data = buffer_new(MEM_DEVICE, 100);
    if (test_rank == 0) {
        buffer_fill(&data, 1);
        stream_delay(queue.cuda, 0.2);
        MPIX_Send_enqueue(data.data, 100, MPI_BYTE, 1, 0, queue.comm);
    } else {
        MPIX_Recv_enqueue(data.data, 100, MPI_BYTE, 0, 0, queue.comm, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    queue_finish(&queue);
    exit(EXPECT_PATTERN(&data, 1, 100) ? EXIT_SUCCESS : EXIT_FAILURE);
}

TEST_MAIN_THREADED(TEST_CASE(messages_are_ordered_and_match_ordinary_calls),
                   TEST_CASE(blocking_and_default_streams_work),
                   TEST_CASE(short_message_leaves_gaps_and_the_rest_alone),
                   TEST_CASE(waitall_takes_any_mix_and_keeps_the_order),
                   TEST_CASE(ordinary_wait_and_free_end_enqueued_requests),
                   TEST_CASE(waiting_stream_holds_up_neither_the_caller_nor_other_streams),
                   TEST_CASE(allreduces_follow_each_other),
                   TEST_CASE(allreduce_of_pairs_leaves_their_padding_alone),
                   TEST_CASE(operation_and_communicator_may_be_freed_while_enqueued),
                   TEST_CASE(persistent_request_alternates_between_stream_and_cpu),
                   TEST_CASE(type_may_be_freed_before_the_first_start),
                   TEST_CASE_BY_NAME(parrived_refuses_a_receive_that_is_on_a_stream),
                   TEST_CASE_BY_NAME(buffered_send_ends_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(partitioned_receive_ends_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(mixed_message_ends_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(message_of_many_ranges_ends_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(mixed_broadcast_ends_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(mixed_blocks_end_while_the_program_frees_memory),
                   TEST_CASE_BY_NAME(mixed_operand_goes_by_the_stream),
                   TEST_CASE_BY_NAME(long_queue_shares_its_bounce_buffers),
                   TEST_CASE_BY_NAME(small_message_goes_by_the_programs_stream),
                   TEST_CASE_BY_NAME(finalize_finishes_what_is_enqueued))
