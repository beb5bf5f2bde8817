/* What the settings do, as gpumpi's counters show it. Each run names the cases that it expects. */
#include <stdio.h>

#include "variant.h"

#define BIG (8 * MIB)

static unsigned long long job_counter(const char *name)
{
    unsigned long long value = test_counter(name);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    return value;
}

/* A receiver that is slow to be scheduled makes the sender spill, so a few tries are allowed. */
static void expect_route(const char *route)
{
    if (test_skip_if_bare())
        return;
    char counter[32];
    snprintf(counter, sizeof counter, "bytes.%s", route);
    for (int attempt = 0; attempt < 20 && job_counter(counter) < BIG; attempt++)
        transfer_device(BIG);
    EXPECT(job_counter(counter) >= BIG);
    if (route[0] != 'i')
        EXPECT_EQ(job_counter("bytes.ipc"), 0);
}

static void goes_by_ipc(void)
{
    expect_route("ipc");
}

static void goes_by_relay(void)
{
    expect_route("relay");
}

static void goes_by_ring(void)
{
    expect_route("ring");
}

static void goes_by_messages(void)
{
    expect_route("messages");
}

static void goes_whole(void)
{
    expect_route("whole");
}

/* For a driver whose every copy takes far longer than the ring should. */
static void slow_device_copies_are_tried_and_given_up(void)
{
    enum {
        MESSAGES = 120
    };
    struct variant v = {MEDIUM, MEM_DEVICE, MEM_DEVICE, 3};
    struct buffer buffer = variant_buffer(&v, 0);
    for (int i = 0; i < MESSAGES; i++) {
        if (test_rank == SENDER)
            MPI_Ssend(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD);
        else
            MPI_Recv(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        if (test_rank == SENDER)
            MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
        else
            MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    FINISH(&buffer, &v);
    if (test_skip_if_bare())
        return;
    /* A try whose receiver is slow to be scheduled ends in a spill. */
    EXPECT(test_counter("bytes.ipc") + test_counter("bytes.messages") > 0);
    EXPECT(test_counter("bytes.ring") > MESSAGES / 2 * MEDIUM);
}

static void expect_pinned_within(size_t limit)
{
    if (test_skip_if_bare())
        return;
    each_variant(transfer);
    transfer_device(24 * MIB);
    EXPECT(test_counter("peak.pinned") <= limit);
}

static void pins_at_most_8_mib(void)
{
    expect_pinned_within(8 * MIB);
}

static void pins_nothing_and_says_so(void)
{
    expect_pinned_within(0);
    if (!test_is_bare())
        EXPECT(job_counter("fallbacks.pinned_limit") > 0);
}

static void steady_traffic_holds_no_more_memory(void)
{
    static const char *const gauges[] = {"peak.pinned", "peak.device", "peak.mapped"};
    static const size_t sizes[] = {TINY, SMALL, MEDIUM, LARGE};
    if (test_skip_if_bare())
        return;
    int peer = 1 - test_rank;
    struct buffer out = patterned(MEM_DEVICE, LARGE, 1);
    struct buffer in = buffer_new(MEM_DEVICE, LARGE);
    unsigned long long warm[LENGTH(gauges)];
    for (int round = 0; round < 60; round++) {
        for (int i = 0; i < LENGTH(sizes); i++)
            MPI_Sendrecv(out.data, (int)sizes[i], MPI_BYTE, peer, TAG, BYTES(in), peer, TAG, WORLD,
                         MPI_STATUS_IGNORE);
        for (int i = 0; round == 19 && i < LENGTH(gauges); i++)
            warm[i] = test_counter(gauges[i]);
    }
    /* The rounds after the twentieth move 60 MiB; timing alone may ask for a few more chunks. */
    for (int i = 0; i < LENGTH(gauges); i++)
        EXPECT(test_counter(gauges[i]) <= warm[i] + 8 * MIB);
    EXPECT_PATTERN(&in, 1, LARGE);
    buffer_free(&out);
    buffer_free(&in);
}

static void waiting_receives_leave_pinned_memory_to_others(void)
{
    enum {
        RECEIVES = 1000,
        BYTES_EACH = 64 << 10
    };
    if (test_skip_if_bare())
        return;
    static MPI_Request requests[RECEIVES];
    static MPI_Status statuses[RECEIVES];
    struct buffer buffer = buffer_new(MEM_DEVICE, (size_t)RECEIVES * BYTES_EACH);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Irecv(buffer_at(&buffer, (size_t)i * BYTES_EACH), BYTES_EACH, MPI_BYTE, 1 - test_rank,
                  TAG, WORLD, &requests[i]);
    EXPECT(test_counter("peak.pinned") <= 20 * MIB);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(RECEIVES, requests, statuses);
    buffer_free(&buffer);
}

static void ten_thousand_unmatched_sends_keep_their_route(void)
{
    enum {
        SENDS = 10000,
        BYTES_EACH = 1000
    };
    static MPI_Request requests[SENDS];
    static MPI_Status statuses[SENDS];
    const struct variant v = {(size_t)SENDS * BYTES_EACH, MEM_DEVICE, MEM_DEVICE, 4};
    struct buffer buffer = variant_buffer(&v, 0);
    for (int i = 0; test_rank == SENDER && i < SENDS; i++)
        MPI_Isend(buffer_at(&buffer, (size_t)i * BYTES_EACH), BYTES_EACH, MPI_BYTE, RECEIVER, TAG,
                  WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; test_rank == RECEIVER && i < SENDS; i++)
        MPI_Irecv(buffer_at(&buffer, (size_t)i * BYTES_EACH), BYTES_EACH, MPI_BYTE, SENDER, TAG,
                  WORLD, &requests[i]);
    MPI_Waitall(SENDS, requests, statuses);
    FINISH(&buffer, &v);
    if (!test_is_bare())
        EXPECT_EQ(test_counter("bytes.ring"), v.size);
}

static void host_messages_cost_no_memory(void)
{
    static const size_t sizes[] = {TINY, OFFER_SIZED, LARGE};
    for (int i = 0; i < LENGTH(sizes); i++)
        transfer(&(struct variant){sizes[i], MEM_HOST, MEM_HOST, i});
    if (!test_skip_if_bare())
        EXPECT_EQ(test_counter("peak.pinned") + test_counter("peak.device"), 0);
}

/* For a rank 1 that runs without gpumpi. */
static void plain_peer_understands_device_messages(void)
{
    static const size_t sizes[] = {TINY, OFFER_SIZED, SMALL, LARGE};
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -test_rank, &reversed);
    for (int i = 0; i < LENGTH(sizes); i++) {
        transfer(&(struct variant){sizes[i], MEM_DEVICE, MEM_HOST, i});
        transfer_on(reversed, &(struct variant){sizes[i], MEM_HOST, MEM_DEVICE, 10 + i});
    }
    MPI_Comm_free(&reversed);
}

static void message_above_4_gib_arrives(void)
{
    size_t size = 4096 * MIB + 24;
    struct variant v = {size, MEM_DEVICE, MEM_DEVICE, 1};
    struct buffer buffer = variant_buffer(&v, 8);
    if (test_rank == SENDER) {
        MPI_Send(buffer.data, (int)(size / 8), MPI_DOUBLE, RECEIVER, TAG, WORLD);
    } else {
        MPI_Status status;
        MPI_Probe(SENDER, TAG, WORLD, &status);
        EXPECT_STATUS(&status, SENDER, TAG, size);
        MPI_Recv(buffer.data, (int)(size / 8 + 1), MPI_DOUBLE, SENDER, TAG, WORLD, &status);
        EXPECT_STATUS(&status, SENDER, TAG, size);
        EXPECT_PATTERN(&buffer, v.seed, size);
    }
    MPI_Barrier(WORLD);
    buffer_free(&buffer);
    if (!test_is_bare())
        EXPECT(test_counter("peak.pinned") <= 256 * MIB);
}

TEST_MAIN(TEST_CASE(host_messages_cost_no_memory), TEST_CASE_BY_NAME(goes_by_ipc),
          TEST_CASE_BY_NAME(slow_device_copies_are_tried_and_given_up),
          TEST_CASE_BY_NAME(waiting_receives_leave_pinned_memory_to_others),
          TEST_CASE_BY_NAME(ten_thousand_unmatched_sends_keep_their_route),
          TEST_CASE_BY_NAME(goes_by_relay), TEST_CASE_BY_NAME(goes_by_ring),
          TEST_CASE_BY_NAME(goes_by_messages), TEST_CASE_BY_NAME(goes_whole),
          TEST_CASE_BY_NAME(pins_at_most_8_mib), TEST_CASE_BY_NAME(pins_nothing_and_says_so),
          TEST_CASE_BY_NAME(steady_traffic_holds_no_more_memory),
          TEST_CASE_BY_NAME(plain_peer_understands_device_messages),
          TEST_CASE_BY_NAME(message_above_4_gib_arrives))
