/* Which receive gets which message: order, wildcards, probes and synchronous mode. */
#include "variant.h"

/* A burst is sent all at once; message i has tag i and seed i. */
static const struct {
    size_t size;
    enum mem_kind kind;
} burst[] = {{LARGE, MEM_DEVICE},       {TINY, MEM_HOST},     {OFFER_SIZED, MEM_HOST},
             {SMALL, MEM_DEVICE},       {MEDIUM, MEM_HOST},   {LARGE + 8, MEM_DEVICE},
             {OFFER_SIZED, MEM_DEVICE}, {MEDIUM, MEM_DEVICE}, {0, MEM_DEVICE},
             {TINY, MEM_DEVICE}};
#define BURST LENGTH(burst)
#define ROOM (LARGE + 64)

static void send_burst(void)
{
    struct buffer buffers[BURST];
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    for (int i = 0; i < BURST; i++)
        buffers[i] = patterned(burst[i].kind, burst[i].size, i);
    for (int i = 0; i < BURST; i++)
        MPI_Isend(BYTES(buffers[i]), RECEIVER, i, WORLD, &requests[i]);
    MPI_Waitall(BURST, requests, statuses);
    for (int i = 0; i < BURST; i++)
        buffer_free(&buffers[i]);
}

/* Runs the receiver's side against a burst, with host and with device buffers. */
static void against_burst(void (*receive)(enum mem_kind kind))
{
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        test_context("into %s memory", mem_kind_name(kind));
        if (test_rank == SENDER)
            send_burst();
        else
            receive(kind);
        MPI_Barrier(WORLD);
    }
}

#define BURST_CASE(name)                                                                           \
    static void name##_receiver(enum mem_kind kind);                                               \
    static void name(void)                                                                         \
    {                                                                                              \
        against_burst(name##_receiver);                                                            \
    }                                                                                              \
    static void name##_receiver(enum mem_kind kind)

#define EXPECT_ENVELOPE(status, i) EXPECT_STATUS(status, SENDER, i, burst[i].size)

static void expect_message(struct buffer *buffer, const MPI_Status *status, int i)
{
    EXPECT_PATTERN(buffer, i, burst[i].size);
    EXPECT_ENVELOPE(status, i);
    buffer_free(buffer);
}

static void receive_expecting(enum mem_kind kind, int source, int tag, int i)
{
    struct buffer buffer = buffer_new(kind, ROOM);
    MPI_Status status;
    MPI_Recv(BYTES(buffer), source, tag, WORLD, &status);
    expect_message(&buffer, &status, i);
}

BURST_CASE(wildcards_receive_in_the_order_sent)
{
    for (int i = 0; i < BURST; i++)
        receive_expecting(kind, i % 2 ? SENDER : MPI_ANY_SOURCE, MPI_ANY_TAG, i);
}

BURST_CASE(tags_select_out_of_order)
{
    for (int i = BURST - 1; i >= 0; i--)
        receive_expecting(kind, SENDER, i, i);
}

BURST_CASE(receives_match_in_the_order_posted)
{
    struct buffer buffers[BURST];
    MPI_Request requests[BURST];
    for (int i = 0; i < BURST; i++) {
        buffers[i] = buffer_new(i % 3 ? kind : MEM_DEVICE, ROOM);
        MPI_Irecv(BYTES(buffers[i]), MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    }
    for (int i = BURST - 1; i >= 0; i--) {
        MPI_Status status;
        MPI_Wait(&requests[i], &status);
        expect_message(&buffers[i], &status, i);
    }
}

BURST_CASE(probe_reports_the_true_size)
{
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        EXPECT_ENVELOPE(&status, i);
        for (int found = 0; !found;)
            MPI_Iprobe(SENDER, i, WORLD, &found, &status);
        EXPECT_ENVELOPE(&status, i);
        struct buffer buffer = buffer_new(kind, burst[i].size);
        MPI_Recv(BYTES(buffer), SENDER, i, WORLD, &status);
        expect_message(&buffer, &status, i);
    }
    int found = 1;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

BURST_CASE(probing_late_messages_keeps_the_order)
{
    for (int i = BURST - 1; i >= 0; i -= 2) {
        MPI_Status status;
        MPI_Probe(SENDER, i, WORLD, &status);
        EXPECT_ENVELOPE(&status, i);
    }
    for (int i = 0; i < BURST; i++)
        receive_expecting(kind, MPI_ANY_SOURCE, MPI_ANY_TAG, i);
}

BURST_CASE(every_kind_of_receive_finds_probed_messages)
{
    MPI_Probe(SENDER, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Probe(SENDER, 6, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < BURST; i++) {
        struct buffer buffer = buffer_new(kind, ROOM);
        MPI_Request request;
        MPI_Status status;
        if (i % 3 == 0) {
            MPI_Recv_init(BYTES(buffer), SENDER, MPI_ANY_TAG, WORLD, &request);
            MPI_Start(&request);
            MPI_Wait(&request, &status);
            MPI_Request_free(&request);
        } else if (i % 3 == 1) {
            MPI_Irecv(BYTES(buffer), MPI_ANY_SOURCE, i, WORLD, &request);
            MPI_Wait(&request, &status);
        } else {
            MPI_Sendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, BYTES(buffer), SENDER, MPI_ANY_TAG,
                         WORLD, &status);
        }
        expect_message(&buffer, &status, i);
    }
}

BURST_CASE(matched_probes_are_received_in_any_order)
{
    MPI_Message messages[BURST];
    MPI_Status status;
    MPI_Probe(SENDER, 5, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < BURST; i++) {
        if (i % 2)
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &messages[i], &status);
        for (int found = i % 2; !found;)
            MPI_Improbe(SENDER, MPI_ANY_TAG, WORLD, &found, &messages[i], &status);
        EXPECT_ENVELOPE(&status, i);
    }
    for (int i = BURST - 1; i >= 0; i--) {
        struct buffer buffer = buffer_new(kind, burst[i].size + i);
        MPI_Request request;
        if ((i + kind) % 2) {
            MPI_Mrecv(BYTES(buffer), &messages[i], &status);
        } else {
            MPI_Imrecv(BYTES(buffer), &messages[i], &request);
            MPI_Wait(&request, &status);
        }
        EXPECT(messages[i] == MPI_MESSAGE_NULL);
        expect_message(&buffer, &status, i);
    }
}

BURST_CASE(matched_probe_takes_only_its_message)
{
    struct buffer buffer = buffer_new(kind, ROOM);
    MPI_Message message;
    MPI_Status status;
    MPI_Mprobe(SENDER, 5, WORLD, &message, MPI_STATUS_IGNORE);
    for (int i = 0; i < BURST; i++)
        if (i != 5)
            receive_expecting(kind, SENDER, MPI_ANY_TAG, i);
    MPI_Mrecv(BYTES(buffer), &message, &status);
    expect_message(&buffer, &status, 5);
}

static void matched_probe_of_proc_null_receives_nothing(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    MPI_Message message;
    MPI_Status status;
    MPI_Mprobe(MPI_PROC_NULL, TAG, WORLD, &message, &status);
    EXPECT(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(BYTES(buffer), &message, &status);
    EXPECT_STATUS(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    EXPECT_BLANK(&buffer);
    buffer_free(&buffer);
}

VARIANT_CASE(probed_message_stays_on_its_communicator)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == SENDER)
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, other, &request);
    else
        MPI_Probe(SENDER, TAG, other, MPI_STATUS_IGNORE);
    transfer(&(struct variant){v->size, v->send_kind, v->receive_kind, v->seed + 1});
    if (test_rank == RECEIVER)
        MPI_Recv(BYTES(buffer), SENDER, TAG, other, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FINISH(&buffer, v);
    MPI_Comm_free(&other);
}

/* Neither probing the message nor probing a later one starts its receive. */
VARIANT_CASE(synchronous_send_waits_for_the_receive)
{
    struct buffer buffer = variant_buffer(v, 0);
    struct buffer later = patterned(MEM_DEVICE, LARGE, 1);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (test_rank == SENDER) {
        MPI_Issend(BYTES(buffer), RECEIVER, 1, WORLD, &requests[0]);
        MPI_Isend(BYTES(later), RECEIVER, 2, WORLD, &requests[1]);
        MPI_Recv(NULL, 0, MPI_BYTE, RECEIVER, 3, WORLD, MPI_STATUS_IGNORE);
        int done = 0;
        for (int i = 0; i < 50 && !done; i++)
            MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        EXPECT(!done);
        MPI_Send(NULL, 0, MPI_BYTE, RECEIVER, 4, WORLD);
    } else {
        MPI_Probe(SENDER, 2, WORLD, MPI_STATUS_IGNORE);
        /* The exception in docs/guarantees.md: what may be an offer is received by its probe. */
        if (v->size != OFFER_SIZED || test_shares_node(SENDER))
            MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, SENDER, 3, NULL, 0, MPI_BYTE, SENDER, 4, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Irecv(BYTES(buffer), SENDER, 1, WORLD, &requests[0]);
        MPI_Irecv(BYTES(later), SENDER, 2, WORLD, &requests[1]);
    }
    MPI_Waitall(2, requests, statuses);
    FINISH(&buffer, v);
    buffer_free(&later);
}

/* If the first receive left an offer in its buffer, sending that buffer on would replay it. */
static void received_bytes_are_never_taken_for_an_offer(void)
{
    struct buffer buffer = buffer_new(test_rank == SENDER ? MEM_DEVICE : MEM_HOST, SMALL);
    MPI_Status status;
    if (test_rank == SENDER) {
        buffer_fill(&buffer, 1);
        MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
        buffer_clear(&buffer);
        MPI_Recv(BYTES(buffer), RECEIVER, TAG, WORLD, &status);
        EXPECT_STATUS(&status, RECEIVER, TAG, OFFER_SIZED);
        EXPECT_PATTERN(&buffer, 1, OFFER_SIZED);
    } else {
        MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, &status);
        MPI_Send(buffer.data, OFFER_SIZED, MPI_BYTE, SENDER, TAG, WORLD);
    }
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(wildcards_receive_in_the_order_sent), TEST_CASE(tags_select_out_of_order),
          TEST_CASE(receives_match_in_the_order_posted), TEST_CASE(probe_reports_the_true_size),
          TEST_CASE(probing_late_messages_keeps_the_order),
          TEST_CASE(every_kind_of_receive_finds_probed_messages),
          TEST_CASE(matched_probes_are_received_in_any_order),
          TEST_CASE(matched_probe_takes_only_its_message),
          TEST_CASE(matched_probe_of_proc_null_receives_nothing),
          TEST_CASE(probed_message_stays_on_its_communicator),
          TEST_CASE(synchronous_send_waits_for_the_receive),
          TEST_CASE(received_bytes_are_never_taken_for_an_offer))
