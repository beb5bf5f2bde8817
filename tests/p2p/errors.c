/* Truncation, bad arguments and the forbid policy. */
#include <string.h>

#include "variant.h"

static int handler_calls;

static void count_call(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    (void)code;
    handler_calls++;
}

/* MPICH 5.0.2 returns MPI_SUCCESS once a handler of the program's has seen the error. */
static bool can_count(void)
{
    return !test_mpi_is("MPICH 5");
}

#define EXPECT_HANDLER_CALLS(count) EXPECT_EQ(handler_calls, can_count() ? (count) : 0)

static MPI_Comm counting_comm(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(count_call, &handler);
    MPI_Comm_set_errhandler(comm, can_count() ? handler : MPI_ERRORS_RETURN);
    /* MPICH 4.0 raises the errors of Wait and Test on MPI_COMM_WORLD. */
    MPI_Comm_set_errhandler(WORLD, can_count() ? handler : MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
    handler_calls = 0;
    return comm;
}

static void free_counting_comm(MPI_Comm *comm)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(comm);
}

static int by_recv(struct buffer *buffer, MPI_Comm comm)
{
    return MPI_Recv(BYTES(*buffer), SENDER, TAG, comm, MPI_STATUS_IGNORE);
}

static int by_recv_after_probe(struct buffer *buffer, MPI_Comm comm)
{
    MPI_Probe(SENDER, TAG, comm, MPI_STATUS_IGNORE);
    return by_recv(buffer, comm);
}

static int by_wait(struct buffer *buffer, MPI_Comm comm)
{
    MPI_Request request;
    MPI_Irecv(BYTES(*buffer), SENDER, TAG, comm, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int by_test(struct buffer *buffer, MPI_Comm comm)
{
    MPI_Request request;
    int error = MPI_Irecv(BYTES(*buffer), SENDER, TAG, comm, &request);
    for (int done = 0; !done && !error;)
        error = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return error;
}

static int by_waitall(struct buffer *buffer, MPI_Comm comm)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    MPI_Irecv(BYTES(*buffer), SENDER, TAG, comm, &requests[1]);
    EXPECT_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    return statuses[1].MPI_ERROR;
}

static int by_mrecv(struct buffer *buffer, MPI_Comm comm)
{
    MPI_Message message;
    MPI_Mprobe(SENDER, TAG, comm, &message, MPI_STATUS_IGNORE);
    return MPI_Mrecv(BYTES(*buffer), &message, MPI_STATUS_IGNORE);
}

/* Open MPI frees a persistent request that fails, and gives its handle to the next one. */
static int by_persistent(struct buffer *buffer, MPI_Comm comm, bool testing)
{
    MPI_Request request;
    MPI_Recv_init(BYTES(*buffer), SENDER, TAG, comm, &request);
    int error = MPI_Start(&request);
    for (int done = 0; testing && !done && !error;)
        error = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (!testing)
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        EXPECT_EQ(MPI_Request_free(&request), MPI_SUCCESS);
    return error;
}

static int by_start_and_wait(struct buffer *buffer, MPI_Comm comm)
{
    return by_persistent(buffer, comm, false);
}

static int by_start_and_test(struct buffer *buffer, MPI_Comm comm)
{
    return by_persistent(buffer, comm, true);
}

static int (*const receives[])(struct buffer *, MPI_Comm) = {
    by_recv,  by_recv_after_probe, by_wait,          by_test, by_waitall,
    by_mrecv, by_start_and_wait,   by_start_and_test};

static void expect_truncation(const struct variant *v, size_t room, int way)
{
    MPI_Comm comm = counting_comm();
    struct buffer buffer =
        test_rank == SENDER ? variant_buffer(v, 0) : buffer_new(v->receive_kind, room);
    if (test_rank == SENDER) {
        EXPECT_CLASS(MPI_Send(BYTES(buffer), RECEIVER, TAG, comm), MPI_SUCCESS);
    } else {
        EXPECT_CLASS(receives[way](&buffer, comm), MPI_ERR_TRUNCATE);
        EXPECT_HANDLER_CALLS(1);
    }
    buffer_free(&buffer);
    transfer_on(comm, v);
    free_counting_comm(&comm);
}

static void truncate_every_way(const struct variant *v)
{
    for (int way = 0; way < LENGTH(receives); way++) {
        test_context("%zu bytes, %s to %s, way %d", v->size, mem_kind_name(v->send_kind),
                     mem_kind_name(v->receive_kind), way);
        expect_truncation(v, v->size - 8, way);
        expect_truncation(v, 16, way);
    }
}

VARIANT_CASE(truncation_on_the_device_is_reported_once_and_contained)
{
    if (v->receive_kind == MEM_DEVICE)
        truncate_every_way(v);
}

VARIANT_CASE(truncation_on_the_host_is_reported_once_and_contained)
{
    if (v->receive_kind == MEM_HOST)
        truncate_every_way(v);
}

/* A pending receive makes the blocking one poll, as it does for device memory anyway. */
VARIANT_CASE(blocking_truncation_goes_to_the_communicators_own_handler)
{
    MPI_Comm comm;
    MPI_Request pending;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct buffer idle = buffer_new(v->receive_kind, TINY);
    MPI_Irecv(BYTES(idle), SENDER, TAG + 1, comm, &pending);
    if (test_rank == SENDER) {
        struct buffer buffer = variant_buffer(v, 0);
        EXPECT_CLASS(MPI_Send(BYTES(buffer), RECEIVER, TAG, comm), MPI_SUCCESS);
        EXPECT_CLASS(MPI_Send(BYTES(buffer), RECEIVER, TAG, comm), MPI_SUCCESS);
        buffer_free(&buffer);
    } else {
        struct buffer buffer = buffer_new(v->receive_kind, 16);
        EXPECT_CLASS(by_recv(&buffer, comm), MPI_ERR_TRUNCATE);
        EXPECT_CLASS(MPI_Sendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, TAG, BYTES(buffer), SENDER, TAG,
                                  comm, MPI_STATUS_IGNORE),
                     MPI_ERR_TRUNCATE);
        buffer_free(&buffer);
    }
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    buffer_free(&idle);
    MPI_Comm_free(&comm);
}

static void tiny_device_buffer_gets_the_start_of_a_truncated_message(void)
{
    MPI_Comm comm = counting_comm();
    for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
        struct buffer buffer =
            test_rank == SENDER ? patterned(MEM_DEVICE, size, 9) : buffer_new(MEM_DEVICE, TINY);
        if (test_rank == SENDER) {
            MPI_Send(BYTES(buffer), RECEIVER, TAG, comm);
        } else {
            EXPECT_CLASS(by_recv(&buffer, comm), MPI_ERR_TRUNCATE);
            EXPECT_PATTERN(&buffer, 9, TINY);
        }
        buffer_free(&buffer);
    }
    free_counting_comm(&comm);
}

/* MPI leaves the contents open: hosts store the start of the payload, or nothing. */
static void small_host_buffer_keeps_no_part_of_an_offer(void)
{
    static const size_t rooms[] = {4, 64, OFFER_SIZED - 1};
    MPI_Comm comm = counting_comm();
    for (int i = 0; i < LENGTH(rooms) * LENGTH(receives); i++) {
        size_t room = rooms[i % LENGTH(rooms)];
        test_context("%zu bytes, way %d", room, i / LENGTH(rooms));
        struct buffer buffer = test_rank == SENDER ? patterned(MEM_DEVICE, i % 2 ? SMALL : LARGE, i)
                                                   : buffer_new(MEM_HOST, room);
        if (test_rank == SENDER) {
            MPI_Send(BYTES(buffer), RECEIVER, TAG, comm);
        } else {
            EXPECT_CLASS(receives[i / LENGTH(rooms)](&buffer, comm), MPI_ERR_TRUNCATE);
            bool untouched = memcmp(buffer.data, buffer_at(&buffer, room), 4) == 0;
            EXPECT_PATTERN(&buffer, i, untouched ? 0 : room);
        }
        buffer_free(&buffer);
    }
    free_counting_comm(&comm);
}

static void buffered_send_must_fit_the_attached_buffer(void)
{
    static char room[SMALL];
    void *detached;
    int size;
    MPI_Comm comm = counting_comm();
    struct buffer buffer = buffer_new(MEM_DEVICE, MEDIUM);
    MPI_Buffer_attach(room, sizeof room);
    EXPECT_CLASS(MPI_Bsend(BYTES(buffer), 1 - test_rank, TAG, comm), MPI_ERR_BUFFER);
    MPI_Buffer_detach(&detached, &size);
    buffer_free(&buffer);
    free_counting_comm(&comm);
}

/* There is room for one. MPI lets more be accepted, but not without end. */
static void unreceived_buffered_sends_overflow_the_attached_buffer(void)
{
    static char room[LARGE + MPI_BSEND_OVERHEAD];
    const struct variant v = {LARGE, MEM_DEVICE, MEM_DEVICE, 1};
    void *detached;
    int size, accepted = 0, result = MPI_SUCCESS;
    MPI_Comm comm = counting_comm();
    struct buffer buffer = variant_buffer(&v, 0);
    MPI_Buffer_attach(room, sizeof room);
    while (test_rank == SENDER && result == MPI_SUCCESS && accepted < 3)
        accepted += (result = MPI_Bsend(BYTES(buffer), RECEIVER, TAG, comm)) == MPI_SUCCESS;
    if (test_rank == SENDER && EXPECT(accepted > 0))
        EXPECT_CLASS(result, MPI_ERR_BUFFER);
    MPI_Bcast(&accepted, 1, MPI_INT, SENDER, WORLD);
    for (int i = 0; test_rank == RECEIVER && i < accepted; i++) {
        buffer_clear(&buffer);
        by_recv(&buffer, comm);
        EXPECT_PATTERN(&buffer, v.seed, v.size);
    }
    MPI_Buffer_detach(&detached, &size);
    FINISH(&buffer, &v);
    free_counting_comm(&comm);
}

static void truncation_is_fatal_by_default(void)
{
    struct buffer buffer = patterned(MEM_DEVICE, test_rank == SENDER ? LARGE : MEDIUM, 1);
    if (test_rank == SENDER)
        MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
    else
        by_recv(&buffer, WORLD);
    buffer_free(&buffer);
}

static void bad_arguments_give_the_hosts_error_classes(void)
{
    static const size_t sizes[] = {TINY, SMALL, LARGE};
    MPI_Comm comm = counting_comm();
    MPI_Status status;
    MPI_Request request;
    for (int i = 0; i < LENGTH(sizes); i++) {
        test_context("%zu bytes", sizes[i]);
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[i]);
        handler_calls = 0;
        EXPECT_CLASS(MPI_Send(BYTES(buffer), test_ranks, TAG, comm), MPI_ERR_RANK);
        EXPECT_CLASS(MPI_Isend(BYTES(buffer), -77, TAG, comm, &request), MPI_ERR_RANK);
        EXPECT_CLASS(MPI_Send(BYTES(buffer), 1 - test_rank, -5, comm), MPI_ERR_TAG);
        EXPECT_CLASS(MPI_Send(buffer.data, -1, MPI_BYTE, 0, TAG, comm), MPI_ERR_COUNT);
        EXPECT_CLASS(MPI_Send(buffer.data, 1, MPI_DATATYPE_NULL, 0, TAG, comm), MPI_ERR_TYPE);
        EXPECT_CLASS(MPI_Recv(BYTES(buffer), test_ranks, TAG, comm, &status), MPI_ERR_RANK);
        EXPECT_CLASS(MPI_Irecv(BYTES(buffer), 0, -5, comm, &request), MPI_ERR_TAG);
        EXPECT_CLASS(MPI_Recv(buffer.data, -1, MPI_BYTE, 0, TAG, comm, &status), MPI_ERR_COUNT);
        EXPECT_HANDLER_CALLS(8);
        EXPECT_BLANK(&buffer);
        buffer_free(&buffer);
        transfer_on(comm, &(struct variant){sizes[i], MEM_DEVICE, MEM_DEVICE, i});
    }
    free_counting_comm(&comm);
}

static void null_request_gets_the_class_that_a_host_buffer_gets(void)
{
    char small[8];
    int peer = 1 - test_rank;
    MPI_Comm comm = counting_comm();
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    int class = test_mpi_is("Open MPI") ? MPI_ERR_REQUEST : MPI_ERR_ARG;
    handler_calls = 0;
    EXPECT_CLASS(MPI_Isend(small, sizeof small, MPI_BYTE, peer, TAG, comm, NULL), class);
    EXPECT_CLASS(MPI_Isend(BYTES(buffer), peer, TAG, comm, NULL), class);
    EXPECT_CLASS(MPI_Irecv(BYTES(buffer), peer, TAG, comm, NULL), class);
    EXPECT_HANDLER_CALLS(3);
#if MPI_VERSION >= 4
    EXPECT_CLASS(MPI_Isendrecv_replace(BYTES(buffer), peer, TAG, peer, TAG, comm, NULL), class);
    EXPECT_HANDLER_CALLS(4);
#endif
    buffer_free(&buffer);
    free_counting_comm(&comm);
}

static void exchange_with_a_bad_receive_sends_nothing(void)
{
    int peer = 1 - test_rank;
    MPI_Status status;
    MPI_Comm comm = counting_comm();
    struct buffer out = buffer_new(MEM_DEVICE, TINY), in = buffer_new(MEM_DEVICE, TINY);
    EXPECT_CLASS(MPI_Sendrecv_replace(BYTES(out), peer, TAG, test_ranks, TAG, comm, &status),
                 MPI_ERR_RANK);
    EXPECT_CLASS(
        MPI_Sendrecv(BYTES(out), peer, TAG, in.data, -1, MPI_BYTE, peer, TAG, comm, &status),
        MPI_ERR_COUNT);
#if MPI_VERSION >= 4
    MPI_Request request;
    EXPECT_CLASS(MPI_Isendrecv(BYTES(out), peer, TAG, BYTES(in), peer, -5, comm, &request),
                 MPI_ERR_TAG);
#endif
    MPI_Sendrecv(BYTES(out), peer, TAG + 1, BYTES(in), peer, MPI_ANY_TAG, comm, &status);
    EXPECT_EQ(status.MPI_TAG, TAG + 1);
    buffer_free(&out);
    buffer_free(&in);
    free_counting_comm(&comm);
}

static void forbidden_pointers_return_an_error(void)
{
    MPI_Comm comm = counting_comm();
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    MPI_Request request;
    int peer = 1 - test_rank;
    EXPECT_CLASS(MPI_Send(BYTES(buffer), peer, TAG, comm), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Irecv(BYTES(buffer), peer, TAG, comm, &request), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Send_init(BYTES(buffer), peer, TAG, comm, &request), MPI_ERR_BUFFER);
    EXPECT_HANDLER_CALLS(3);
    transfer_on(comm, &(struct variant){LARGE, MEM_HOST, MEM_PINNED, 1});
    buffer_free(&buffer);
    free_counting_comm(&comm);
}

static void forbidden_send_is_fatal(void)
{
    transfer(&(struct variant){SMALL, MEM_DEVICE, MEM_HOST, 1});
}

TEST_MAIN(TEST_CASE(truncation_on_the_device_is_reported_once_and_contained),
          TEST_CASE(truncation_on_the_host_is_reported_once_and_contained),
          TEST_CASE(blocking_truncation_goes_to_the_communicators_own_handler),
          TEST_CASE(bad_arguments_give_the_hosts_error_classes),
          TEST_CASE(null_request_gets_the_class_that_a_host_buffer_gets),
          TEST_CASE(exchange_with_a_bad_receive_sends_nothing),
          TEST_CASE_BY_NAME(tiny_device_buffer_gets_the_start_of_a_truncated_message),
          TEST_CASE(buffered_send_must_fit_the_attached_buffer),
          TEST_CASE(unreceived_buffered_sends_overflow_the_attached_buffer),
          TEST_CASE_BY_NAME(small_host_buffer_keeps_no_part_of_an_offer),
          TEST_CASE_BY_NAME(truncation_is_fatal_by_default),
          TEST_CASE_BY_NAME(forbidden_pointers_return_an_error),
          TEST_CASE_BY_NAME(forbidden_send_is_fatal))
