/* One-sided calls from several threads of a rank. */
#include <pthread.h>

#include "fixture.h"

enum {
    THREADS = 3,
    TURNS = 25
};

struct worker {
    pthread_t thread;
    MPI_Win win;
    MPI_Comm comm;
    int index;
    struct buffer words; /* the constant 1, then a result */
};

/* Each thread has a counter of its own, so its flush must deliver exactly the turn's number. */
static void *count_up(void *argument)
{
    struct worker *worker = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Fetch_and_op(worker->words.data, buffer_at(&worker->words, sizeof(int)), MPI_INT,
                         next_rank(), worker->index, MPI_SUM, worker->win);
        MPI_Win_flush(next_rank(), worker->win);
        EXPECT_BYTES(&worker->words, sizeof(int), &turn, sizeof turn);
    }
    return NULL;
}

static void count_in_threads(enum mem_kind window, enum mem_kind own)
{
    struct exposed exposed =
        exposed_new(window, (int[THREADS]){0}, THREADS * sizeof(int), sizeof(int));
    struct worker workers[THREADS];
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.win = exposed.win,
                                     .index = i,
                                     .words = buffer_from(own, (int[]){1, -1}, 2 * sizeof(int))};
        EXPECT_EQ(pthread_create(&workers[i].thread, NULL, count_up, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        buffer_free(&workers[i].words);
    }
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, ((int[]){TURNS, TURNS, TURNS}));
    exposed_free(&exposed);
}

static bool skip_without_threaded_windows(void)
{
    if (test_mpi_is("Open MPI 4.1"))
        test_skip("osc pt2pt refuses MPI_Win_create under MPI_THREAD_MULTIPLE");
    return test_mpi_is("Open MPI 4.1");
}

static void each_threads_flush_delivers_its_result(void)
{
    if (!skip_without_threaded_windows())
        for_each_placement(count_in_threads);
}

static void *put_to_self(void *argument)
{
    struct worker *worker = argument;
    MPI_Put(worker->words.data, 1, MPI_INT, test_rank, 0, 1, MPI_INT, worker->win);
    MPI_Win_flush(test_rank, worker->win);
    return NULL;
}

/* With GPUMPI_SYNC=device and a driver before 12.5, the held stream keeps the thread inside its
 * MPI_Put during the other's flush. */
static void own_update_is_seen_though_another_thread_flushed_first(void)
{
    if (test_skip_if_bare() || skip_without_threaded_windows())
        return;
    struct exposed exposed = exposed_new(MEM_POOL, &(int){0}, sizeof(int), sizeof(int));
    struct worker worker = {.win = exposed.win,
                            .words = buffer_from(MEM_DEVICE, &(int){42}, sizeof(int))};
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    struct hold *hold = stream_hold(0, 10);
    EXPECT_EQ(pthread_create(&worker.thread, NULL, put_to_self, &worker), 0);
    test_sleep(0.2);
    MPI_Win_flush(test_rank, exposed.win);
    EXPECT(stream_release(hold));
    pthread_join(worker.thread, NULL);
    EXPECT_CONTENTS(&exposed.memory, &(int){42});
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    buffer_free(&worker.words);
    exposed_free(&exposed);
}

/* Here the thread's MPI_Put has returned, and both flushes wait for the GPU to issue it. */
static void two_threads_flush_one_deferred_put(void)
{
    if (test_skip_if_bare() || skip_without_threaded_windows())
        return;
    struct exposed exposed = exposed_new(MEM_POOL, &(int){0}, sizeof(int), sizeof(int));
    struct worker worker = {.win = exposed.win,
                            .words = buffer_from(MEM_DEVICE, &(int){0}, sizeof(int))};
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    stream_delay(0, 0.3);
    CUDA_OK(cudaMemsetAsync(worker.words.data, 1, sizeof(int), 0));
    EXPECT_EQ(pthread_create(&worker.thread, NULL, put_to_self, &worker), 0);
    test_sleep(0.1);
    MPI_Win_flush(test_rank, exposed.win);
    pthread_join(worker.thread, NULL);
    EXPECT_CONTENTS(&exposed.memory, &(int){0x01010101});
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    buffer_free(&worker.words);
    exposed_free(&exposed);
}

/* Each thread attaches a region of its own, while the others read the target's table. */
static void *attach_and_put(void *argument)
{
    struct worker *worker = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Aint address = (MPI_Aint)worker->words.data;
        MPI_Win_attach(worker->win, worker->words.data, sizeof(int));
        MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous_rank(), worker->index, next_rank(),
                             worker->index, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Put(&turn, 1, MPI_INT, next_rank(), address, 1, MPI_INT, worker->win);
        MPI_Win_flush(next_rank(), worker->win);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, next_rank(), THREADS + worker->index, NULL, 0, MPI_BYTE,
                     previous_rank(), THREADS + worker->index, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_detach(worker->win, worker->words.data);
        EXPECT_CONTENTS(&worker->words, &turn);
    }
    return NULL;
}

static void threads_attach_shadowed_regions_at_once(void)
{
    if (skip_without_threaded_windows())
        return;
    struct worker workers[THREADS];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    epoch_open(EPOCH_LOCK_ALL, win);
    for (int i = 0; i < THREADS; i++)
        workers[i] =
            (struct worker){.win = win, .index = i, .words = buffer_new(MEM_POOL, sizeof(int))};
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&workers[i].thread, NULL, attach_and_put, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    epoch_close(EPOCH_LOCK_ALL, win);
    MPI_Win_free(&win);
    for (int i = 0; i < THREADS; i++)
        buffer_free(&workers[i].words);
}

/* The windows have one group, so across nodes they share what gpumpi makes and frees for that. */
static void *make_use_and_free_windows(void *argument)
{
    struct worker *worker = argument;
    MPI_Aint address = (MPI_Aint)worker->words.data;
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous_rank(), 0, next_rank(), 0, worker->comm,
                         MPI_STATUS_IGNORE);
    for (int turn = 0; turn < TURNS / 3; turn++) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, worker->comm, &worker->win);
        MPI_Win_attach(worker->win, worker->words.data, sizeof(int));
        MPI_Barrier(worker->comm);
        MPI_Win_lock(MPI_LOCK_SHARED, next_rank(), 0, worker->win);
        MPI_Put(&turn, 1, MPI_INT, next_rank(), address, 1, MPI_INT, worker->win);
        MPI_Win_unlock(next_rank(), worker->win);
        MPI_Win_free(&worker->win);
        EXPECT_CONTENTS(&worker->words, &turn);
    }
    return NULL;
}

static void threads_attach_to_windows_of_their_own(void)
{
    if (skip_without_threaded_windows())
        return;
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.words = buffer_new(MEM_POOL, sizeof(int))};
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&workers[i].thread, NULL, make_use_and_free_windows, &workers[i]),
                  0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&workers[i].comm);
        buffer_free(&workers[i].words);
    }
}

TEST_MAIN_THREADED(TEST_CASE(threads_attach_to_windows_of_their_own),
                   TEST_CASE(threads_attach_shadowed_regions_at_once),
                   TEST_CASE(two_threads_flush_one_deferred_put),
                   TEST_CASE(each_threads_flush_delivers_its_result),
                   TEST_CASE_BY_NAME(own_update_is_seen_though_another_thread_flushed_first))
