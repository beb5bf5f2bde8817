/* What happens while a rank is outside MPI, or its GPU is busy: starts and tests return, and
 * messages arrive. Ranks signal each other through a file, so that no MPI call helps them. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "variant.h"

#define LIMIT_SECONDS 10

/* Both ranks number the signals alike, since each is given by one and awaited by the other. */
static const char *next_signal(void)
{
    static char name[32];
    static int count;
    snprintf(name, sizeof name, "signal.%d", count++);
    return name;
}

static void give_signal(void)
{
    FILE *file = fopen(next_signal(), "w");
    EXPECT(file && fclose(file) == 0);
}

static void await_signal(void)
{
    const char *name = next_signal();
    for (int naps = 0; access(name, F_OK) != 0 && naps < 1000 * LIMIT_SECONDS; naps++)
        test_sleep(1e-3);
    EXPECT_EQ(unlink(name), 0);
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        int end = 0;
        if (file && fgets(name, sizeof name, file) && sscanf(name, "gpumpi%*[\n]%n", &end) == 0)
            count += end > 0;
        if (file)
            fclose(file);
    }
    EXPECT(tasks && closedir(tasks) == 0);
    return count;
}

static void thread_starts_only_when_device_data_moves(void)
{
    if (test_skip_if_bare())
        return;
    transfer(&(struct variant){LARGE, MEM_HOST, MEM_HOST, 1});
    EXPECT_EQ(count_threads(), 0);
    transfer_device(LARGE);
    EXPECT_EQ(count_threads(), 1);
}

/* Every other 8 bytes if it is strided, so the buffer is then twice the message's size. */
static MPI_Datatype layout_of(size_t size, bool strided)
{
    MPI_Datatype type;
    MPI_Type_vector((int)(size / 8), 1, strided ? 2 : 1, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    return type;
}

static struct buffer laid_out(enum mem_kind kind, size_t size, bool strided, uint64_t seed)
{
    size_t step = strided ? 16 : 8;
    char *contents = test_alloc(size / 8 * step);
    for (size_t word = 0; word < size / 8; word++)
        pattern_write(contents + word * step, seed, word * 8, 8);
    struct buffer buffer = buffer_from(kind, contents, size / 8 * step);
    free(contents);
    return buffer;
}

static void send_and_stay_away(const struct variant *v, bool strided, bool behind_work)
{
    MPI_Request request;
    MPI_Datatype type = layout_of(v->size, strided);
    struct buffer buffer = laid_out(v->send_kind, v->size, strided, v->seed);
    if (behind_work)
        stream_delay(cudaStreamLegacy, 0.01);
    MPI_Isend(buffer.data, 1, type, RECEIVER, TAG, WORLD, &request);
    await_signal();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    buffer_free(&buffer);
}

static void arrive_unaided(const struct variant *v, bool strided, bool behind_work)
{
    test_context("%zu bytes, %s to %s, strided %d, behind work %d", v->size,
                 mem_kind_name(v->send_kind), mem_kind_name(v->receive_kind), strided, behind_work);
    MPI_Barrier(WORLD);
    if (test_rank == SENDER) {
        send_and_stay_away(v, strided, behind_work);
        return;
    }
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Recv(buffer.data, (int)(v->size / 8), MPI_INT64_T, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    give_signal();
    FINISH(&buffer, v);
}

/* Over UCX the first message that needs an answer also needs its sender, to connect. */
static void connect_ranks(void)
{
    if (test_rank == SENDER)
        MPI_Ssend(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
}

/* Behind GPU work, a message that is too small for an offer needs MPI_THREAD_MULTIPLE. */
static void message_arrives_while_its_sender_is_away(void)
{
    static const size_t sizes[] = {TINY, SMALL, LARGE, 9 * MIB};
    int level;
    if (test_skip_if_bare())
        return;
    MPI_Query_thread(&level);
    connect_ranks();
    for (int i = 0; i < 8 * LENGTH(sizes); i++) {
        struct variant v = {sizes[i / 8], i % 3 ? MEM_DEVICE : MEM_POOL,
                            i & 1 ? MEM_DEVICE : MEM_HOST, i};
        bool strided = i & 2, behind_work = i & 4;
        if ((v.size < 9 * MIB || !strided) &&
            (!behind_work || v.size != TINY || level == MPI_THREAD_MULTIPLE))
            arrive_unaided(&v, strided, behind_work);
    }
}

static bool by_test(MPI_Request *request)
{
    int done = 0;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool by_get_status(MPI_Request *request)
{
    int done = 0;
    MPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool by_testall(MPI_Request *request)
{
    int done = 0;
    MPI_Status status;
    MPI_Testall(1, request, &done, &status);
    return done;
}

static bool by_testany(MPI_Request *request)
{
    int done = 0, index;
    MPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool by_testsome(MPI_Request *request)
{
    int count = 0, index;
    MPI_Status status;
    MPI_Testsome(1, request, &count, &index, &status);
    return count;
}

enum {
    CROWD = 200
};

static bool by_testany_of_many(MPI_Request *request)
{
    int done = 0, index;
    MPI_Request requests[CROWD];
    for (int i = 0; i < CROWD; i++)
        requests[i] = i == CROWD / 2 ? *request : MPI_REQUEST_NULL;
    MPI_Testany(CROWD, requests, &index, &done, MPI_STATUS_IGNORE);
    *request = requests[CROWD / 2];
    return done;
}

/* The offer has landed in the host buffer, and the payload is held up by the sender's GPU. */
static void test_without_payload(bool (*test)(MPI_Request *), const struct variant *v,
                                 bool persistent)
{
    struct buffer buffer = variant_buffer(v, 0);
    MPI_Request request;
    MPI_Status status;
    MPI_Barrier(WORLD);
    if (test_rank == SENDER) {
        struct hold *hold = stream_hold(cudaStreamLegacy, LIMIT_SECONDS);
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        give_signal();
        await_signal();
        EXPECT(stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        (persistent ? MPI_Recv_init : MPI_Irecv)(BYTES(buffer), SENDER, TAG, WORLD, &request);
        if (persistent)
            MPI_Start(&request);
        MPI_Request original = request;
        await_signal();
        for (int turn = 0; turn < 20; turn++)
            EXPECT(!test(&request) && request == original);
        give_signal();
        MPI_Waitall(1, &request, &status);
        EXPECT_STATUS(&status, SENDER, TAG, v->size);
        if (persistent)
            MPI_Request_free(&request);
        EXPECT(request == MPI_REQUEST_NULL);
    }
    FINISH(&buffer, v);
}

/* On a node the size is one at which host receives are always left to the host MPI. */
static void broadcast_unaided(size_t size, enum mem_kind receive_kind, bool behind_work)
{
    const struct variant v = {size, MEM_DEVICE, receive_kind, size};
    struct buffer buffer = variant_buffer(&v, 0);
    MPI_Request request;
    test_context("%zu bytes to %s, behind work %d", size, mem_kind_name(receive_kind), behind_work);
    MPI_Barrier(WORLD);
    if (test_rank == SENDER && behind_work)
        stream_delay(cudaStreamLegacy, 0.01);
    else if (test_rank == SENDER && !test_is_bare())
        CUDA_OK(cudaDeviceSynchronize());
    MPI_Ibcast(BYTES(buffer), SENDER, WORLD, &request);
    if (test_rank == SENDER)
        await_signal();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (test_rank == RECEIVER)
        give_signal();
    FINISH(&buffer, &v);
}

/* Only with threads may anything but the program's own calls give the host MPI a collective. */
static void broadcast_arrives_while_its_root_is_away(void)
{
    for (int host = 0; host < 2; host++) {
        enum mem_kind kind = host ? MEM_HOST : MEM_DEVICE;
        broadcast_unaided(TINY, kind, false);
        if (!getenv("TEST_THREADS"))
            continue;
        broadcast_unaided(TINY, kind, true);
        broadcast_unaided(LARGE, kind, false);
    }
}

static void tests_do_not_wait_for_the_sender(void)
{
    static bool (*const tests[])(MPI_Request *) = {by_testsome, by_test, by_get_status, by_testall,
                                                   by_testany};
    if (test_skip_if_bare())
        return;
    size_t size = test_shares_node(1 - test_rank) ? SMALL : LARGE;
    transfer(&(struct variant){SMALL, MEM_DEVICE, MEM_HOST, 0});
    for (int i = 0; i < 2 * LENGTH(tests); i++) {
        test_context("way %d", i);
        test_without_payload(tests[i / 2], &(struct variant){size, MEM_DEVICE, MEM_HOST, i}, i % 2);
    }
}

/* No offer has come to a host buffer of the process before. */
static void first_test_of_many_does_not_wait_for_the_sender(void)
{
    if (test_skip_if_bare())
        return;
    connect_ranks();
    test_without_payload(by_testany_of_many, &(struct variant){LARGE, MEM_DEVICE, MEM_HOST, 1},
                         false);
}

static void start_one(int index, const struct buffer *buffer, MPI_Request *request)
{
    if (index % 3 != 2) {
        MPI_Isend(BYTES(*buffer), RECEIVER, TAG, WORLD, request);
        return;
    }
    MPI_Send_init(BYTES(*buffer), RECEIVER, TAG, WORLD, request);
    MPI_Start(request);
}

/* They share a tag, so only their order tells them apart. */
static void sends_start_behind_a_busy_gpu_and_keep_their_order(void)
{
    static const struct variant sends[] = {
        {8, MEM_DEVICE, MEM_DEVICE, 1},      {16, MEM_HOST, MEM_HOST, 2},
        {TINY, MEM_HOST, MEM_DEVICE, 3},     {SMALL, MEM_DEVICE, MEM_HOST, 4},
        {LARGE, MEM_DEVICE, MEM_DEVICE, 5},  {200, MEM_DEVICE, MEM_HOST, 6},
        {MEDIUM, MEM_HOST, MEM_DEVICE, 7},   {0, MEM_HOST, MEM_HOST, 8},
        {MEDIUM, MEM_MANAGED, MEM_DEVICE, 9}};
    struct buffer buffers[LENGTH(sends)];
    MPI_Request requests[LENGTH(sends)];
    MPI_Status statuses[LENGTH(sends)];
    if (test_skip_if_bare())
        return;
    each_variant(transfer); /* Pinning may wait for the device. */
    for (int i = 0; i < LENGTH(sends); i++)
        buffers[i] = variant_buffer(&sends[i], 0);
    struct hold *hold = stream_hold(cudaStreamLegacy, LIMIT_SECONDS);
    for (int i = 0; i < LENGTH(sends); i++) {
        if (test_rank == SENDER)
            start_one(i, &buffers[i], &requests[i]);
        else
            MPI_Irecv(BYTES(buffers[i]), SENDER, TAG, WORLD, &requests[i]);
    }
    EXPECT(stream_release(hold));
    MPI_Waitall(LENGTH(sends), requests, statuses);
    for (int i = 0; i < LENGTH(sends); i++) {
        if (test_rank == RECEIVER)
            EXPECT_STATUS(&statuses[i], SENDER, TAG, sends[i].size);
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
        FINISH(&buffers[i], &sends[i]);
    }
}

static void send_behind_a_busy_gpu_can_be_cancelled(void)
{
    if (test_skip_if_bare())
        return;
    transfer_device(TINY);
    if (test_rank == SENDER) {
        int cancelled = 0;
        MPI_Request request;
        MPI_Status status;
        struct buffer buffer = patterned(MEM_DEVICE, 8, 1);
        struct hold *hold = stream_hold(cudaStreamLegacy, LIMIT_SECONDS);
        MPI_Isend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        EXPECT(stream_release(hold));
        MPI_Test_cancelled(&status, &cancelled);
        EXPECT(cancelled);
        buffer_free(&buffer);
    }
    transfer_device(TINY);
}

static void returned_send_needs_nothing_more(void)
{
    static const size_t sizes[] = {MEDIUM, 2 * MIB, 9 * MIB};
    for (int i = 0; i < LENGTH(sizes); i++) {
        const struct variant v = {sizes[i], MEM_DEVICE, MEM_DEVICE, i};
        struct buffer buffer = variant_buffer(&v, 0);
        MPI_Barrier(WORLD);
        if (test_rank == SENDER) {
            MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
            await_signal();
        } else {
            MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
            give_signal();
        }
        FINISH(&buffer, &v);
    }
}

/* The receiver stays away for longer than a sender waits before it spills. */
static void synchronous_send_outlasts_a_probe(void)
{
    static const size_t sizes[] = {SMALL, LARGE};
    for (int i = 0; i < LENGTH(sizes); i++) {
        const struct variant v = {sizes[i], MEM_DEVICE, MEM_DEVICE, i};
        struct buffer buffer = variant_buffer(&v, 0);
        MPI_Request request;
        if (test_rank == SENDER) {
            MPI_Issend(BYTES(buffer), RECEIVER, TAG, WORLD, &request);
            MPI_Recv(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_STATUS_IGNORE);
            for (double end = MPI_Wtime() + 0.1; MPI_Wtime() < end && EXPECT(!by_test(&request));)
                test_sleep(1e-3);
            give_signal();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Barrier(WORLD);
        } else {
            MPI_Probe(SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
            MPI_Ssend(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD);
            await_signal();
            MPI_Irecv(BYTES(buffer), SENDER, TAG, WORLD, &request);
            MPI_Barrier(WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        FINISH(&buffer, &v);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE_BY_NAME(thread_starts_only_when_device_data_moves),
        TEST_CASE(first_test_of_many_does_not_wait_for_the_sender),
        TEST_CASE(message_arrives_while_its_sender_is_away),
        TEST_CASE(broadcast_arrives_while_its_root_is_away),
        TEST_CASE(tests_do_not_wait_for_the_sender),
        TEST_CASE(sends_start_behind_a_busy_gpu_and_keep_their_order),
        TEST_CASE(send_behind_a_busy_gpu_can_be_cancelled),
        TEST_CASE(returned_send_needs_nothing_more),
        TEST_CASE(synchronous_send_outlasts_a_probe)};
    int level = getenv("TEST_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    return test_main(argc, argv, level, cases, LENGTH(cases));
}
