/* Single messages: sizes, send modes, Sendrecv, and special peers and communicators. */
#include <stdlib.h>
#include <string.h>

#include "variant.h"

static void every_size_around_each_threshold_arrives(void)
{
    static const size_t thresholds[] = {1, 352, 512, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 2 * MIB};
    for (int i = 0; i < LENGTH(thresholds); i++) {
        size_t sizes[] = {thresholds[i] - 1, thresholds[i], thresholds[i] + 1};
        each_variant_of(transfer, sizes, LENGTH(sizes));
    }
    each_variant_of(transfer, (size_t[]){9 * MIB + 7}, 1);
}

static void every_memory_kind_sends_and_receives(void)
{
    static const size_t sizes[] = {TINY, SMALL, LARGE};
    for (enum mem_kind kind = MEM_PINNED; kind < MEM_KINDS; kind++) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            test_context("%zu bytes of %s memory", sizes[i], mem_kind_name(kind));
            transfer(&(struct variant){sizes[i], kind, MEM_DEVICE, 10 * kind + 1});
            transfer(&(struct variant){sizes[i], MEM_DEVICE, kind, 10 * kind + 2});
            transfer(&(struct variant){sizes[i], kind, kind, 10 * kind + 3});
        }
    }
}

VARIANT_CASE(short_message_leaves_the_tail_alone)
{
    static const size_t spares[] = {1, 2 * MIB};
    for (int i = 0; i < LENGTH(spares); i++) {
        struct buffer buffer = variant_buffer(v, spares[i]);
        MPI_Status status;
        if (test_rank == SENDER) {
            MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
        } else {
            MPI_Recv(BYTES(buffer), MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            EXPECT_STATUS(&status, SENDER, TAG, v->size);
        }
        FINISH(&buffer, v);
    }
}

VARIANT_CASE(odd_addresses_inside_an_allocation_work)
{
    size_t length = v->size - 7;
    struct buffer buffer = variant_buffer(v, 0);
    if (test_rank == SENDER) {
        MPI_Send(buffer_at(&buffer, 5), (int)length, MPI_BYTE, RECEIVER, TAG, WORLD);
    } else {
        MPI_Recv(buffer_at(&buffer, 3), (int)length, MPI_BYTE, SENDER, TAG, WORLD,
                 MPI_STATUS_IGNORE);
        char *expected = test_alloc(v->size);
        memset(expected, BUFFER_BLANK, v->size);
        pattern_write(expected + 3, v->seed, 5, length);
        EXPECT_CONTENTS(&buffer, expected);
        free(expected);
    }
    buffer_free(&buffer);
}

/* The receive is posted before the barrier, as ready mode requires. The sender scribbles over its
 * buffer as soon as the send is complete, which must not reach the receiver. */
VARIANT_CASE(every_send_mode_delivers)
{
    static __typeof__(&MPI_Send) const sends[] = {MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend};
    static __typeof__(&MPI_Isend) const isends[] = {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend};
    int attached_size = 2 * ((int)v->size + MPI_BSEND_OVERHEAD);
    void *attached = test_alloc(attached_size);
    MPI_Buffer_attach(attached, attached_size);
    struct buffer buffer = variant_buffer(v, 0);
    for (int mode = 0; mode < 2 * LENGTH(sends); mode++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        if (test_rank == SENDER) {
            buffer_fill(&buffer, v->seed + mode);
            MPI_Barrier(WORLD);
            if (mode % 2)
                isends[mode / 2](BYTES(buffer), RECEIVER, mode, WORLD, &request);
            else
                sends[mode / 2](BYTES(buffer), RECEIVER, mode, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            buffer_clear(&buffer);
        } else {
            MPI_Irecv(BYTES(buffer), SENDER, mode, WORLD, &request);
            MPI_Barrier(WORLD);
            MPI_Wait(&request, &status);
            EXPECT_PATTERN(&buffer, v->seed + mode, v->size);
            EXPECT_STATUS(&status, SENDER, mode, v->size);
        }
        EXPECT(request == MPI_REQUEST_NULL);
    }
    buffer_free(&buffer);
    MPI_Buffer_detach(&attached, &attached_size);
    free(attached);
}

static enum mem_kind own_kind(const struct variant *v)
{
    return test_rank == SENDER ? v->send_kind : v->receive_kind;
}

VARIANT_CASE(sendrecv_exchanges)
{
    int peer = 1 - test_rank;
    struct buffer out = patterned(v->send_kind, v->size, v->seed + test_rank);
    struct buffer in = buffer_new(v->receive_kind, v->size + 16);
    MPI_Status status;
    MPI_Sendrecv(BYTES(out), peer, test_rank, BYTES(in), peer, MPI_ANY_TAG, WORLD, &status);
    EXPECT_PATTERN(&in, v->seed + peer, v->size);
    EXPECT_STATUS(&status, peer, peer, v->size);
    buffer_free(&out);
    buffer_free(&in);
}

VARIANT_CASE(sendrecv_replace_exchanges)
{
    int peer = 1 - test_rank;
    struct buffer buffer = patterned(own_kind(v), v->size, v->seed + test_rank);
    MPI_Status status;
    MPI_Sendrecv_replace(BYTES(buffer), peer, TAG, peer, TAG, WORLD, &status);
    EXPECT_PATTERN(&buffer, v->seed + peer, v->size);
    EXPECT_STATUS(&status, peer, TAG, v->size);
    buffer_free(&buffer);
}

VARIANT_CASE(message_to_self_arrives)
{
    struct buffer out = patterned(v->send_kind, v->size, v->seed);
    for (int way = 0; way < 3; way++) {
        struct buffer in = buffer_new(v->receive_kind, v->size);
        MPI_Request request = MPI_REQUEST_NULL;
        if (way == 0) {
            MPI_Irecv(BYTES(in), test_rank, TAG, WORLD, &request);
            MPI_Send(BYTES(out), test_rank, TAG, WORLD);
        } else if (way == 1) {
            MPI_Isend(BYTES(out), test_rank, TAG, WORLD, &request);
            MPI_Recv(BYTES(in), test_rank, TAG, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Sendrecv(BYTES(out), 0, TAG, BYTES(in), 0, TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        FINISH(&in, v);
    }
    buffer_free(&out);
}

/* Hosts give all of these requests one and the same handle. */
VARIANT_CASE(proc_null_touches_nothing)
{
    struct buffer out = patterned(v->send_kind, v->size, v->seed);
    struct buffer in = buffer_new(v->receive_kind, v->size);
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Send(BYTES(out), MPI_PROC_NULL, TAG, WORLD);
    MPI_Recv(BYTES(in), MPI_PROC_NULL, TAG, WORLD, &statuses[0]);
    EXPECT_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Sendrecv_replace(BYTES(out), MPI_PROC_NULL, TAG, MPI_PROC_NULL, TAG, WORLD, &statuses[0]);
    EXPECT_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    for (int i = 0; i < 2; i++) {
        MPI_Isend(BYTES(out), MPI_PROC_NULL, TAG, WORLD, &requests[i]);
        MPI_Irecv(BYTES(in), MPI_PROC_NULL, TAG, WORLD, &requests[2 + i]);
    }
    MPI_Waitall(4, requests, statuses);
    EXPECT_BLANK(&in);

    /* A shift along a line: each rank has one real neighbour. */
    MPI_Sendrecv(BYTES(out), test_rank == SENDER ? RECEIVER : MPI_PROC_NULL, TAG, BYTES(in),
                 test_rank == SENDER ? MPI_PROC_NULL : SENDER, TAG, WORLD, &statuses[0]);
    if (test_rank == SENDER)
        EXPECT_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    EXPECT_PATTERN(&in, v->seed, test_rank == SENDER ? 0 : v->size);
    FINISH(&out, v);
    buffer_free(&in);
}

static void empty_message_needs_no_buffer(void)
{
    int peer = 1 - test_rank;
    struct buffer buffer = buffer_new(MEM_DEVICE, LARGE);
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, TAG, BYTES(buffer), peer, TAG, WORLD, &status);
    EXPECT_STATUS(&status, peer, TAG, 0);
    MPI_Sendrecv(buffer.data, 0, MPI_INT, peer, TAG, NULL, 0, MPI_INT, peer, TAG, WORLD, &status);
    EXPECT_STATUS(&status, peer, TAG, 0);
    EXPECT_BLANK(&buffer);
    buffer_free(&buffer);
}

VARIANT_CASE(ranks_are_those_of_the_communicator)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -test_rank, &reversed);
    transfer_on(reversed, v);
    MPI_Comm_free(&reversed);
}

VARIANT_CASE(intercommunicator_carries_messages)
{
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - test_rank, TAG, &inter);
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Status status;
    if (test_rank == SENDER) {
        MPI_Send(BYTES(buffer), 0, TAG, inter);
    } else {
        MPI_Recv(BYTES(buffer), MPI_ANY_SOURCE, TAG, inter, &status);
        EXPECT_STATUS(&status, 0, TAG, v->size);
    }
    FINISH(&buffer, v);
    MPI_Comm_free(&inter);
}

#if MPI_VERSION >= 4
VARIANT_CASE(isendrecv_exchanges)
{
    int peer = 1 - test_rank;
    struct buffer out = patterned(own_kind(v), v->size, v->seed + test_rank);
    struct buffer in = buffer_new(v->receive_kind, v->size + 16);
    MPI_Request request;
    MPI_Isendrecv(BYTES(out), peer, TAG, BYTES(in), peer, TAG, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&in, v->seed + peer, v->size);
    MPI_Isendrecv_replace(BYTES(out), peer, TAG, peer, TAG, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&out, v->seed + peer, v->size);
    buffer_free(&out);
    buffer_free(&in);
}

VARIANT_CASE(large_count_forms_deliver)
{
    struct buffer buffer = variant_buffer(v, 8);
    MPI_Count count = (MPI_Count)buffer.size;
    MPI_Request request;
    MPI_Status status;
    if (test_rank == SENDER) {
        MPI_Send_c(buffer.data, count, MPI_BYTE, RECEIVER, 1, WORLD);
        MPI_Isend_c(buffer.data, count, MPI_BYTE, RECEIVER, 2, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv_c(buffer.data, count, MPI_BYTE, SENDER, 1, WORLD, &request);
        MPI_Wait(&request, &status);
        EXPECT_STATUS(&status, SENDER, 1, v->size);
        EXPECT_PATTERN(&buffer, v->seed, v->size);
        buffer_clear(&buffer);
        MPI_Recv_c(buffer.data, count, MPI_BYTE, SENDER, 2, WORLD, &status);
        EXPECT_STATUS(&status, SENDER, 2, v->size);
    }
    FINISH(&buffer, v);
}
#define MPI_4_CASES TEST_CASE(isendrecv_exchanges), TEST_CASE(large_count_forms_deliver)
#else
#define MPI_4_CASES
#endif

TEST_MAIN(TEST_CASE(every_size_around_each_threshold_arrives),
          TEST_CASE(every_memory_kind_sends_and_receives),
          TEST_CASE(short_message_leaves_the_tail_alone),
          TEST_CASE(odd_addresses_inside_an_allocation_work), TEST_CASE(every_send_mode_delivers),
          TEST_CASE(sendrecv_exchanges), TEST_CASE(sendrecv_replace_exchanges),
          TEST_CASE(message_to_self_arrives), TEST_CASE(proc_null_touches_nothing),
          TEST_CASE(empty_message_needs_no_buffer), TEST_CASE(ranks_are_those_of_the_communicator),
          TEST_CASE(intercommunicator_carries_messages), MPI_4_CASES)
