/* The accumulates and atomics. */
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

static int old_value(int rank, int index)
{
    return (index * 7 + rank) % 1000;
}

static int operand(int rank, int index)
{
    return (index * 13 + 5 * rank) % 999 + 1;
}

static int combined(MPI_Op op, int old, int operand)
{
    if (op == MPI_SUM)
        return old + operand;
    if (op == MPI_MAX)
        return old > operand ? old : operand;
    if (op == MPI_BXOR)
        return old ^ operand;
    return op == MPI_REPLACE ? operand : old;
}

/* Whether a fault of the named host MPI is out of the way: it is another MPI, or it performs no
 * access to this window. Collective. */
static bool is_safe_from(const char *faulty_mpi, const struct exposed *exposed)
{
    int *model = NULL;
    int found = 0;
    MPI_Win_get_attr(exposed->win, MPI_WIN_MODEL, &model, &found);
    int direct = exposed->memory.kind == MEM_DEVICE && *model == MPI_WIN_UNIFIED && !test_is_bare();
    MPI_Allreduce(MPI_IN_PLACE, &direct, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return direct || !test_mpi_is(faulty_mpi);
}

static int *spread(int (*value)(int, int), int rank, int count, int stride)
{
    size_t bytes = (size_t)count * stride * sizeof(int);
    int *array = memset(test_alloc(bytes), BUFFER_BLANK, bytes);
    for (int i = 0; i < count; i++)
        array[(size_t)i * stride] = value(rank, i);
    return array;
}

struct shape {
    int count;
    int own_stride, far_stride;
};

static void check_accumulate(struct exposed *exposed, enum mem_kind own, MPI_Op op, bool fetches,
                             struct shape shape)
{
    size_t own_bytes = (size_t)shape.count * shape.own_stride * sizeof(int);
    size_t far_bytes = (size_t)shape.count * shape.far_stride * sizeof(int);
    int *window = spread(old_value, test_rank, shape.count, shape.far_stride);
    int *operands = spread(operand, test_rank, shape.count, shape.own_stride);
    int *fetched = spread(old_value, next_rank(), shape.count, shape.own_stride);
    struct buffer source = buffer_from(own, operands, own_bytes);
    struct buffer result = buffer_new(own, own_bytes);
    MPI_Datatype near = strided(shape.count, shape.own_stride, MPI_INT);
    MPI_Datatype far = strided(shape.count, shape.far_stride, MPI_INT);
    buffer_write(&exposed->memory, 0, window, far_bytes);

    epoch_open(EPOCH_FENCE, exposed->win);
    if (fetches)
        MPI_Get_accumulate(source.data, 1, near, result.data, 1, near, next_rank(), 0, 1, far, op,
                           exposed->win);
    else
        MPI_Accumulate(source.data, 1, near, next_rank(), 0, 1, far, op, exposed->win);
    epoch_close(EPOCH_FENCE, exposed->win);

    for (int i = 0; i < shape.count; i++)
        window[(size_t)i * shape.far_stride] =
            combined(op, old_value(test_rank, i), operand(previous_rank(), i));
    EXPECT_BYTES(&exposed->memory, 0, window, far_bytes);
    if (fetches)
        EXPECT_CONTENTS(&result, fetched);
    MPI_Type_free(&near);
    MPI_Type_free(&far);
    buffer_free(&source);
    buffer_free(&result);
    free(window);
    free(operands);
    free(fetched);
}

PLACED_CASE(operations_apply_and_return_the_old_values)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    struct exposed exposed = exposed_new(window, NULL, 400, sizeof(int));
    for (int i = 0; i < LENGTH(ops); i++) {
        check_accumulate(&exposed, own, ops[i], true, (struct shape){100, 1, 1});
        if (ops[i] != MPI_NO_OP)
            check_accumulate(&exposed, own, ops[i], false, (struct shape){100, 1, 1});
    }
    exposed_free(&exposed);
}

PLACED_CASE(large_and_strided_arrays_accumulate)
{
    static const struct shape shapes[] = {
        {70000, 1, 1}, {50, 2, 3}, {17000, 1, 2}, {17000, 2, 1}, {17000, 3, 2}};
    struct exposed exposed = exposed_new(window, NULL, 70000 * sizeof(int), sizeof(int));
    /* Its osc pt2pt corrupts the heap when it fetches from a type with gaps, host memory or not. */
    bool gaps_too = is_safe_from("Open MPI 4.1", &exposed);
    for (int i = 0; i < LENGTH(shapes); i++)
        check_accumulate(&exposed, own, MPI_SUM,
                         i % 2 == 0 && (gaps_too || shapes[i].far_stride == 1), shapes[i]);
    check_accumulate(&exposed, own, MPI_REPLACE, true, shapes[0]);
    exposed_free(&exposed);
}

PLACED_CASE(pairs_with_padding_find_the_location)
{
    struct pair {
        double value;
        int index;
    } mine[3] = {{1, 10}, {5, 11}, {3, 12}}, offered[3] = {{2, 20}, {4, 21}, {3, 2}};
    const struct pair best[3] = {{2, 20}, {5, 11}, {3, 2}};
    struct exposed exposed = exposed_new(window, mine, sizeof mine, sizeof *mine);
    /* Open MPI 4.1.4 and 5.0.11 corrupt the heap with this type, on plain host memory too. */
    if (!is_safe_from("Open MPI", &exposed)) {
        exposed_free(&exposed);
        return;
    }
    struct buffer source = buffer_from(own, offered, sizeof offered);
    struct buffer result = buffer_new(own, sizeof mine);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Get_accumulate(source.data, 3, MPI_DOUBLE_INT, result.data, 3, MPI_DOUBLE_INT, next_rank(),
                       0, 3, MPI_DOUBLE_INT, MPI_MAXLOC, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    for (int i = 0; i < 3; i++) {
        size_t data_bytes = sizeof(double) + sizeof(int);
        EXPECT_BYTES(&exposed.memory, i * sizeof *best, &best[i], data_bytes);
        EXPECT_BYTES(&result, i * sizeof *mine, &mine[i], data_bytes);
    }
    buffer_free(&source);
    buffer_free(&result);
    exposed_free(&exposed);
}

PLACED_CASE(no_op_never_reads_its_source)
{
    long value = 40 + test_rank;
    struct exposed exposed = exposed_new(window, &value, sizeof value, sizeof value);
    struct buffer result = buffer_new(own, 2 * sizeof value);
    MPI_Request request;
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Fetch_and_op(NULL, result.data, MPI_LONG, next_rank(), 0, MPI_NO_OP, exposed.win);
    MPI_Rget_accumulate(NULL, 0, MPI_LONG, buffer_at(&result, sizeof value), 1, MPI_LONG,
                        next_rank(), 0, 1, MPI_LONG, MPI_NO_OP, exposed.win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const long expected[2] = {40 + next_rank(), 40 + next_rank()};
    EXPECT_BYTES(&result, sizeof value, &expected[1], sizeof value);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_CONTENTS(&result, expected);
    EXPECT_CONTENTS(&exposed.memory, &value);
    buffer_free(&result);
    exposed_free(&exposed);
}

PLACED_CASE(accumulates_of_one_rank_keep_their_order)
{
    const int operands[] = {5, 3, 4};
    struct exposed exposed = exposed_new(window, &(int){1000}, sizeof(int), sizeof(int));
    struct buffer source = buffer_from(own, operands, sizeof operands);
    const MPI_Op ops[] = {MPI_REPLACE, MPI_PROD, MPI_SUM};
    MPI_Request requests[3];
    MPI_Status statuses[3];
    epoch_open(EPOCH_LOCK, exposed.win);
    for (int i = 0; i < 3; i++)
        MPI_Raccumulate(buffer_at(&source, i * sizeof(int)), 1, MPI_INT, next_rank(), 0, 1, MPI_INT,
                        ops[i], exposed.win, &requests[i]);
    MPI_Waitall(3, requests, statuses);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, &(int){5 * 3 + 4});
    buffer_free(&source);
    exposed_free(&exposed);
}

enum {
    TURNS = 40
};

static long read_long(const struct buffer *buffer, int index)
{
    long value;
    buffer_read(buffer, index * sizeof value, &value, sizeof value);
    return value;
}

/* Every rank draws tickets from one counter, and adds to another. */
PLACED_CASE(contended_tickets_are_unique_and_totals_exact)
{
    struct exposed exposed = exposed_new(window, (long[]){0, 0}, 2 * sizeof(long), sizeof(long));
    struct buffer one = buffer_from(own, &(long){1}, sizeof(long));
    struct buffer ticket = buffer_new(own, sizeof(long));
    int total = TURNS * test_ranks;
    int *drawn = test_alloc(total * sizeof *drawn);
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Fetch_and_op(one.data, ticket.data, MPI_LONG, 0, 0, MPI_SUM, exposed.win);
        MPI_Accumulate(one.data, 1, MPI_LONG, 0, 1, 1, MPI_LONG, MPI_SUM, exposed.win);
        MPI_Win_flush(0, exposed.win);
        long number = read_long(&ticket, 0);
        if (EXPECT(number >= 0 && number < total))
            drawn[number]++;
    }
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    MPI_Allreduce(MPI_IN_PLACE, drawn, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int number = 0; number < total; number++)
        EXPECT_EQ(drawn[number], 1);
    if (test_rank == 0)
        EXPECT_CONTENTS(&exposed.memory, ((long[]){total, total}));
    free(drawn);
    buffer_free(&one);
    buffer_free(&ticket);
    exposed_free(&exposed);
}

PLACED_CASE(contended_swaps_count_exactly)
{
    struct exposed exposed = exposed_new(window, &(long){0}, sizeof(long), sizeof(long));
    struct buffer words = buffer_new(own, 3 * sizeof(long));
    long guess = -1;
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    for (int added = 0; added < TURNS;) {
        buffer_write(&words, 0, (long[]){guess + 1, guess}, 2 * sizeof(long));
        MPI_Compare_and_swap(words.data, buffer_at(&words, sizeof(long)),
                             buffer_at(&words, 2 * sizeof(long)), MPI_LONG, 0, 0, exposed.win);
        MPI_Win_flush(0, exposed.win);
        long found = read_long(&words, 2);
        added += found == guess;
        guess = found == guess ? guess + 1 : found;
    }
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    if (test_rank == 0)
        EXPECT_EQ(read_long(&exposed.memory, 0), TURNS * test_ranks);
    buffer_free(&words);
    exposed_free(&exposed);
}

/* Large enough for a kernel, while small atomics hit the same array. */
static void contended_arrays_sum_exactly(void)
{
    enum {
        COUNT = 20000,
        ROUNDS = 5
    };
    int *values = test_alloc(COUNT * sizeof *values);
    struct exposed exposed = exposed_new(MEM_DEVICE, values, COUNT * sizeof *values, sizeof(int));
    for (int i = 0; i < COUNT; i++)
        values[i] = 1;
    struct buffer ones = buffer_from(MEM_DEVICE, values, COUNT * sizeof *values);
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(ones.data, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_SUM, exposed.win);
        MPI_Accumulate(ones.data, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, exposed.win);
    }
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    for (int i = 0; i < COUNT; i++)
        values[i] = test_rank == 0 ? (i == 0 ? 2 : 1) * ROUNDS * test_ranks : 0;
    EXPECT_CONTENTS(&exposed.memory, values);
    free(values);
    buffer_free(&ones);
    exposed_free(&exposed);
}

TEST_MAIN(TEST_CASE(operations_apply_and_return_the_old_values),
          TEST_CASE(large_and_strided_arrays_accumulate),
          TEST_CASE(pairs_with_padding_find_the_location), TEST_CASE(no_op_never_reads_its_source),
          TEST_CASE(accumulates_of_one_rank_keep_their_order),
          TEST_CASE(contended_tickets_are_unique_and_totals_exact),
          TEST_CASE(contended_swaps_count_exactly), TEST_CASE(contended_arrays_sum_exactly))
