/* MPI_THREAD_MULTIPLE, on two ranks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../p2p/variant.h"

#define THREADS 8
#define ROUNDS 10

static const size_t sizes[] = {TINY, OFFER_SIZED, SMALL, MEDIUM, LARGE};
static MPI_Comm comms[THREADS];

static void (*thread_body)(int thread);

static void *thread_start(void *thread)
{
    test_context("thread %d", (int)(intptr_t)thread);
    thread_body((int)(intptr_t)thread);
    return NULL;
}

static void in_threads(int count, void (*body)(int thread))
{
    pthread_t threads[THREADS];
    thread_body = body;
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (intptr_t i = 0; i < count; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, thread_start, (void *)i), 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < count; i++)
        MPI_Comm_free(&comms[i]);
}

static enum mem_kind kind_of(int number)
{
    return number % 3 ? MEM_DEVICE : MEM_HOST;
}

/* All threads share the communicator, each with its own tag. */
static void exchange(int thread, int round)
{
    int peer = 1 - test_rank;
    size_t size = sizes[(thread + round) % LENGTH(sizes)];
    uint64_t seed = 2 * (uint64_t)(thread * ROUNDS + round);
    struct buffer out = patterned(kind_of(thread + test_rank), size, seed + test_rank);
    struct buffer in = buffer_new(kind_of(round), size + 8);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(BYTES(out), peer, thread, WORLD, &requests[1]);
    if (thread % 2) {
        MPI_Probe(peer, thread, WORLD, statuses);
        EXPECT_STATUS(statuses, peer, thread, size);
    }
    if (round % 2) {
        MPI_Irecv(BYTES(in), peer, thread, WORLD, &requests[0]);
        MPI_Waitall(2, requests, statuses);
    } else {
        MPI_Recv(BYTES(in), peer, thread, WORLD, statuses);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
    EXPECT_PATTERN(&in, seed + peer, size);
    EXPECT_STATUS(statuses, peer, thread, size);
    buffer_free(&out);
    buffer_free(&in);
}

static void sum(int thread, int round)
{
    int count = (int)(sizes[(thread + 2 * round) % LENGTH(sizes)] / sizeof(int));
    int *values = test_alloc(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = i + thread + test_rank;
    struct buffer buffer = buffer_from(kind_of(round + test_rank), values, count * sizeof(int));
    MPI_Request request = MPI_REQUEST_NULL;
    if (round % 4 == 3)
        MPI_Iallreduce(MPI_IN_PLACE, buffer.data, count, MPI_INT, MPI_SUM, comms[thread], &request);
    else
        MPI_Allreduce(MPI_IN_PLACE, buffer.data, count, MPI_INT, MPI_SUM, comms[thread]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        values[i] = 2 * (i + thread) + 1;
    EXPECT_CONTENTS(&buffer, values);
    buffer_free(&buffer);
    free(values);
}

static void mix_everything(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        exchange(thread, round);
        if (thread >= THREADS / 2)
            sum(thread, round);
    }
}

static void eight_threads_mix_messages_probes_and_collectives(void)
{
    in_threads(THREADS, mix_everything);
}

static atomic_int times_received[THREADS * ROUNDS];

static void take_any_message(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        int number = thread * ROUNDS + round;
        struct buffer buffer;
        if (test_rank == SENDER) {
            buffer = patterned(kind_of(number), sizes[number % LENGTH(sizes)], number);
            MPI_Send(BYTES(buffer), RECEIVER, number, WORLD);
        } else {
            MPI_Message message;
            MPI_Status status;
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
            number = status.MPI_TAG;
            EXPECT_STATUS(&status, SENDER, number, sizes[number % LENGTH(sizes)]);
            buffer = buffer_new(kind_of(thread), sizes[number % LENGTH(sizes)]);
            MPI_Mrecv(BYTES(buffer), &message, MPI_STATUS_IGNORE);
            times_received[number]++;
        }
        EXPECT_PATTERN(&buffer, number, buffer.size);
        buffer_free(&buffer);
    }
}

static void competing_matched_probes_get_each_message_once(void)
{
    in_threads(THREADS, take_any_message);
    for (int i = 0; test_rank == RECEIVER && i < LENGTH(times_received); i++)
        EXPECT_EQ(times_received[i], 1);
}

/* The sender's first thread is in a barrier that the receiver enters only once it has the message,
 * and the second, which starts the send, makes no call after that. */
static const struct variant *shared_variant;
static struct buffer shared_buffer;
static MPI_Request shared_request;

static void send_beside_a_barrier(int thread)
{
    if (test_rank == SENDER && thread == 1) {
        test_sleep(0.01);
        MPI_Isend(BYTES(shared_buffer), RECEIVER, TAG, WORLD, &shared_request);
    } else if (thread == 0) {
        if (test_rank == RECEIVER)
            MPI_Recv(BYTES(shared_buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(comms[0]);
    }
}

/* Neither thread has a current context, since it has made no CUDA call. */
VARIANT_CASE(send_started_beside_a_blocked_thread_finishes)
{
    shared_buffer = variant_buffer(v, 0);
    shared_request = MPI_REQUEST_NULL;
    in_threads(2, send_beside_a_barrier);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    FINISH(&shared_buffer, v);
}

/* The receiver had the sender's memory mapped, and has no context left in which to map it again. */
static void send_beside_a_blocked_thread_reaches_a_reset_receiver(void)
{
    const struct variant v = {LARGE, MEM_DEVICE, MEM_DEVICE, 79};
    shared_buffer = variant_buffer(&v, 0);
    shared_request = MPI_REQUEST_NULL;
    for (int i = 0; i < 3; i++) {
        if (test_rank == SENDER)
            MPI_Send(BYTES(shared_buffer), RECEIVER, TAG, WORLD);
        else
            MPI_Recv(BYTES(shared_buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    if (test_rank == RECEIVER) {
        buffer_free(&shared_buffer);
        if (!test_is_bare())
            CUDA_OK(cudaDeviceReset());
        shared_buffer = buffer_new(MEM_HOST, LARGE);
    }
    in_threads(2, send_beside_a_barrier);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    FINISH(&shared_buffer, &v);
}

static struct hold *_Atomic shared_hold;

static void send_behind_gpu_work_and_block(void)
{
    shared_hold = stream_hold(cudaStreamLegacy, 10);
    MPI_Isend(BYTES(shared_buffer), RECEIVER, TAG, WORLD, &shared_request);
    MPI_Barrier(comms[0]);
}

static void exchange_and_end_gpu_work(void)
{
    int peer = 1 - test_rank;
    int token = test_rank;
    while (test_rank == SENDER && !shared_hold)
        test_sleep(0.001);
    test_sleep(test_rank == SENDER ? 0.1 : 0.3);
    MPI_Sendrecv_replace(&token, 1, MPI_INT, peer, TAG, peer, TAG, comms[1], MPI_STATUS_IGNORE);
    EXPECT_EQ(token, peer);
    if (test_rank == SENDER)
        EXPECT(stream_release(shared_hold));
}

static void exchange_beside_a_waiting_send(int thread)
{
    if (thread == 1) {
        exchange_and_end_gpu_work();
    } else if (test_rank == SENDER) {
        send_behind_gpu_work_and_block();
    } else {
        MPI_Recv(BYTES(shared_buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(comms[0]);
    }
}

/* The GPU work ends only once the host messages have got through. */
static void host_messages_pass_a_blocked_thread_whose_send_waits_for_gpu_work(void)
{
    if (test_skip_if_bare())
        return;
    const struct variant v = {LARGE, MEM_DEVICE, MEM_DEVICE, 80};
    shared_buffer = variant_buffer(&v, 0);
    shared_request = MPI_REQUEST_NULL;
    in_threads(2, exchange_beside_a_waiting_send);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    FINISH(&shared_buffer, &v);
}

static void receive_or_watch_the_handler(int thread)
{
    if (thread == 0 && test_rank == RECEIVER) {
        MPI_Comm_set_errhandler(comms[0], MPI_ERRORS_RETURN);
        MPI_Recv(BYTES(shared_buffer), SENDER, TAG, comms[0], MPI_STATUS_IGNORE);
        return;
    }
    int changed = 0;
    for (int look = 0; look < 2000; look++) {
        MPI_Errhandler handler;
        MPI_Comm_get_errhandler(WORLD, &handler);
        changed += handler != MPI_ERRORS_ARE_FATAL;
        MPI_Errhandler_free(&handler);
        test_sleep(2e-5);
    }
    EXPECT_EQ(changed, 0);
    if (thread == 0)
        MPI_Send(BYTES(shared_buffer), RECEIVER, TAG, comms[0]);
}

static void waiting_receive_leaves_the_worlds_handler_alone(void)
{
    const struct variant v = {SMALL, MEM_DEVICE, MEM_DEVICE, 81};
    shared_buffer = variant_buffer(&v, 0);
    in_threads(2, receive_or_watch_the_handler);
    FINISH(&shared_buffer, &v);
}

static void send_to_the_other_thread(int thread)
{
    if (thread == 0) {
        struct buffer out =
            patterned(shared_variant->send_kind, shared_variant->size, shared_variant->seed);
        MPI_Send(BYTES(out), test_rank, TAG, WORLD);
        buffer_free(&out);
    } else {
        struct buffer in = buffer_new(shared_variant->receive_kind, shared_variant->size);
        MPI_Recv(BYTES(in), test_rank, TAG, WORLD, MPI_STATUS_IGNORE);
        FINISH(&in, shared_variant);
    }
}

VARIANT_CASE(threads_of_one_rank_send_to_each_other)
{
    shared_variant = v;
    in_threads(2, send_to_the_other_thread);
}

TEST_MAIN_THREADED(TEST_CASE(eight_threads_mix_messages_probes_and_collectives),
                   TEST_CASE(competing_matched_probes_get_each_message_once),
                   TEST_CASE(send_started_beside_a_blocked_thread_finishes),
                   TEST_CASE_BY_NAME(send_beside_a_blocked_thread_reaches_a_reset_receiver),
                   TEST_CASE(host_messages_pass_a_blocked_thread_whose_send_waits_for_gpu_work),
                   TEST_CASE(waiting_receive_leaves_the_worlds_handler_alone),
                   TEST_CASE(threads_of_one_rank_send_to_each_other))
