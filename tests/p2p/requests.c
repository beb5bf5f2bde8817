/* Completing, cancelling and freeing requests. */
#include "variant.h"

/* Two messages, with a null and an inactive request among them. */
enum {
    FIRST = 1,
    SECOND = 3,
    SLOTS = 4
};

/* Each form completes some of the requests, lists their indices and statuses, and says how many. */
typedef int completion(MPI_Request *requests, int *indices, MPI_Status *statuses);

static int next_index(const MPI_Request *requests)
{
    return requests[FIRST] != MPI_REQUEST_NULL ? FIRST : SECOND;
}

static int by_wait(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    indices[0] = next_index(requests);
    MPI_Wait(&requests[indices[0]], statuses);
    return 1;
}

static int by_test(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int done = 0;
    indices[0] = next_index(requests);
    MPI_Test(&requests[indices[0]], &done, statuses);
    return done;
}

static int by_waitany(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    MPI_Waitany(SLOTS, requests, indices, statuses);
    return 1;
}

static int by_testany(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int done = 0;
    MPI_Testany(SLOTS, requests, indices, &done, statuses);
    return done;
}

static int by_waitsome(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int count = 0;
    MPI_Waitsome(SLOTS, requests, &count, indices, statuses);
    EXPECT(count > 0);
    return count;
}

static int by_testsome(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int count = 0;
    MPI_Testsome(SLOTS, requests, &count, indices, statuses);
    return count;
}

static int list_both(int *indices, MPI_Status *statuses)
{
    EXPECT_STATUS(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    indices[0] = FIRST;
    indices[1] = SECOND;
    statuses[0] = statuses[FIRST];
    statuses[1] = statuses[SECOND];
    return 2;
}

static int by_waitall(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    MPI_Waitall(SLOTS, requests, statuses);
    return list_both(indices, statuses);
}

static int by_testall(MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int done = 0;
    MPI_Testall(SLOTS, requests, &done, statuses);
    if (done)
        return list_both(indices, statuses);
    EXPECT(requests[FIRST] != MPI_REQUEST_NULL && requests[SECOND] != MPI_REQUEST_NULL);
    return 0;
}

static void start(struct buffer *buffer, int tag, MPI_Comm comm, MPI_Request *request)
{
    if (test_rank == SENDER)
        MPI_Isend(BYTES(*buffer), RECEIVER, tag, comm, request);
    else
        MPI_Irecv(BYTES(*buffer), SENDER, tag, comm, request);
}

static void complete_with(completion *form, const struct variant *v)
{
    struct buffer buffers[SLOTS];
    MPI_Request requests[SLOTS] = {MPI_REQUEST_NULL};
    for (int i = FIRST; i <= SECOND; i += 2) {
        buffers[i] = variant_buffer(v, 8);
        start(&buffers[i], i, WORLD, &requests[i]);
    }
    MPI_Recv_init(BYTES(buffers[FIRST]), 1 - test_rank, 0, WORLD, &requests[2]);
    int indices[SLOTS] = {0};
    MPI_Status statuses[SLOTS];
    for (int left = 2; left > 0;) {
        int count = form(requests, indices, statuses);
        for (int i = 0; i < count; i++, left--) {
            if (!EXPECT(indices[i] == FIRST || indices[i] == SECOND))
                continue;
            EXPECT_PATTERN(&buffers[indices[i]], v->seed, v->size);
            EXPECT(requests[indices[i]] == MPI_REQUEST_NULL);
            if (test_rank == RECEIVER)
                EXPECT_STATUS(&statuses[i], SENDER, indices[i], v->size);
        }
    }
    MPI_Waitany(SLOTS, requests, indices, statuses);
    EXPECT_EQ(indices[0], MPI_UNDEFINED);
    MPI_Request_free(&requests[2]);
    buffer_free(&buffers[FIRST]);
    buffer_free(&buffers[SECOND]);
}

VARIANT_CASE(every_wait_form_delivers)
{
    static completion *const forms[] = {by_wait, by_waitany, by_waitsome, by_waitall};
    for (int i = 0; i < LENGTH(forms); i++)
        complete_with(forms[i], v);
}

VARIANT_CASE(every_test_form_delivers)
{
    static completion *const forms[] = {by_test, by_testany, by_testsome, by_testall};
    for (int i = 0; i < LENGTH(forms); i++)
        complete_with(forms[i], v);
}

VARIANT_CASE(get_status_delivers_once_and_keeps_the_request)
{
    struct buffer buffer = variant_buffer(v, 8);
    MPI_Request request;
    MPI_Status early;
    MPI_Status late;
    start(&buffer, TAG, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Request_get_status(request, &done, &early);
    EXPECT_PATTERN(&buffer, v->seed, v->size);
    buffer_clear(&buffer);
    MPI_Wait(&request, &late);
    EXPECT_BLANK(&buffer);
    if (test_rank == RECEIVER) {
        EXPECT_STATUS(&early, SENDER, TAG, v->size);
        EXPECT_STATUS(&late, SENDER, TAG, v->size);
    }
    buffer_free(&buffer);
}

static void waitany_does_not_wait_for_the_unmatched(void)
{
    struct buffer buffers[2] = {patterned(MEM_DEVICE, LARGE, 1), patterned(MEM_DEVICE, LARGE, 2)};
    if (test_rank == SENDER) {
        MPI_Send(BYTES(buffers[0]), RECEIVER, 1, WORLD);
        MPI_Barrier(WORLD);
        MPI_Send(BYTES(buffers[1]), RECEIVER, 0, WORLD);
    } else {
        MPI_Request requests[2];
        int index = 0;
        for (int i = 0; i < 2; i++)
            start(&buffers[i], i, WORLD, &requests[i]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        EXPECT_EQ(index, 1);
        MPI_Barrier(WORLD);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffers[0], 2, LARGE);
        EXPECT_PATTERN(&buffers[1], 1, LARGE);
    }
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled = 0;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

VARIANT_CASE(cancelled_receive_writes_nothing_and_matches_nothing)
{
    struct buffer buffer = buffer_new(v->receive_kind, v->size);
    MPI_Request request;
    MPI_Irecv(BYTES(buffer), MPI_ANY_SOURCE, TAG, WORLD, &request);
    EXPECT(cancel(&request));
    MPI_Barrier(WORLD);
    transfer(v);
    EXPECT_BLANK(&buffer);
    buffer_free(&buffer);
}

VARIANT_CASE(matched_receive_cannot_be_cancelled)
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    if (test_rank == RECEIVER)
        MPI_Probe(SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    start(&buffer, TAG, WORLD, &request);
    if (test_rank == RECEIVER)
        EXPECT(!cancel(&request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FINISH(&buffer, v);
}

/* Hosts need not cancel a send, and then its Wait needs the receive. Either outcome must be whole.
 */
VARIANT_CASE(cancelled_send_is_withdrawn_or_delivered)
{
    if (test_mpi_is("MPICH 5") && test_shares_node(1 - test_rank)) {
        test_skip("the host MPI can crash when a send through shared memory is cancelled");
        return;
    }
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    start(&buffer, TAG, WORLD, &request);
    int withdrawn = test_rank == SENDER && cancel(&request);
    MPI_Bcast(&withdrawn, 1, MPI_INT, SENDER, WORLD);
    if (test_rank == RECEIVER) {
        if (withdrawn)
            EXPECT(cancel(&request));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffer, v->seed, withdrawn ? 0 : v->size);
    }
    buffer_free(&buffer);
    MPI_Barrier(WORLD);
}

/* Returns whether the cancel worked, and checks that the message is there only if it did not. */
static bool cancel_send_to_self(const struct variant *v)
{
    struct buffer out = patterned(v->send_kind, v->size, v->seed),
                  in = buffer_new(v->receive_kind, v->size);
    MPI_Request request;
    MPI_Status status;
    int found, cancelled;
    MPI_Issend(BYTES(out), 0, TAG, MPI_COMM_SELF, &request);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Iprobe(0, TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    if (found)
        MPI_Recv(BYTES(in), 0, TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_EQ(cancelled, !found);
    EXPECT_PATTERN(&in, v->seed, found ? v->size : 0);
    buffer_free(&out);
    buffer_free(&in);
    return cancelled;
}

VARIANT_CASE(send_is_cancelled_where_the_host_would_cancel_it)
{
    EXPECT_EQ(cancel_send_to_self(v), test_mpi_is("MPICH"));
}

VARIANT_CASE(freed_send_is_delivered)
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    start(&buffer, TAG, WORLD, &request);
    if (test_rank == SENDER)
        MPI_Request_free(&request);
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(request == MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);
    FINISH(&buffer, v);
}

/* The sender's next message is how the receiver knows that the first has been delivered. */
VARIANT_CASE(freed_receive_is_delivered)
{
    struct buffer buffer = variant_buffer(v, 8);
    MPI_Request request;
    start(&buffer, TAG, WORLD, &request);
    if (test_rank == SENDER) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Ssend(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD);
    } else {
        MPI_Request_free(&request);
        MPI_Recv(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    FINISH(&buffer, v);
}

VARIANT_CASE(operation_outlives_its_communicator)
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    start(&buffer, TAG, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FINISH(&buffer, v);
}

/* Hosts give sends that complete at once one shared handle. */
static void many_small_requests_complete_together(void)
{
    enum {
        COUNT = 300,
        PIECE = 640
    };
    int peer = 1 - test_rank;
    struct buffer out = patterned(MEM_DEVICE, COUNT * PIECE, test_rank);
    MPI_Request requests[2 * COUNT];
    MPI_Status statuses[2 * COUNT];
    for (int piece = 8; piece <= PIECE; piece += PIECE - 8) {
        struct buffer in = buffer_new(MEM_DEVICE, out.size);
        for (int i = 0; i < COUNT; i++)
            MPI_Isend(buffer_at(&out, i * piece), piece, MPI_BYTE, peer, TAG, WORLD, &requests[i]);
        for (int i = 0; i < COUNT; i++)
            MPI_Irecv(buffer_at(&in, i * piece), piece, MPI_BYTE, peer, TAG, WORLD,
                      &requests[COUNT + i]);
        MPI_Waitall(2 * COUNT, requests, statuses);
        EXPECT_PATTERN(&in, peer, COUNT * piece);
        buffer_free(&in);
    }
    buffer_free(&out);
}

/* MPI does not promise this, but host MPIs do it and mpi4py's tests expect it. */
static void first_test_reports_small_messages_that_have_arrived(void)
{
    static const struct {
        completion *form;
        int reported;
    } forms[] = {
        {by_test, 1}, {by_testany, 1}, {by_testall, 2}, {by_testsome, 2}, {by_waitsome, 2}};
    struct buffer out = patterned(MEM_HOST, TINY, 1);
    for (int i = 0; i < LENGTH(forms); i++) {
        struct buffer in = buffer_new(MEM_DEVICE, 2 * TINY);
        MPI_Request requests[SLOTS];
        MPI_Status statuses[SLOTS];
        int indices[SLOTS];
        test_context("form %d", i);
        for (int slot = 0; slot < SLOTS; slot++)
            requests[slot] = MPI_REQUEST_NULL;
        MPI_Irecv(in.data, TINY, MPI_BYTE, 0, TAG, MPI_COMM_SELF, &requests[FIRST]);
        MPI_Irecv(buffer_at(&in, TINY), TINY, MPI_BYTE, 0, TAG, MPI_COMM_SELF, &requests[SECOND]);
        MPI_Ssend(BYTES(out), 0, TAG, MPI_COMM_SELF);
        MPI_Ssend(BYTES(out), 0, TAG, MPI_COMM_SELF);
        EXPECT_EQ(forms[i].form(requests, indices, statuses), forms[i].reported);
        MPI_Waitall(SLOTS, requests, statuses);
        EXPECT_BYTES(&in, TINY, out.data, TINY);
        buffer_free(&in);
    }
    buffer_free(&out);
}

TEST_MAIN(TEST_CASE(every_wait_form_delivers), TEST_CASE(every_test_form_delivers),
          TEST_CASE(get_status_delivers_once_and_keeps_the_request),
          TEST_CASE(waitany_does_not_wait_for_the_unmatched),
          TEST_CASE(cancelled_receive_writes_nothing_and_matches_nothing),
          TEST_CASE(matched_receive_cannot_be_cancelled),
          TEST_CASE(cancelled_send_is_withdrawn_or_delivered),
          TEST_CASE(send_is_cancelled_where_the_host_would_cancel_it),
          TEST_CASE(freed_send_is_delivered), TEST_CASE(freed_receive_is_delivered),
          TEST_CASE(operation_outlives_its_communicator),
          TEST_CASE(many_small_requests_complete_together),
          TEST_CASE_BY_NAME(first_test_reports_small_messages_that_have_arrived))
