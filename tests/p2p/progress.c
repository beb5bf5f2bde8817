/* A program that finishes on plain MPI finishes here, wherever a peer happens to be blocked. */
#include "variant.h"

static void barrier(void)
{
    MPI_Barrier(WORLD);
}

static void host_allreduce(void)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT_EQ(sum, 2);
}

static void host_exchange(void)
{
    int token = 0;
    int peer = 1 - test_rank;
    MPI_Sendrecv_replace(&token, 1, MPI_INT, peer, TAG + 1, peer, TAG + 1, WORLD,
                         MPI_STATUS_IGNORE);
}

static void probe(void)
{
    int peer = 1 - test_rank;
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, peer, TAG + 1, WORLD, &request);
    MPI_Probe(peer, TAG + 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, peer, TAG + 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void waited_ibarrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void comm_split(void)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, 0, &comm);
    MPI_Comm_free(&comm);
}

static void window(void)
{
    void *base = NULL;
    MPI_Win win;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* Calls from which neither rank returns until the other has entered. */
static void (*const meetings[])(void) = {barrier,         host_allreduce, host_exchange, probe,
                                         waited_ibarrier, comm_split,     window};

/* The rank named `blocked` only starts its operation before the meeting; the other completes it. */
static void meet_during_transfer(const struct variant *v, int blocked, void (*meet)(void))
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    if (test_rank == SENDER)
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
    else
        MPI_Irecv(BYTES(buffer), SENDER, TAG, WORLD, &request);
    if (test_rank == blocked)
        meet();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&buffer, v->seed, v->size);
    buffer_clear(&buffer);
    if (test_rank != blocked)
        meet();
    buffer_free(&buffer);
}

static void meet_every_way(const struct variant *v, int blocked)
{
    bool is_plain = v->send_kind == MEM_HOST || v->size < SMALL;
    for (int i = 0; i < (is_plain ? 1 : LENGTH(meetings)); i++) {
        test_context("%zu bytes, %s to %s, meeting %d", v->size, mem_kind_name(v->send_kind),
                     mem_kind_name(v->receive_kind), i);
        struct variant fresh = {v->size, v->send_kind, v->receive_kind, v->seed + i};
        meet_during_transfer(&fresh, blocked, meetings[i]);
    }
}

VARIANT_CASE(send_finishes_while_the_receiver_is_blocked)
{
    meet_every_way(v, RECEIVER);
}

VARIANT_CASE(receive_finishes_while_the_sender_is_blocked)
{
    meet_every_way(v, SENDER);
}

static void message_of_many_chunks_finishes_while_either_side_is_blocked(void)
{
    meet_during_transfer(&(struct variant){21 * MIB, MEM_DEVICE, MEM_DEVICE, 1}, SENDER, barrier);
    meet_during_transfer(&(struct variant){21 * MIB, MEM_DEVICE, MEM_HOST, 2}, RECEIVER, barrier);
}

/* One side takes a few steps of the transfer and then blocks, so that it is handed over half done.
 */
static void transfer_interrupted_at_any_point_finishes(void)
{
    for (int round = 0; round < 24; round++) {
        struct variant v = {5 * MIB + 24, round % 3 ? MEM_DEVICE : MEM_POOL,
                            round % 4 < 2 ? MEM_DEVICE : MEM_HOST, round};
        test_context("round %d", round);
        struct buffer buffer = variant_buffer(&v, 0);
        MPI_Request request;
        barrier();
        if (test_rank == SENDER)
            MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        else
            MPI_Irecv(BYTES(buffer), SENDER, TAG, WORLD, &request);
        if (test_rank == round % 2) {
            for (int step = 0, done = 0; step < round && !done; step++) {
                test_sleep(2e-4);
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            }
        } else {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        barrier();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        FINISH(&buffer, &v);
    }
}

VARIANT_CASE(both_ranks_post_then_send)
{
    int peer = 1 - test_rank;
    struct buffer out = patterned(v->send_kind, v->size, v->seed + test_rank);
    struct buffer in = buffer_new(v->receive_kind, v->size);
    MPI_Request request;
    MPI_Irecv(BYTES(in), peer, TAG, WORLD, &request);
    MPI_Send(BYTES(out), peer, TAG, WORLD);
    barrier();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&in, v->seed + peer, v->size);
    buffer_free(&out);
    buffer_free(&in);
}

/* Programs lean on the host MPI to buffer small messages, though MPI does not promise it. */
static void both_ranks_send_a_small_message_first(void)
{
    int peer = 1 - test_rank;
    struct buffer out = patterned(MEM_DEVICE, 200, test_rank);
    struct buffer in = buffer_new(MEM_DEVICE, 200);
    MPI_Send(BYTES(out), peer, TAG, WORLD);
    MPI_Recv(BYTES(in), peer, TAG, WORLD, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&in, peer, 200);
    buffer_free(&out);
    buffer_free(&in);
}

/* Unmatched messages must not use up what a later one needs. */
static void last_of_many_messages_can_be_received_first(void)
{
    enum {
        COUNT = 40
    };
    struct buffer buffers[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        buffers[i] = buffer_new(i % 4 ? MEM_DEVICE : MEM_POOL, i % 2 ? MIB - 8 : LARGE);
        if (test_rank == SENDER) {
            buffer_fill(&buffers[i], i);
            MPI_Isend(BYTES(buffers[i]), RECEIVER, i, WORLD, &requests[i]);
        }
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        if (test_rank == SENDER)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        else
            MPI_Recv(BYTES(buffers[i]), SENDER, i, WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffers[i], i, buffers[i].size);
        buffer_free(&buffers[i]);
    }
}

static void sixteen_concurrent_messages_arrive_round_after_round(void)
{
    enum {
        COUNT = 16
    };
    int peer = 1 - test_rank;
    struct buffer buffers[COUNT];
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    for (int i = 0; i < COUNT; i++)
        buffers[i] = buffer_new(MEM_DEVICE, MIB + i * 65537);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < COUNT; i++) {
            if (test_rank == (round < 2 ? round : (i + round) % 2)) {
                buffer_fill(&buffers[i], round * COUNT + i);
                MPI_Isend(BYTES(buffers[i]), peer, TAG, WORLD, &requests[i]);
            } else {
                MPI_Irecv(BYTES(buffers[i]), peer, TAG, WORLD, &requests[i]);
            }
        }
        MPI_Waitall(COUNT, requests, statuses);
        for (int i = 0; i < COUNT; i++)
            EXPECT_PATTERN(&buffers[i], round * COUNT + i, buffers[i].size);
    }
    for (int i = 0; i < COUNT; i++)
        buffer_free(&buffers[i]);
}

static void posted_receive_is_undisturbed_by_other_messages(void)
{
    static const size_t sizes[] = {10000, 10240, 10241, 12 * KIB, 16 * KIB + 1, MEDIUM, LARGE};
    struct variant last = {MEDIUM, MEM_DEVICE, MEM_DEVICE, 1};
    struct buffer posted = variant_buffer(&last, 0);
    MPI_Request request;
    if (test_rank == RECEIVER)
        MPI_Irecv(BYTES(posted), SENDER, TAG + 1, WORLD, &request);
    each_variant_of(transfer, sizes, LENGTH(sizes));
    if (test_rank == RECEIVER)
        EXPECT_BLANK(&posted);
    barrier();
    if (test_rank == SENDER)
        MPI_Isend(BYTES(posted), RECEIVER, TAG + 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FINISH(&posted, &last);
}

static int transfer_on_delete(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)extra;
    transfer(&(struct variant){LARGE, MEM_DEVICE, MEM_HOST, 1});
    transfer_device(SMALL);
    if (value)
        *(bool *)value = true;
    return MPI_SUCCESS;
}

/* The second attribute's callback runs inside MPI_Finalize. */
static void callbacks_can_communicate(void)
{
    bool called = false;
    int key = 0;
    MPI_Comm comm;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, transfer_on_delete, &key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, &called);
    MPI_Comm_free(&comm);
    EXPECT(called);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* The host MPI's word that the offer has matched is stuck behind the receiver's own sends, and
 * only further calls of the receiver's into the host MPI get it out. */
static void receive_finishes_behind_a_backlog_of_host_sends(void)
{
    enum {
        BACKLOG = 1000
    };
    static char note[3000];
    static MPI_Request requests[BACKLOG];
    static MPI_Status statuses[BACKLOG];
    const struct variant v = {LARGE, MEM_POOL, MEM_DEVICE, 77};
    struct buffer buffer = variant_buffer(&v, 0);
    barrier();
    if (test_rank == SENDER) {
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &requests[0]);
        test_sleep(0.3);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        for (int i = 0; i < BACKLOG; i++)
            MPI_Recv(note, sizeof note, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_STATUS_IGNORE);
    } else {
        for (int i = 0; i < BACKLOG; i++)
            MPI_Isend(note, sizeof note, MPI_BYTE, SENDER, TAG, WORLD, &requests[i]);
        MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(BACKLOG, requests, statuses);
    }
    FINISH(&buffer, &v);
}

/* Host MPIs differ in how large a send may be for this to finish. Under gpumpi it must not come to
 * depend on how many there have been. */
static void both_ranks_send_a_medium_message_first_round_after_round(void)
{
    if (test_skip_if_bare())
        return;
    int peer = 1 - test_rank;
    struct buffer out = buffer_new(MEM_DEVICE, MEDIUM);
    struct buffer in = buffer_new(MEM_DEVICE, MEDIUM);
    for (int round = 0; round < 40; round++) {
        buffer_fill(&out, 2 * round + test_rank);
        MPI_Send(BYTES(out), peer, TAG, WORLD);
        MPI_Recv(BYTES(in), peer, TAG, WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&in, 2 * round + peer, MEDIUM);
    }
    buffer_free(&out);
    buffer_free(&in);
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)extra;
    *(bool *)value = true;
    return MPI_SUCCESS;
}

/* The receiver is late, so sends may complete first. There are enough for the route to change. */
static void completed_send_leaves_nothing_on_its_communicator(void)
{
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
    for (int round = 0; round < 24; round++) {
        static bool deleted;
        MPI_Comm comm;
        test_context("round %d", round);
        deleted = false;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_attr(comm, key, &deleted);
        if (test_rank == RECEIVER)
            test_sleep(0.03);
        transfer_on(comm, &(struct variant){MEDIUM, MEM_DEVICE, MEM_DEVICE, round});
        (round % 2 ? MPI_Comm_disconnect : MPI_Comm_free)(&comm);
        EXPECT(deleted);
    }
    MPI_Comm_free_keyval(&key);
}

/* The receiver had the sender's memory mapped, and can no longer map anything. */
static void receive_after_a_reset_finishes_while_the_sender_is_blocked(void)
{
    const struct variant v = {LARGE, MEM_DEVICE, MEM_DEVICE, 78};
    struct buffer buffer = variant_buffer(&v, 0);
    if (test_rank == SENDER) {
        MPI_Request request;
        for (int i = 0; i < 3; i++)
            MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
        barrier();
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        barrier();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        for (int i = 0; i < 3; i++)
            MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        buffer_free(&buffer);
        if (!test_is_bare())
            CUDA_OK(cudaDeviceReset());
        buffer = buffer_new(MEM_HOST, LARGE);
        barrier();
        test_sleep(0.1);
        MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        barrier();
    }
    FINISH(&buffer, &v);
}

TEST_MAIN(TEST_CASE_BY_NAME(both_ranks_send_a_medium_message_first_round_after_round),
          TEST_CASE_BY_NAME(completed_send_leaves_nothing_on_its_communicator),
          TEST_CASE_BY_NAME(receive_after_a_reset_finishes_while_the_sender_is_blocked),
          TEST_CASE(receive_finishes_behind_a_backlog_of_host_sends),
          TEST_CASE(send_finishes_while_the_receiver_is_blocked),
          TEST_CASE(receive_finishes_while_the_sender_is_blocked),
          TEST_CASE(message_of_many_chunks_finishes_while_either_side_is_blocked),
          TEST_CASE(transfer_interrupted_at_any_point_finishes),
          TEST_CASE(both_ranks_post_then_send), TEST_CASE(both_ranks_send_a_small_message_first),
          TEST_CASE(last_of_many_messages_can_be_received_first),
          TEST_CASE(sixteen_concurrent_messages_arrive_round_after_round),
          TEST_CASE(posted_receive_is_undisturbed_by_other_messages),
          TEST_CASE(callbacks_can_communicate))
