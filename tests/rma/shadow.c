/* A shadowed window costs what was touched, and misses no update. Pool memory is always shadowed.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

#define LARGE (5 * MIB + 13) /* enough for digests, and for more than one batch of pages */

static long long driver_calls(const char *name)
{
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count(name);
}

static void fetch_all(const struct exposed *exposed, char *to)
{
    int bytes = (int)exposed->memory.size;
    epoch_open(EPOCH_LOCK, exposed->win);
    MPI_Get(to, bytes, MPI_BYTE, next_rank(), 0, bytes, MPI_BYTE, exposed->win);
    epoch_close(EPOCH_LOCK, exposed->win);
}

static void idle_window_is_not_downloaded(void)
{
    long long calls[2];
    for (int large = 0; large < 2; large++) {
        struct exposed exposed = exposed_new(MEM_POOL, NULL, large ? 24 * MIB : 2 * MIB, 1);
        MPI_Win_fence(0, exposed.win);
        long long launches = driver_calls("cuLaunchKernel");
        long long downloads = driver_calls("cuMemcpyDtoHAsync");
        MPI_Win_fence(MPI_MODE_NOSUCCEED, exposed.win);
        MPI_Barrier(MPI_COMM_WORLD);
        calls[large] = driver_calls("cuLaunchKernel") - launches;
        EXPECT_EQ(driver_calls("cuMemcpyDtoHAsync"), downloads);
        long long before = driver_calls("any");
        MPI_Barrier(MPI_COMM_SELF);
        EXPECT_EQ(driver_calls("any"), before);
        exposed_free(&exposed);
    }
    EXPECT_EQ(calls[0], 2);
    EXPECT_EQ(calls[1], 2);
}

/* The window starts and ends inside a word. */
static void every_store_is_published(void)
{
    static const size_t places[] = {0, 12, 13, 65532, 65533, 4 * MIB - 3, LARGE - 2, LARGE - 1};
    struct buffer memory = buffer_new(MEM_POOL, LARGE + 3);
    struct exposed exposed = {{buffer_at(&memory, 3), LARGE, MEM_POOL, NULL}, MPI_WIN_NULL};
    char *expected = test_alloc(LARGE), *fetched = test_alloc(LARGE);
    pattern_write(expected, 1, 0, LARGE);
    buffer_write(&exposed.memory, 0, expected, LARGE);
    MPI_Win_create(exposed.memory.data, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed.win);
    for (int index = 0; index < LENGTH(places); index++) {
        test_context("byte %zu", places[index]);
        expected[places[index]] ^= (char)0x80;
        buffer_write(&exposed.memory, places[index], &expected[places[index]], 1);
        fetch_all(&exposed, fetched);
        EXPECT(memcmp(fetched, expected, LARGE) == 0);
    }
    MPI_Win_free(&exposed.win);
    buffer_free(&memory);
    free(expected);
    free(fetched);
}

/* The page then has the digests that it had before the put. */
static void store_that_undoes_a_put_is_published(void)
{
    struct exposed exposed = exposed_new(MEM_POOL, NULL, 2 * MIB, 1);
    unsigned char byte = 1;
    epoch_open(EPOCH_START, exposed.win);
    MPI_Put(&byte, 1, MPI_BYTE, next_rank(), MIB, 1, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_START, exposed.win);
    EXPECT_BYTES(&exposed.memory, MIB, &byte, 1);
    buffer_clear(&exposed.memory);
    epoch_open(EPOCH_START, exposed.win);
    MPI_Get(&byte, 1, MPI_BYTE, next_rank(), MIB, 1, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_START, exposed.win);
    EXPECT_EQ(byte, BUFFER_BLANK);
    exposed_free(&exposed);
}

static void tell_previous_and_hear_next(void)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, previous_rank(), 0, NULL, 0, MPI_BYTE, next_rank(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void tell_next_and_hear_previous(void)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, next_rank(), 0, NULL, 0, MPI_BYTE, previous_rank(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The put changes nothing in the public copy, which has not seen the store before it. */
static void put_of_the_published_value_overwrites_a_store(void)
{
    static const int zeroes[6], stored[6] = {5, 5, 5, 5, 5, 5};
    MPI_Datatype alternate = strided(2, 2, MPI_INT);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        test_context("epoch %d", epoch);
        struct exposed exposed = exposed_new(MEM_POOL, zeroes, sizeof zeroes, sizeof(int));
        epoch_open(epoch, exposed.win);
        buffer_write(&exposed.memory, 0, stored, sizeof stored);
        tell_previous_and_hear_next();
        MPI_Put(zeroes, 1, MPI_INT, next_rank(), 0, 1, MPI_INT, exposed.win);
        MPI_Put(zeroes, 2, MPI_INT, next_rank(), 2, 1, alternate, exposed.win);
        if (epoch >= EPOCH_LOCK) {
            MPI_Win_flush(next_rank(), exposed.win);
            tell_next_and_hear_previous();
        }
        epoch_close(epoch, exposed.win);
        EXPECT_CONTENTS(&exposed.memory, ((int[]){0, 5, 0, 5, 0, 5}));
        exposed_free(&exposed);
    }
    MPI_Type_free(&alternate);
}

/* There are more than an origin keeps notes of, and with flushes more than a mailbox holds. Ranks
 * differ in their unit of displacement in the second round. */
static void scattered_updates_all_arrive(void)
{
    enum {
        CELLS = 6000,
        UPDATES = 1500
    };
    static int expected[CELLS], values[UPDATES];
    for (int round = 0; round < 2 * EPOCHS; round++) {
        enum epoch epoch = round % EPOCHS;
        bool own_in_bytes = round >= EPOCHS && test_rank % 2;
        int scale = round >= EPOCHS && next_rank() % 2 ? sizeof(int) : 1;
        test_context("round %d", round);
        memset(expected, 0, sizeof expected);
        struct exposed exposed =
            exposed_new(MEM_POOL, expected, sizeof expected, own_in_bytes ? 1 : sizeof(int));
        epoch_open(epoch, exposed.win);
        for (int update = 0; update < UPDATES; update++) {
            int cell = update * 1237 % CELLS;
            expected[cell] = values[update] = update + 1;
            MPI_Accumulate(&values[update], 1, MPI_INT, next_rank(), (MPI_Aint)cell * scale, 1,
                           MPI_INT, update % 2 ? MPI_SUM : MPI_REPLACE, exposed.win);
            if (epoch == EPOCH_LOCK_ALL && update % 100 == 0)
                MPI_Win_flush_all(exposed.win);
        }
        epoch_close(epoch, exposed.win);
        EXPECT_CONTENTS(&exposed.memory, expected);
        exposed_free(&exposed);
    }
}

static void column_of_a_wide_array_arrives_backwards(void)
{
    enum {
        ROWS = 40,
        WIDTH = 10000
    };
    static int expected[ROWS][WIDTH];
    int column[ROWS];
    struct exposed exposed = exposed_new(MEM_POOL, expected, sizeof expected, sizeof(int));
    MPI_Datatype upwards = strided(ROWS, -WIDTH, MPI_INT);
    for (int row = 0; row < ROWS; row++)
        expected[ROWS - 1 - row][7] = column[row] = row + 1;
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Accumulate(column, ROWS, MPI_INT, next_rank(), (ROWS - 1) * WIDTH + 7, 1, upwards, MPI_SUM,
                   exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, expected);
    MPI_Type_free(&upwards);
    exposed_free(&exposed);
}

static int read_on_delete(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    EXPECT_PATTERN((struct buffer *)value, 4, 100);
    return MPI_Barrier(MPI_COMM_WORLD);
}

ROUTED_CASE(delete_callback_sees_the_last_update_and_may_communicate)
{
    struct exposed exposed = exposed_new(kind, NULL, 100, 1);
    char out[100];
    int key;
    pattern_write(out, 4, 0, sizeof out);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, read_on_delete, &key, NULL);
    MPI_Win_set_attr(exposed.win, key, &exposed.memory);
    MPI_Win_lock(MPI_LOCK_SHARED, next_rank(), 0, exposed.win);
    MPI_Put(out, 100, MPI_BYTE, next_rank(), 0, 100, MPI_BYTE, exposed.win);
    MPI_Win_unlock(next_rank(), exposed.win);
    exposed_free(&exposed);
    MPI_Win_free_keyval(&key);
}

/* The launch ends normally, though gpumpi has a window and an epoch of its own behind this one. */
static void window_may_be_left_to_finalize(void)
{
    if (test_mpi_is("MPICH")) {
        test_skip("over UCX 1.13, MPICH 4.0.2 itself aborts at a window that was not freed");
        return;
    }
    struct exposed exposed = exposed_new(MEM_POOL, NULL, 1, 1);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Put("x", 1, MPI_BYTE, next_rank(), 0, 1, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, "x");
}

/* Only the middle number and half of each of the others is exposed. The rank fetches the middle one
 * of the next rank over those, where the previous rank reads it in the epoch after. */
static void check_results_across_edges(bool dynamic)
{
    int64_t own = (int64_t)(test_rank + 1) * 0x100000001, next = 0x100000001 * (next_rank() + 1LL);
    int32_t halves[2] = {0};
    struct buffer memory = buffer_from(MEM_POOL, (int64_t[]){-1, own, -1}, sizeof(int64_t[3]));
    MPI_Aint base = 0;
    MPI_Win win;
    if (dynamic) {
        win = dynamic_window();
        MPI_Win_attach(win, buffer_at(&memory, 4), 16);
        base = from_next((MPI_Aint)buffer_at(&memory, 4));
    } else {
        MPI_Win_create(buffer_at(&memory, 4), 16, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    MPI_Win_fence(0, win);
    MPI_Fetch_and_op(NULL, memory.data, MPI_INT64_T, next_rank(), base + 4, MPI_NO_OP, win);
    MPI_Get_accumulate(NULL, 0, MPI_INT64_T, buffer_at(&memory, 16), 1, MPI_INT64_T, next_rank(),
                       base + 4, 1, MPI_INT64_T, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    MPI_Get(&halves[0], 1, MPI_INT32_T, next_rank(), base, 1, MPI_INT32_T, win);
    MPI_Get(&halves[1], 1, MPI_INT32_T, next_rank(), base + 12, 1, MPI_INT32_T, win);
    /* A host that serves them in the target's calls can now do so before the next fence. */
    for (int turn = 0; turn < 3; turn++)
        (void)from_next(0);
    MPI_Win_fence(0, win);
    for (int half = 0; half < LENGTH(halves); half++)
        EXPECT_EQ(halves[half], (test_rank + 2) % test_ranks + 1);
    EXPECT_CONTENTS(&memory, ((int64_t[]){next, own, next}));
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void result_across_the_edge_of_a_window_is_there_after_the_fence(void)
{
    check_results_across_edges(false);
}

static void result_across_the_edge_of_a_region_is_there_after_the_fence(void)
{
    check_results_across_edges(true);
}

TEST_MAIN(TEST_CASE(result_across_the_edge_of_a_window_is_there_after_the_fence),
          TEST_CASE(result_across_the_edge_of_a_region_is_there_after_the_fence),
          TEST_CASE_BY_NAME(window_may_be_left_to_finalize),
          TEST_CASE_BY_NAME(idle_window_is_not_downloaded), TEST_CASE(every_store_is_published),
          TEST_CASE(store_that_undoes_a_put_is_published),
          TEST_CASE(put_of_the_published_value_overwrites_a_store),
          TEST_CASE(scattered_updates_all_arrive),
          TEST_CASE(column_of_a_wide_array_arrives_backwards),
          TEST_CASE(delete_callback_sees_the_last_update_and_may_communicate))
