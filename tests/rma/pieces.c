/* Accesses of rank 0 whose target type names several allocations that rank 1 has attached. */
#include "fixture.h"

enum {
    PARTS = 3,
    SHORT_PART = 2 /* cells */
};

/* One row of cells in three allocations, of which the first two are short. */
struct row {
    struct buffer parts[PARTS];
    MPI_Aint addresses[PARTS]; /* rank 1's */
    MPI_Win win;
};

static const enum mem_kind MAPPED_AND_SHADOWED[PARTS] = {MEM_DEVICE, MEM_POOL, MEM_DEVICE};

static struct row row_new(const enum mem_kind kinds[PARTS], const int *cells, int count)
{
    struct row row = {.win = dynamic_window()};
    for (int part = 0; part < PARTS; part++) {
        int first = part * SHORT_PART, length = part + 1 < PARTS ? SHORT_PART : count - first;
        row.parts[part] = buffer_from(test_rank == 1 ? kinds[part] : MEM_HOST, cells + first,
                                      (size_t)length * sizeof(int));
        MPI_Win_attach(row.win, row.parts[part].data, (MPI_Aint)row.parts[part].size);
        row.addresses[part] = from_next((MPI_Aint)row.parts[part].data);
    }
    return row;
}

static void row_free(struct row *row)
{
    MPI_Win_free(&row->win);
    for (int part = 0; part < PARTS; part++)
        buffer_free(&row->parts[part]);
}

/* The cells from `first` up to `end`, as seen from the first part. The caller frees it. */
static MPI_Datatype cells_of(const struct row *row, int first, int end)
{
    int lengths[PARTS], blocks = 0;
    MPI_Aint displacements[PARTS];
    for (int cell = first; cell < end; cell++) {
        int part = cell / SHORT_PART < PARTS ? cell / SHORT_PART : PARTS - 1;
        int index = cell - part * SHORT_PART;
        if (cell == first || index == 0) {
            displacements[blocks] =
                row->addresses[part] - row->addresses[0] + index * (MPI_Aint)sizeof(int);
            lengths[blocks++] = 0;
        }
        lengths[blocks - 1]++;
    }
    MPI_Datatype type;
    MPI_Type_create_hindexed(blocks, lengths, displacements, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* It reaches six cells, from every other cell of its own buffers. */
static void check_spaced_accesses(const struct row *row, enum mem_kind own)
{
    int values[] = {1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6}, found[6];
    struct buffer out = buffer_from(own, values, sizeof values);
    struct buffer in = buffer_from(own, values, sizeof values);
    MPI_Datatype spaced = strided(6, 2, MPI_INT), six = cells_of(row, 0, 6);
    MPI_Aint address = row->addresses[0];
    MPI_Win win = row->win;
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Put(out.data, 1, spaced, 1, address, 1, six, win);
    MPI_Win_flush(1, win);
    MPI_Accumulate(out.data, 1, spaced, 1, address, 1, six, MPI_SUM, win);
    MPI_Rget_accumulate(out.data, 1, spaced, in.data, 1, spaced, 1, address, 1, six, MPI_SUM, win,
                        &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_CONTENTS(&in, ((int[]){2, -1, 4, -1, 6, -1, 8, -1, 10, -1, 12}));
    MPI_Get_accumulate(NULL, 0, MPI_INT, found, 6, MPI_INT, 1, address, 1, six, MPI_NO_OP, win);
    MPI_Win_flush(1, win);
    MPI_Get(in.data, 1, spaced, 1, address, 1, six, win);
    MPI_Win_unlock(1, win);
    EXPECT_CONTENTS(&in, ((int[]){3, -1, 6, -1, 9, -1, 12, -1, 15, -1, 18}));
    for (int index = 0; index < LENGTH(found); index++)
        EXPECT_EQ(found[index], 3 * (index + 1));
    MPI_Type_free(&spaced);
    MPI_Type_free(&six);
    buffer_free(&out);
    buffer_free(&in);
}

static void check_row(const enum mem_kind kinds[PARTS])
{
    static const int expected[PARTS][SHORT_PART] = {{3, 7}, {8, 12}, {15, 18}};
    struct row row = row_new(kinds, (int[6]){0}, 6);
    if (test_rank == 0) {
        check_spaced_accesses(&row, MEM_HOST);
        check_spaced_accesses(&row, MEM_DEVICE);
        int ends[] = {7, 8};
        MPI_Datatype two = cells_of(&row, 1, 3);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, row.win);
        MPI_Put(ends, 2, MPI_INT, 1, row.addresses[0], 1, two, row.win);
        MPI_Win_unlock(1, row.win);
        MPI_Type_free(&two);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int part = 0; part < PARTS && test_rank == 1; part++)
        EXPECT_CONTENTS(&row.parts[part], expected[part]);
    row_free(&row);
}

static void access_may_span_allocations_of_any_kind(void)
{
    static const enum mem_kind rows[][PARTS] = {{MEM_DEVICE, MEM_POOL, MEM_DEVICE},
                                                {MEM_DEVICE, MEM_DEVICE, MEM_DEVICE},
                                                {MEM_POOL, MEM_HOST, MEM_DEVICE}};
    if (test_skip_if_bare())
        return;
    for (int index = 0; index < LENGTH(rows); index++) {
        test_context("row %d", index);
        check_row(rows[index]);
    }
}

/* The second cell lies between two regions of one allocation. */
static void check_gap_is_refused(enum mem_kind kind)
{
    struct buffer memory = buffer_new(kind, sizeof(int[5]));
    MPI_Win win = dynamic_window();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory.data, sizeof(int));
    MPI_Win_attach(win, buffer_at(&memory, sizeof(int[4])), sizeof(int));
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    MPI_Datatype spaced = strided(3, 2, MPI_INT);
    epoch_open(EPOCH_LOCK, win);
    EXPECT_CLASS(MPI_Put((int[]){1, 2, 3}, 3, MPI_INT, next_rank(), address, 1, spaced, win),
                 MPI_ERR_RMA_RANGE);
    epoch_close(EPOCH_LOCK, win);
    MPI_Win_free(&win);
    MPI_Type_free(&spaced);
    EXPECT_BLANK(&memory);
    buffer_free(&memory);
}

static void access_to_a_gap_between_regions_is_refused_whole(void)
{
    if (!test_skip_if_bare())
        for_each_route(check_gap_is_refused);
}

/* Each access reaches four cells. The last two overlap, and MPI orders them. */
static void check_requests_on_a_held_gpu(const struct row *row)
{
    struct buffer out = buffer_from(MEM_DEVICE, (int[]){1, 2, 3, 4}, sizeof(int[4]));
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    static const int expected[][4] = {{1, 2, 3, 4}, {2, 4, 6, 8}};
    MPI_Datatype four = cells_of(row, 0, 4);
    MPI_Aint address = row->addresses[0];
    MPI_Win win = row->win;
    for (int step = 0; step < 3; step++) {
        test_context("step %d", step);
        MPI_Request request, freed;
        int done;
        struct hold *hold = stream_hold(0, 10);
        if (step == 0) {
            MPI_Rput(out.data, 4, MPI_INT, 1, address, 1, four, win, &request);
        } else if (step == 1) {
            MPI_Rget(in.data, 4, MPI_INT, 1, address, 1, four, win, &request);
        } else {
            MPI_Raccumulate(out.data, 4, MPI_INT, 1, address, 1, four, MPI_SUM, win, &freed);
            MPI_Request_free(&freed);
            MPI_Rget_accumulate(out.data, 4, MPI_INT, in.data, 4, MPI_INT, 1, address, 1, four,
                                MPI_SUM, win, &request);
        }
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        EXPECT(!done);
        EXPECT(stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (step > 0)
            EXPECT_CONTENTS(&in, expected[step - 1]);
        MPI_Win_flush(1, win);
    }
    MPI_Type_free(&four);
    buffer_free(&out);
    buffer_free(&in);
}

/* The last access has more pieces than may be unfinished at once. */
static void request_in_pieces_starts_on_a_held_gpu(void)
{
    if (test_skip_if_bare())
        return;
    static int cells[17000], found[LENGTH(cells)][2];
    for (int index = 4; index < LENGTH(cells); index++)
        cells[index] = 3 * (index + 1);
    struct row row = row_new(MAPPED_AND_SHADOWED, cells, LENGTH(cells));
    if (test_rank == 0) {
        MPI_Datatype spaced = strided(LENGTH(cells), 2, MPI_INT);
        MPI_Datatype all = cells_of(&row, 0, LENGTH(cells));
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, row.win);
        check_requests_on_a_held_gpu(&row);
        MPI_Rget(found, 1, spaced, 1, row.addresses[0], 1, all, row.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int wrong = 0;
        for (int index = 0; index < LENGTH(cells); index++)
            wrong += found[index][0] != 3 * (index + 1);
        EXPECT_EQ(wrong, 0);
        MPI_Win_unlock(1, row.win);
        MPI_Type_free(&spaced);
        MPI_Type_free(&all);
    }
    row_free(&row);
}

/* Rank 0's downloads fail. The shadowed piece needs one after it has started. A small mapped piece
 * needs one to start, so the second call fails itself. */
static void error_of_a_piece_goes_to_the_request(void)
{
    if (test_skip_if_bare())
        return;
    static int cells[1 << 18];
    struct row row = row_new(MAPPED_AND_SHADOWED, cells, LENGTH(cells));
    MPI_Win win = row.win;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (test_rank == 0) {
        void *own;
        MPI_Datatype rest = cells_of(&row, 2, LENGTH(cells)), four = cells_of(&row, 0, 4);
        MPI_Aint address = row.addresses[0];
        MPI_Request request = MPI_REQUEST_NULL;
        CUDA_OK(cudaMalloc(&own, sizeof cells));
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        EXPECT_EQ(MPI_Rput(own, LENGTH(cells) - 2, MPI_INT, 1, address, 1, rest, win, &request),
                  MPI_SUCCESS);
        EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        EXPECT(MPI_Rput(own, 4, MPI_INT, 1, address, 1, four, win, &request) != MPI_SUCCESS);
        EXPECT_EQ(MPI_Win_unlock(1, win), MPI_SUCCESS);
        CUDA_OK(cudaFree(own));
        MPI_Type_free(&rest);
        MPI_Type_free(&four);
    }
    row_free(&row);
}

TEST_MAIN(TEST_CASE(access_may_span_allocations_of_any_kind),
          TEST_CASE(access_to_a_gap_between_regions_is_refused_whole),
          TEST_CASE(request_in_pieces_starts_on_a_held_gpu),
          TEST_CASE_BY_NAME(error_of_a_piece_goes_to_the_request))
