/* Pinning, mapping and loading keep no other thread out of MPI. The simulated driver holds each
 * such call until a second thread has sent itself a message. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../p2p/variant.h"

#define LIMIT_SECONDS 5
#define NAP_SECONDS 2e-4

enum slow_call {
    PINNING,
    MAPPING,
    LOADING,
    SLOW_CALLS
};

static const char *const names[] = {"cuMemHostRegister", "cuIpcOpenMemHandle", "cuModuleLoadData"};
static atomic_int seen[SLOW_CALLS], asked, answered;
static atomic_bool finished, has_failed;
static _Thread_local bool is_bystander;

static void hold_slow_call(const char *name)
{
    for (int call = 0; call < SLOW_CALLS; call++) {
        if (strncmp(name, names[call], strlen(names[call])) != 0)
            continue;
        seen[call]++;
        if (is_bystander || has_failed)
            return;
        int question = ++asked;
        for (int naps = 0; answered < question && naps < LIMIT_SECONDS / NAP_SECONDS; naps++)
            test_sleep(NAP_SECONDS);
        if (answered < question && !atomic_exchange(&has_failed, true))
            FAIL("%s held up another thread's message", name);
    }
}

static void *stand_by(void *unused)
{
    is_bystander = true;
    while (!finished) {
        int question = asked;
        if (question == answered) {
            test_sleep(NAP_SECONDS);
            continue;
        }
        char out[SMALL], in[SMALL];
        MPI_Request request;
        pattern_write(out, question, 0, SMALL);
        MPI_Irecv(in, SMALL, MPI_BYTE, 0, TAG, MPI_COMM_SELF, &request);
        MPI_Send(out, SMALL, MPI_BYTE, 0, TAG, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(memcmp(in, out, SMALL) == 0);
        answered = question;
    }
    return unused;
}

/* Between nodes nothing is mapped, and only gaps need a kernel. */
static void beside_a_bystander(void (*traffic)(void), bool has_gaps)
{
    void (*observe)(void (*)(const char *)) = dlsym(RTLD_DEFAULT, "gpumpi_sim_observe_calls");
    bool on_node = test_shares_node(1 - test_rank);
    pthread_t bystander;
    int counts[SLOW_CALLS];
    if (test_skip_if_bare() || !EXPECT_EQ(pthread_create(&bystander, NULL, stand_by, NULL), 0))
        return;
    observe(hold_slow_call);
    traffic();
    observe(NULL);
    finished = true;
    pthread_join(bystander, NULL);
    for (int call = 0; call < SLOW_CALLS; call++)
        counts[call] = seen[call];
    MPI_Allreduce(MPI_IN_PLACE, counts, SLOW_CALLS, MPI_INT, MPI_SUM, WORLD);
    EXPECT(counts[PINNING] > 0);
    EXPECT(counts[MAPPING] > 0 || !on_node);
    EXPECT(counts[LOADING] > 0 || !(on_node || has_gaps));
}

static void send_messages(void)
{
    static const size_t sizes[] = {TINY, SMALL, MEDIUM, LARGE, 9 * MIB};
    for (int i = 0; i < LENGTH(sizes); i++) {
        transfer_device(sizes[i]);
        transfer(&(struct variant){sizes[i], MEM_DEVICE, MEM_HOST, i});
    }

    MPI_Datatype gaps;
    const struct variant v = {2 * MIB, MEM_DEVICE, MEM_DEVICE, 7};
    struct buffer buffer = variant_buffer(&v, 0);
    MPI_Type_vector((int)(v.size / 16), 1, 2, MPI_INT64_T, &gaps);
    MPI_Type_commit(&gaps);
    for (size_t half = 0; half < 2; half++) {
        MPI_Request request = MPI_REQUEST_NULL;
        /* A send that is waited for can spill to the host, and then nothing is mapped. */
        if (test_rank == SENDER) {
            MPI_Isend(buffer_at(&buffer, 8 * half), 1, gaps, RECEIVER, TAG, WORLD, &request);
            MPI_Recv(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(buffer_at(&buffer, 8 * half), 1, gaps, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
            MPI_Send(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD);
        }
    }
    MPI_Type_free(&gaps);
    FINISH(&buffer, &v);
}

static void messages_set_up_beside_other_threads(void)
{
    beside_a_bystander(send_messages, true);
}

static void sum_ones(size_t bytes)
{
    int count = (int)(bytes / sizeof(int));
    int *values = test_alloc(bytes);
    MPI_Request request;
    for (int i = 0; i < count; i++)
        values[i] = 1;
    struct buffer buffer = buffer_from(MEM_DEVICE, values, bytes);
    for (int round = 0; round < 4; round++) {
        MPI_Iallreduce(MPI_IN_PLACE, buffer.data, count, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < count; i++)
        values[i] = 16;
    EXPECT_CONTENTS(&buffer, values);
    buffer_free(&buffer);
    free(values);
}

static void sum_at_two_sizes(void)
{
    sum_ones(TINY);
    sum_ones(9 * MIB);
}

static void collectives_set_up_beside_other_threads(void)
{
    beside_a_bystander(sum_at_two_sizes, false);
}

/* Each rank adds to every other int of its peer's, and fetches them again. Without a request, the
 * access is made in the call. */
static void access_a_window(void)
{
    enum {
        INTS = 100000
    };
    int *values = test_alloc(2 * sizeof(int) * INTS);
    for (int i = 0; i < 2 * INTS; i += 2)
        values[i] = i;
    struct buffer source = buffer_from(MEM_DEVICE, values, 2 * sizeof(int) * INTS);
    struct buffer exposed = buffer_from(MEM_DEVICE, values, source.size);
    MPI_Datatype gaps;
    MPI_Request request;
    MPI_Win window;
    int peer = 1 - test_rank;
    MPI_Type_vector(INTS, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    MPI_Win_create(exposed.data, (MPI_Aint)exposed.size, sizeof(int), MPI_INFO_NULL, WORLD,
                   &window);
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window);
    MPI_Accumulate(source.data, 10, MPI_INT, peer, 0, 10, MPI_INT, MPI_MAX, window);
    MPI_Raccumulate(source.data, 2 * INTS, MPI_INT, peer, 0, 2 * INTS, MPI_INT, MPI_SUM, window,
                    &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(peer, window);
    MPI_Get(source.data, 1, gaps, peer, 0, 1, gaps, window);
    MPI_Win_unlock(peer, window);
    MPI_Win_free(&window);
    MPI_Type_free(&gaps);
    for (int i = 0; i < 2 * INTS; i += 2)
        values[i] = 2 * i;
    EXPECT_CONTENTS(&source, values);
    buffer_free(&exposed);
    buffer_free(&source);
    free(values);
}

static void windows_set_up_beside_other_threads(void)
{
    beside_a_bystander(access_a_window, true);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void barrier_on_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    MPI_Barrier(MPI_COMM_SELF);
    answered++;
}

static void linger_in_slow_call(const char *name)
{
    for (int call = 0; call < SLOW_CALLS && !is_bystander; call++)
        if (strncmp(name, names[call], strlen(names[call])) == 0)
            test_sleep(0.05);
}

static void *truncate_messages(void *unused)
{
    struct buffer in = buffer_new(MEM_DEVICE, SMALL / 2);
    char out[SMALL] = {0};
    MPI_Request request;
    is_bystander = true;
    do {
        MPI_Irecv(in.data, SMALL / 2, MPI_BYTE, 0, TAG, MPI_COMM_SELF, &request);
        MPI_Send(out, SMALL, MPI_BYTE, 0, TAG, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        asked++;
        test_sleep(NAP_SECONDS);
    } while (!finished);
    buffer_free(&in);
    return unused;
}

/* The barrier first settles the other thread's collective. Hosts differ in whose handler runs. */
static void error_handler_may_block_during_a_slow_call(void)
{
    void (*observe)(void (*)(const char *)) = dlsym(RTLD_DEFAULT, "gpumpi_sim_observe_calls");
    MPI_Errhandler handler;
    pthread_t bystander;
    if (test_skip_if_bare())
        return;
    MPI_Comm_create_errhandler(barrier_on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    observe(linger_in_slow_call);
    if (!EXPECT_EQ(pthread_create(&bystander, NULL, truncate_messages, NULL), 0))
        return;
    sum_at_two_sizes();
    finished = true;
    pthread_join(bystander, NULL);
    observe(NULL);
    EXPECT_EQ(answered, asked);
}

TEST_MAIN_THREADED(TEST_CASE_BY_NAME(windows_set_up_beside_other_threads),
                   TEST_CASE_BY_NAME(error_handler_may_block_during_a_slow_call),
                   TEST_CASE_BY_NAME(messages_set_up_beside_other_threads),
                   TEST_CASE_BY_NAME(collectives_set_up_beside_other_threads))
