/* What the settings do, as gpumpi's counters show it. Each run names the cases that it expects. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "variant.h"

#define BIG (8 * MIB)

static unsigned long long job_counter(const char *name)
{
    unsigned long long value = test_counter(name);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    return value;
}

static unsigned long long bytes_by(const char *route)
{
    char counter[32];
    snprintf(counter, sizeof counter, "bytes.%s", route);
    return test_counter(counter);
}

typedef int send_call(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

struct message_form {
    send_call *send;
    MPI_Datatype type;
    enum mem_kind send_kind, receive_kind;
};

/* The sender waits only once the receiver has the message, so that it never spills, however late
 * the receiver is scheduled. An allocation is mapped from its third use. */
static void expect_form_to_go_by(struct message_form form, const char *route)
{
    enum {
        WARM_UP = 3,
        COUNTED = 3
    };
    int size;
    MPI_Type_size(form.type, &size);
    struct variant v = {BIG / size * size, form.send_kind, form.receive_kind, 0};
    struct buffer buffer = variant_buffer(&v, 0);
    unsigned long long before = 0;
    for (int round = 0; round < WARM_UP + COUNTED; round++) {
        MPI_Request request;
        before = round == WARM_UP ? bytes_by(route) : before;
        if (test_rank == SENDER) {
            buffer_fill(&buffer, round);
            form.send(buffer.data, (int)v.size / size, form.type, RECEIVER, TAG, WORLD, &request);
        } else {
            MPI_Recv(buffer.data, (int)v.size / size, form.type, SENDER, TAG, WORLD,
                     MPI_STATUS_IGNORE);
            EXPECT_PATTERN(&buffer, round, v.size);
        }
        MPI_Barrier(WORLD);
        if (test_rank == SENDER)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(bytes_by(route) - before, buffer.kind == MEM_HOST ? 0 : COUNTED * v.size);
    buffer_free(&buffer);
}

static void expect_route(const char *route)
{
    if (test_skip_if_bare())
        return;
    expect_form_to_go_by((struct message_form){MPI_Isend, MPI_BYTE, MEM_DEVICE, MEM_DEVICE}, route);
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

static MPI_Datatype ints_and_a_double(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){4, 1}, (MPI_Aint[]){0, 4 * sizeof(int)},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void every_mode_and_type_goes_like_bytes(void)
{
    if (test_skip_if_bare())
        return;
    bool on_node = test_shares_node(1 - test_rank);
    send_call *const sends[] = {MPI_Issend, MPI_Ibsend};
    MPI_Datatype types[] = {ints_and_a_double(), MPI_PACKED, MPI_FLOAT_INT};
    int attached = BIG + MPI_BSEND_OVERHEAD;
    void *room = test_alloc((size_t)attached);
    MPI_Buffer_attach(room, attached);
    for (int i = 0; i < LENGTH(sends); i++) {
        test_context("mode %d", i);
        expect_form_to_go_by((struct message_form){sends[i], MPI_BYTE, MEM_DEVICE, MEM_DEVICE},
                             on_node ? "ipc" : "messages");
    }
    for (int i = 0; i < LENGTH(types); i++) {
        test_context("type %d", i);
        expect_form_to_go_by((struct message_form){MPI_Isend, types[i], MEM_DEVICE, MEM_DEVICE},
                             on_node ? "ipc" : "messages");
        expect_form_to_go_by((struct message_form){MPI_Isend, types[i], MEM_DEVICE, MEM_HOST},
                             on_node ? "ring" : "messages");
    }
    MPI_Buffer_detach(&room, &attached);
    MPI_Type_free(&types[0]);
    free(room);
}

static void later_partitioned_rounds_go_like_bytes(void)
{
#if MPI_VERSION >= 4
    if (test_skip_if_bare())
        return;
    const char *route = test_shares_node(1 - test_rank) ? "ipc" : "messages";
    struct buffer buffer = buffer_new(MEM_DEVICE, BIG);
    unsigned long long before = 0;
    MPI_Request request;
    MPI_Status status;
    if (test_rank == SENDER)
        MPI_Psend_init(buffer.data, 4, BIG / 4, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(buffer.data, 2, BIG / 2, MPI_BYTE, SENDER, TAG, WORLD, MPI_INFO_NULL,
                       &request);
    for (int round = 0; round < 4; round++) {
        before = bytes_by(route);
        MPI_Start(&request);
        if (test_rank == SENDER) {
            buffer_fill(&buffer, round);
            MPI_Pready_range(0, 3, request);
            MPI_Barrier(WORLD);
        }
        MPI_Wait(&request, &status);
        if (test_rank == RECEIVER) {
            EXPECT_STATUS(&status, SENDER, TAG, BIG);
            EXPECT_PATTERN(&buffer, round, BIG);
            MPI_Barrier(WORLD);
        }
    }
    EXPECT_EQ(bytes_by(route) - before, BIG);
    MPI_Request_free(&request);
    buffer_free(&buffer);
#else
    test_skip("the host MPI has no partitioned communication");
#endif
}

static void managed_memory_stays_on_the_gpu(void)
{
    if (!test_skip_if_bare())
        expect_form_to_go_by((struct message_form){MPI_Isend, MPI_BYTE, MEM_MANAGED, MEM_MANAGED},
                             "relay");
}

static void host_messages_for_a_device_come_to_use_the_ring(void)
{
    if (!test_skip_if_bare())
        expect_form_to_go_by((struct message_form){MPI_Isend, MPI_BYTE, MEM_HOST, MEM_DEVICE},
                             "ring");
}

static long long driver_calls(const char *name)
{
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count(name);
}

/* For the simulated driver, when it lets no process map another's memory. */
static void peer_that_cannot_map_is_not_asked_again(void)
{
    goes_by_ring();
    long long before = driver_calls("cuIpcOpenMemHandle");
    goes_by_ring();
    EXPECT_EQ(driver_calls("cuIpcOpenMemHandle"), before);
}

/* For the simulated driver. The receives are posted when all the offers are there. */
static void stream_of_small_messages_is_copied_in_batches(void)
{
    enum {
        BURST = 16,
        BYTES_EACH = 4096,
        ROUNDS = 12
    };
    const struct variant v = {(size_t)BURST * BYTES_EACH, MEM_DEVICE, MEM_DEVICE, 6};
    struct buffer buffer = variant_buffer(&v, 0);
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    long long copies = 0;
    unsigned long long by_ipc = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; test_rank == SENDER && i < BURST; i++)
            MPI_Isend(buffer_at(&buffer, (size_t)i * BYTES_EACH), BYTES_EACH, MPI_BYTE, RECEIVER, i,
                      WORLD, &requests[i]);
        MPI_Barrier(WORLD);
        copies = driver_calls("cuMemcpyAsync") + driver_calls("cuLaunchKernel");
        by_ipc = bytes_by("ipc");
        for (int i = 0; test_rank == RECEIVER && i < BURST; i++)
            MPI_Irecv(buffer_at(&buffer, (size_t)i * BYTES_EACH), BYTES_EACH, MPI_BYTE, SENDER, i,
                      WORLD, &requests[i]);
        if (test_rank == SENDER)
            MPI_Barrier(WORLD);
        MPI_Waitall(BURST, requests, statuses);
        if (test_rank == RECEIVER)
            MPI_Barrier(WORLD);
    }
    EXPECT(driver_calls("cuMemcpyAsync") + driver_calls("cuLaunchKernel") - copies <= BURST / 2);
    EXPECT_EQ(bytes_by("ipc") - by_ipc, v.size);
    FINISH(&buffer, &v);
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
    if (test_is_bare())
        return;
    /* Where ranks may map each other's memory, they do so while downloads lag behind. */
    long long mapped = test_counter("bytes.ipc") + test_counter("bytes.relay");
    EXPECT_EQ(test_counter("bytes.ring") + mapped, v.size);
    EXPECT(!getenv("GPUMPI_IPC") || mapped == 0);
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
          TEST_CASE_BY_NAME(later_partitioned_rounds_go_like_bytes),
          TEST_CASE_BY_NAME(every_mode_and_type_goes_like_bytes),
          TEST_CASE_BY_NAME(managed_memory_stays_on_the_gpu),
          TEST_CASE_BY_NAME(host_messages_for_a_device_come_to_use_the_ring),
          TEST_CASE_BY_NAME(peer_that_cannot_map_is_not_asked_again),
          TEST_CASE_BY_NAME(stream_of_small_messages_is_copied_in_batches),
          TEST_CASE_BY_NAME(waiting_receives_leave_pinned_memory_to_others),
          TEST_CASE_BY_NAME(ten_thousand_unmatched_sends_keep_their_route),
          TEST_CASE_BY_NAME(goes_by_relay), TEST_CASE_BY_NAME(goes_by_ring),
          TEST_CASE_BY_NAME(goes_by_messages), TEST_CASE_BY_NAME(goes_whole),
          TEST_CASE_BY_NAME(pins_at_most_8_mib), TEST_CASE_BY_NAME(pins_nothing_and_says_so),
          TEST_CASE_BY_NAME(steady_traffic_holds_no_more_memory),
          TEST_CASE_BY_NAME(plain_peer_understands_device_messages),
          TEST_CASE_BY_NAME(message_above_4_gib_arrives))
