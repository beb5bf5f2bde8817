/* Messages among four ranks, on any split into nodes. */
#include "variant.h"

#define RANKS 4

/* Recursive doubling, in which the order of Isend and Irecv depends on the rank. */
static float sum_by_messages(MPI_Comm comm, float value)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    struct buffer out = buffer_new(MEM_DEVICE, sizeof value);
    struct buffer in = buffer_new(MEM_DEVICE, sizeof value);
    for (int distance = 1; distance < RANKS; distance *= 2) {
        int peer = rank ^ distance;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        buffer_write(&out, 0, &value, sizeof value);
        if (rank < peer)
            MPI_Isend(out.data, 1, MPI_FLOAT, peer, TAG, comm, &requests[0]);
        MPI_Irecv(in.data, 1, MPI_FLOAT, peer, TAG, comm, &requests[1]);
        if (rank > peer)
            MPI_Isend(out.data, 1, MPI_FLOAT, peer, TAG, comm, &requests[0]);
        MPI_Waitall(2, requests, statuses);
        float other = 0;
        buffer_read(&in, 0, &other, sizeof other);
        value += other;
    }
    buffer_free(&out);
    buffer_free(&in);
    return value;
}

static void allreduce_by_hand_finishes_in_every_rank_order(void)
{
    /* Each two bits of `order` are one rank's new number. */
    for (int order = 0; order < 256; order++) {
        int used = 0;
        for (int rank = 0; rank < RANKS; rank++)
            used |= 1 << (order >> 2 * rank & 3);
        if (used != 15)
            continue;
        MPI_Comm comm;
        MPI_Comm_split(WORLD, 0, order >> 2 * test_rank & 3, &comm);
        EXPECT(sum_by_messages(comm, (float)(order + (1 << test_rank))) == (float)(4 * order + 15));
        MPI_Comm_free(&comm);
    }
}

VARIANT_CASE(every_rank_exchanges_with_every_other)
{
    struct buffer out = patterned(test_rank ? v->send_kind : MEM_DEVICE, v->size, test_rank);
    struct buffer in[RANKS];
    MPI_Request requests[2 * RANKS];
    MPI_Status statuses[2 * RANKS];
    for (int peer = 0; peer < RANKS; peer++) {
        in[peer] = buffer_new(v->receive_kind, v->size);
        MPI_Isend(BYTES(out), peer, TAG, WORLD, &requests[peer]);
        MPI_Irecv(BYTES(in[peer]), peer, TAG, WORLD, &requests[RANKS + peer]);
    }
    MPI_Waitall(2 * RANKS, requests, statuses);
    for (int peer = 0; peer < RANKS; peer++) {
        EXPECT_PATTERN(&in[peer], peer, v->size);
        buffer_free(&in[peer]);
    }
    buffer_free(&out);
}

static void any_source_keeps_each_senders_order(void)
{
    static const size_t sizes[] = {LARGE, TINY, SMALL, MEDIUM, OFFER_SIZED};
    int next[RANKS] = {0};
    for (int i = 0; test_rank != 0 && i < LENGTH(sizes); i++) {
        struct buffer out = patterned(MEM_DEVICE, sizes[i], 10 * test_rank + i);
        MPI_Send(BYTES(out), 0, i, WORLD);
        buffer_free(&out);
    }
    for (int i = 0; test_rank == 0 && i < (RANKS - 1) * LENGTH(sizes); i++) {
        struct buffer in = buffer_new(i % 3 ? MEM_DEVICE : MEM_HOST, LARGE);
        MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE};
        if (i % 2)
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        MPI_Recv(BYTES(in), status.MPI_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int index = next[status.MPI_SOURCE]++;
        EXPECT_STATUS(&status, status.MPI_SOURCE, index, sizes[index]);
        EXPECT_PATTERN(&in, 10 * status.MPI_SOURCE + index, sizes[index]);
        buffer_free(&in);
    }
}

/* Ranks 0 and 2 wait for a third party, which waits in turn for rank 0's message to arrive. */
VARIANT_CASE(sender_blocked_on_a_third_rank_still_delivers)
{
    if (test_rank == 3)
        return;
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    if (test_rank == SENDER) {
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        MPI_Ssend(NULL, 0, MPI_BYTE, 2, TAG, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (test_rank == RECEIVER) {
        MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 2, TAG, WORLD);
        EXPECT_PATTERN(&buffer, v->seed, v->size);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(allreduce_by_hand_finishes_in_every_rank_order),
          TEST_CASE(every_rank_exchanges_with_every_other),
          TEST_CASE(any_source_keeps_each_senders_order),
          TEST_CASE(sender_blocked_on_a_third_rank_still_delivers))
