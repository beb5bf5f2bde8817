/* One-sided communication between ranks 0 and 1. Windows and operands are of the same kind. */
#include <stdint.h>
#include <stdlib.h>

#include "support/bench.h"

struct epoch {
    int rank;
    MPI_Win win;
    struct buffer window, own;
};

static struct epoch window_new(const struct point *point, size_t window_bytes, size_t own_bytes)
{
    struct epoch epoch = {point->rank, MPI_WIN_NULL, buffer_get(point->kind, window_bytes),
                          buffer_get(point->kind, own_bytes)};
    MPI_Win_create(epoch.window.mpi, (MPI_Aint)window_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &epoch.win);
    return epoch;
}

static void lock(const struct epoch *epoch)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (epoch->rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, epoch->win);
}

static void unlock(const struct epoch *epoch)
{
    if (epoch->rank == 0)
        MPI_Win_unlock(1, epoch->win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static long time_locked(struct point *point, void (*step)(void *), struct epoch *epoch)
{
    lock(epoch);
    long steps = bench_time(point, step, epoch, 1);
    unlock(epoch);
    return steps;
}

static void put_and_flush(void *state)
{
    const struct epoch *epoch = state;
    int bytes = (int)epoch->own.bytes;
    if (epoch->rank != 0)
        return;
    MPI_Put(epoch->own.mpi, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, epoch->win);
    MPI_Win_flush(1, epoch->win);
}

static void get_and_flush(void *state)
{
    const struct epoch *epoch = state;
    int bytes = (int)epoch->own.bytes;
    if (epoch->rank != 0)
        return;
    MPI_Get(epoch->own.mpi, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, epoch->win);
    MPI_Win_flush(1, epoch->win);
}

static bool time_copy(struct point *point, void (*step)(void *))
{
    struct epoch epoch = window_new(point, point->bytes, point->bytes);
    time_locked(point, step, &epoch);

    /* New contents in the same buffers, which nothing cached while timing can supply. */
    bool is_source = point->rank == (step == put_and_flush ? 0 : 1);
    struct buffer end = point->rank == 0 ? epoch.own : epoch.window;
    if (is_source)
        buffer_fill(end, 1);
    lock(&epoch);
    step(&epoch);
    unlock(&epoch);
    bool right = point->rank > 1 || buffer_holds(end, 1);
    MPI_Win_free(&epoch.win);
    return right;
}

static bool put(struct point *point)
{
    return time_copy(point, put_and_flush);
}

static bool get(struct point *point)
{
    return time_copy(point, get_and_flush);
}

static void put_to_each_other(void *state)
{
    const struct epoch *epoch = state;
    int bytes = (int)epoch->own.bytes;
    if (epoch->rank < 2)
        MPI_Put(epoch->own.mpi, bytes, MPI_BYTE, 1 - epoch->rank, 0, bytes, MPI_BYTE, epoch->win);
    MPI_Win_fence(0, epoch->win);
}

static bool time_exchange(struct point *point, size_t own_bytes, void (*step)(void *))
{
    struct epoch epoch = window_new(point, point->bytes, own_bytes);
    MPI_Win_fence(0, epoch.win);
    bench_time(point, step, &epoch, 1);

    buffer_fill(epoch.own, (unsigned)point->rank);
    put_to_each_other(&epoch);
    bool right = point->rank > 1 ||
                 buffer_holds(buffer_slice(epoch.window, 0, own_bytes), 1U - (unsigned)point->rank);
    MPI_Win_free(&epoch.win);
    return right;
}

static bool put_exchange(struct point *point)
{
    return time_exchange(point, point->bytes, put_to_each_other);
}

static void only_fence(void *state)
{
    MPI_Win_fence(0, ((const struct epoch *)state)->win);
}

static bool fence(struct point *point)
{
    return time_exchange(point, point->bytes < 8 ? point->bytes : 8, only_fence);
}

/* Other ranks cannot map pool memory, so its window has a shadow, as any has between nodes. */
static bool fence_shadowed(struct point *point)
{
    struct point pooled = *point;
    pooled.kind = KIND_POOL;
    bool right = fence(&pooled);
    pooled.kind = point->kind;
    *point = pooled;
    return right;
}

static void accumulate_and_flush(void *state)
{
    const struct epoch *epoch = state;
    int count = (int)(epoch->own.bytes / sizeof(int64_t));
    if (epoch->rank != 0)
        return;
    MPI_Accumulate(epoch->own.mpi, count, MPI_INT64_T, 1, 0, count, MPI_INT64_T, MPI_SUM,
                   epoch->win);
    MPI_Win_flush(1, epoch->win);
}

static bool accumulate(struct point *point)
{
    size_t count = (point->bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    int64_t *values = calloc(count, sizeof *values);
    if (!values)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    struct epoch epoch = window_new(point, count * sizeof *values, count * sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = (int64_t)i + 1;
    buffer_write(epoch.own, values);
    long steps = time_locked(point, accumulate_and_flush, &epoch);

    buffer_read(epoch.window, values);
    bool right = true;
    for (size_t i = 0; values && i < count && point->rank == 1; i++)
        right &= values[i] == steps * ((int64_t)i + 1);
    free(values);
    MPI_Win_free(&epoch.win);
    return right;
}

/* The operands of the atomics. */
struct words {
    int64_t zero, one, result;
};

static void fetch_and_flush(void *state)
{
    const struct epoch *epoch = state;
    struct words *words = (struct words *)epoch->own.mpi;
    if (epoch->rank != 0)
        return;
    MPI_Fetch_and_op(&words->one, &words->result, MPI_INT64_T, 1, 0, MPI_SUM, epoch->win);
    MPI_Win_flush(1, epoch->win);
}

/* Takes and releases a flag, so that every swap succeeds. */
static void swap_twice(void *state)
{
    const struct epoch *epoch = state;
    struct words *words = (struct words *)epoch->own.mpi;
    if (epoch->rank != 0)
        return;
    MPI_Compare_and_swap(&words->one, &words->zero, &words->result, MPI_INT64_T, 1, 0, epoch->win);
    MPI_Win_flush(1, epoch->win);
    MPI_Compare_and_swap(&words->zero, &words->one, &words->result, MPI_INT64_T, 1, 0, epoch->win);
    MPI_Win_flush(1, epoch->win);
}

static bool time_atomic(struct point *point, bool swaps)
{
    struct words words = {0, 1, -1};
    struct epoch epoch = window_new(point, sizeof(int64_t), sizeof words);
    buffer_write(epoch.own, &words);
    lock(&epoch);
    long steps = bench_time(point, swaps ? swap_twice : fetch_and_flush, &epoch, swaps ? 2 : 1);
    unlock(&epoch);

    int64_t target;
    buffer_read(epoch.own, &words);
    buffer_read(epoch.window, &target);
    MPI_Win_free(&epoch.win);
    if (point->rank == 0)
        return words.result == (swaps ? 1 : steps - 1);
    return point->rank > 1 || target == (swaps ? 0 : steps);
}

static bool fetch_and_op(struct point *point)
{
    return time_atomic(point, false);
}

static bool compare_and_swap(struct point *point)
{
    return time_atomic(point, true);
}

/* A copy by hand would have to be made by the target, which takes no part. */
#define TWO_RANKS .ranks = 2, .kinds = ((1U << KIND_COUNT) - 1) & ~(1U << KIND_BY_HAND)
#define ANY_SIZE TWO_RANKS, .smallest = 16, .largest = 64 * MIB
#define ONE_WORD TWO_RANKS, .smallest = 8, .largest = 8

static const struct measure measures[] = {
    {"put", "Put and Win_flush", ANY_SIZE, .run = put},
    {"get", "Get and Win_flush", ANY_SIZE, .run = get},
    {"put-exchange", "A Put by each of two ranks, and Win_fence", ANY_SIZE, .run = put_exchange},
    {"accumulate", "Accumulate of 64-bit integers and Win_flush", ANY_SIZE, .run = accumulate},
    {"fetch-and-op", "Fetch_and_op and Win_flush", ONE_WORD, .run = fetch_and_op},
    {"compare-and-swap", "Compare_and_swap and Win_flush", ONE_WORD, .run = compare_and_swap},
    {"fence", "Win_fence on an idle window of this size", TWO_RANKS, .smallest = MIB,
     .largest = 1024 * MIB, .growth = 32, .run = fence},
    {"fence-shadowed", "Win_fence on an idle shadowed window of this size", .ranks = 2,
     .kinds = 1U << KIND_DEVICE, .smallest = MIB, .largest = 1024 * MIB, .growth = 32,
     .run = fence_shadowed},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
