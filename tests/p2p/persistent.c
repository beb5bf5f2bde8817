/* Persistent and partitioned requests. */
#include <stdlib.h>
#include <string.h>

#include "variant.h"

#define ROUNDS 3

/* The receive starts before the barrier, as ready mode requires. */
static void restart_with(__typeof__(&MPI_Send_init) send_init, const struct variant *v)
{
    struct buffer buffer = variant_buffer(v, 8);
    MPI_Request request;
    MPI_Status status;
    if (test_rank == SENDER)
        send_init(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
    else
        MPI_Recv_init(BYTES(buffer), SENDER, TAG, WORLD, &request);
    MPI_Request created = request;
    for (int round = 1; round <= ROUNDS; round++) {
        if (test_rank == SENDER) {
            buffer_fill(&buffer, v->seed + round);
            MPI_Barrier(WORLD);
            MPI_Start(&request);
        } else {
            MPI_Start(&request);
            MPI_Barrier(WORLD);
        }
        MPI_Wait(&request, &status);
        EXPECT_PATTERN(&buffer, v->seed + round, v->size);
        if (test_rank == RECEIVER)
            EXPECT_STATUS(&status, SENDER, TAG, v->size);
        EXPECT(request == created);
    }
    /* Now inactive: waiting delivers nothing a second time. */
    buffer_clear(&buffer);
    MPI_Wait(&request, &status);
    EXPECT_STATUS(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    EXPECT_BLANK(&buffer);
    MPI_Request_free(&request);
    buffer_free(&buffer);
}

VARIANT_CASE(each_start_sends_the_contents_at_that_time)
{
    restart_with(MPI_Send_init, v);
    restart_with(MPI_Ssend_init, v);
    restart_with(MPI_Rsend_init, v);
}

VARIANT_CASE(each_buffered_start_sends_the_contents_at_that_time)
{
    if (test_mpi_is("Open MPI 4")) {
        test_skip("the host MPI resends old data on a restarted MPI_Bsend_init");
        return;
    }
    int size = ROUNDS * ((int)v->size + MPI_BSEND_OVERHEAD);
    void *attached = test_alloc(size);
    MPI_Buffer_attach(attached, size);
    restart_with(MPI_Bsend_init, v);
    MPI_Buffer_detach(&attached, &size);
    free(attached);
}

static void one_receive_takes_messages_of_every_size_and_kind(void)
{
    static const size_t sizes[] = {LARGE, TINY, MEDIUM, OFFER_SIZED, SMALL, 0, LARGE};
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        struct buffer in = buffer_new(kind, LARGE);
        MPI_Request request;
        MPI_Status status;
        MPI_Recv_init(BYTES(in), MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        for (int i = 0; i < 2 * LENGTH(sizes); i++) {
            size_t size = sizes[i % LENGTH(sizes)];
            test_context("round %d, into %s memory", i, mem_kind_name(kind));
            if (test_rank == SENDER) {
                struct buffer out = patterned(i % 2 ? MEM_HOST : MEM_DEVICE, size, i);
                MPI_Send(BYTES(out), RECEIVER, i, WORLD);
                buffer_free(&out);
                continue;
            }
            buffer_clear(&in);
            MPI_Start(&request);
            MPI_Wait(&request, &status);
            EXPECT_PATTERN(&in, i, size);
            EXPECT_STATUS(&status, SENDER, i, size);
        }
        MPI_Request_free(&request);
        buffer_free(&in);
    }
}

VARIANT_CASE(startall_outlives_the_type_and_the_communicator)
{
    int peer = 1 - test_rank;
    struct buffer out = buffer_new(v->send_kind, v->size);
    struct buffer in = buffer_new(v->receive_kind, v->size);
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous((int)v->size / 4, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Send_init(out.data, 1, type, peer, TAG, comm, &requests[0]);
    MPI_Recv_init(in.data, 1, type, peer, TAG, comm, &requests[1]);
    MPI_Send_init(out.data, 1, type, MPI_PROC_NULL, TAG, comm, &requests[2]);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    for (int round = 0; round < ROUNDS; round++) {
        buffer_fill(&out, v->seed + 2 * round + test_rank);
        MPI_Startall(3, requests);
        for (int done = 0; !done;)
            MPI_Testall(3, requests, &done, statuses);
        EXPECT_STATUS(&statuses[1], peer, TAG, v->size);
        EXPECT_PATTERN(&in, v->seed + 2 * round + peer, v->size);
    }
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
    buffer_free(&out);
    buffer_free(&in);
}

VARIANT_CASE(cancelled_receive_can_start_again)
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    MPI_Status status;
    int cancelled = 0;
    if (test_rank == SENDER) {
        MPI_Barrier(WORLD);
        MPI_Send_init(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        MPI_Start(&request);
    } else {
        MPI_Recv_init(BYTES(buffer), SENDER, TAG, WORLD, &request);
        MPI_Start(&request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        EXPECT(cancelled);
        EXPECT_BLANK(&buffer);
        MPI_Barrier(WORLD);
        MPI_Start(&request);
        MPI_Wait(&request, &status);
        EXPECT_STATUS(&status, SENDER, TAG, v->size);
    }
    /* The sender's is still active. */
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    FINISH(&buffer, v);
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define PARTITIONS 4

/* Each partition is written only after the start, just before it is marked ready. */
static void send_partitions(MPI_Request request, struct buffer *buffer, const char *contents)
{
    size_t size = buffer->size / PARTITIONS;
    buffer_write(buffer, 3 * size, contents + 3 * size, size);
    MPI_Pready(3, request);
    buffer_write(buffer, size, contents + size, 2 * size);
    MPI_Pready_range(1, 2, request);
    buffer_write(buffer, 0, contents, size);
    MPI_Pready_list(1, (int[]){0}, request);
}

static void await_partition(MPI_Request request, struct buffer *buffer, const char *contents)
{
    size_t size = buffer->size / 2;
    for (int arrived = 0; !arrived;)
        MPI_Parrived(request, 1, &arrived);
    EXPECT_BYTES(buffer, size, contents + size, size);
}

/* The receiver has half as many partitions as the sender. */
VARIANT_CASE(partitions_are_read_when_ready_and_there_when_arrived)
{
    struct buffer buffer = variant_buffer(v, 0);
    char *contents = test_alloc(v->size);
    MPI_Request request;
    if (test_rank == SENDER)
        MPI_Psend_init(buffer.data, PARTITIONS, (MPI_Count)v->size / PARTITIONS, MPI_BYTE, RECEIVER,
                       TAG, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(buffer.data, 2, (MPI_Count)v->size / 2, MPI_BYTE, SENDER, TAG, WORLD,
                       MPI_INFO_NULL, &request);
    for (int round = 1; round <= ROUNDS; round++) {
        pattern_write(contents, v->seed + round, 0, v->size);
        MPI_Start(&request);
        if (test_rank == SENDER)
            send_partitions(request, &buffer, contents);
        else if (round > 1)
            await_partition(request, &buffer, contents);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_CONTENTS(&buffer, contents);
    }
    MPI_Request_free(&request);
    buffer_free(&buffer);
    free(contents);
}

/* Receives `size` packed bytes into the first half of every 2 * `run`. */
static MPI_Request receive_with_gaps(struct buffer *buffer, size_t size, size_t run, int partitions)
{
    MPI_Datatype bytes, spaced;
    MPI_Request request;
    MPI_Type_contiguous((int)run, MPI_BYTE, &bytes);
    MPI_Type_create_resized(bytes, 0, 2 * (MPI_Aint)run, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Precv_init(buffer->data, partitions, (MPI_Count)(size / run) / partitions, spaced, SENDER,
                   TAG, WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&bytes);
    MPI_Type_free(&spaced);
    return request;
}

/* The sender marks its first half only once the receiver has the second. With `gaps`, each of the
 * receiver's items takes two of the sender's partitions. */
static void hand_over_half_by_half(const struct variant *v, bool gaps)
{
    size_t half = v->size / 2, stride = gaps && test_rank == RECEIVER ? 2 * half : half;
    struct buffer buffer =
        buffer_new(test_rank == SENDER ? v->send_kind : v->receive_kind, 2 * stride);
    char *expected = test_alloc(buffer.size);
    MPI_Request request;
    MPI_Status status;
    if (test_rank == SENDER)
        MPI_Psend_init(buffer.data, PARTITIONS, (MPI_Count)v->size / PARTITIONS, MPI_BYTE, RECEIVER,
                       TAG, WORLD, MPI_INFO_NULL, &request);
    else if (gaps)
        request = receive_with_gaps(&buffer, v->size, half, 2);
    else
        MPI_Precv_init(buffer.data, 2, (MPI_Count)half, MPI_BYTE, SENDER, TAG, WORLD, MPI_INFO_NULL,
                       &request);
    memset(expected, BUFFER_BLANK, buffer.size);
    for (int round = 0; round < ROUNDS; round++) {
        pattern_write(expected, v->seed + round, 0, half);
        pattern_write(expected + stride, v->seed + round, half, half);
        if (test_rank == SENDER)
            buffer_fill(&buffer, v->seed + round);
        MPI_Start(&request);
        if (test_rank == SENDER)
            MPI_Pready_range(2, 3, request);
        for (int arrived = round == 0; test_rank == RECEIVER && !arrived;) {
            MPI_Parrived(request, 0, &arrived);
            EXPECT(!arrived);
            MPI_Parrived(request, 1, &arrived);
        }
        if (test_rank == RECEIVER && round > 0)
            EXPECT_BYTES(&buffer, stride, expected + stride, half);
        MPI_Barrier(WORLD);
        if (test_rank == SENDER)
            MPI_Pready_range(0, 1, request);
        MPI_Wait(&request, &status);
        EXPECT_CONTENTS(&buffer, expected);
        if (test_rank == RECEIVER && round > 0)
            EXPECT_STATUS(&status, SENDER, TAG, v->size);
    }
    MPI_Request_free(&request);
    buffer_free(&buffer);
    free(expected);
}

/* From the second round on, which is when gpumpi carries the data. */
VARIANT_CASE(device_partitions_arrive_before_the_rest_are_ready)
{
    if (test_mpi_is("MPICH")) {
        test_skip("the host MPI sends nothing until every partition is ready");
        return;
    }
    if (getenv("GPUMPI_STAGING")) {
        test_skip("the host MPI ends a restarted send that is advanced before all is ready");
        return;
    }
    if (!test_skip_if_bare() && v->send_kind == MEM_DEVICE) {
        hand_over_half_by_half(v, false);
        /* Open MPI 5.0.11 writes into the gaps of a host buffer. */
        if (v->receive_kind == MEM_DEVICE || !test_mpi_is("Open MPI"))
            hand_over_half_by_half(v, true);
    }
}
#define PARTITIONED_CASES                                                                          \
    TEST_CASE(partitions_are_read_when_ready_and_there_when_arrived),                              \
        TEST_CASE(device_partitions_arrive_before_the_rest_are_ready)
#else
#define PARTITIONED_CASES
#endif

TEST_MAIN(TEST_CASE(each_start_sends_the_contents_at_that_time),
          TEST_CASE(each_buffered_start_sends_the_contents_at_that_time),
          TEST_CASE(one_receive_takes_messages_of_every_size_and_kind),
          TEST_CASE(startall_outlives_the_type_and_the_communicator),
          TEST_CASE(cancelled_receive_can_start_again), PARTITIONED_CASES)
