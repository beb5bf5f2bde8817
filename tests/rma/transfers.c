/* MPI_Put and MPI_Get. */
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

/* Puts into the next rank's blank window, then reads that back. */
static void round_trip(struct exposed *exposed, enum mem_kind own, enum epoch epoch, int bytes)
{
    size_t size = exposed->memory.size;
    struct buffer out = buffer_new(own, size);
    struct buffer back = buffer_new(own, size);
    buffer_fill(&out, bytes + test_rank);
    buffer_clear(&exposed->memory);

    epoch_open(epoch, exposed->win);
    MPI_Put(out.data, bytes, MPI_BYTE, next_rank(), 0, bytes, MPI_BYTE, exposed->win);
    epoch_close(epoch, exposed->win);
    EXPECT_PATTERN(&exposed->memory, bytes + previous_rank(), bytes);

    epoch_open(epoch, exposed->win);
    MPI_Get(back.data, bytes, MPI_BYTE, next_rank(), 0, bytes, MPI_BYTE, exposed->win);
    epoch_close(epoch, exposed->win);
    EXPECT_PATTERN(&back, bytes + test_rank, bytes);
    buffer_free(&out);
    buffer_free(&back);
}

PLACED_CASE(data_arrives_in_every_kind_of_epoch)
{
    struct exposed exposed = exposed_new(window, NULL, 5000, 1);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++)
        round_trip(&exposed, own, epoch, 4001 + (int)epoch);
    exposed_free(&exposed);
}

PLACED_CASE(every_size_arrives)
{
    static const int sizes[] = {0, 1, 7, 32 * KIB, 32 * KIB + 1, MIB, MIB + 3};
    struct exposed exposed = exposed_new(window, NULL, MIB + 100, 1);
    for (int i = 0; i < LENGTH(sizes); i++)
        round_trip(&exposed, own, EPOCH_FENCE, sizes[i]);
    exposed_free(&exposed);
}

static void every_kind_of_memory_serves_both_ends(void)
{
    for (enum mem_kind kind = MEM_PINNED; kind < MEM_KINDS; kind++) {
        test_context("%s", mem_kind_name(kind));
        struct exposed same = exposed_new(kind, NULL, 300 * KIB, 1);
        struct exposed device = exposed_new(MEM_DEVICE, NULL, 300 * KIB, 1);
        round_trip(&same, MEM_DEVICE, EPOCH_LOCK, 299 * KIB);
        round_trip(&device, kind, EPOCH_LOCK, 299 * KIB);
        exposed_free(&same);
        exposed_free(&device);
    }
}

static void check_strides(enum mem_kind window, enum mem_kind own, int own_stride, int far_stride)
{
    enum {
        ITEMS = 1000,
        SHIFT = 5,
        ROOM = 3 * ITEMS + SHIFT
    };
    int mine[ROOM];
    int in_window[ROOM];
    int read_back[ROOM];
    memset(in_window, BUFFER_BLANK, sizeof in_window);
    memset(read_back, BUFFER_BLANK, sizeof read_back);
    for (int i = 0; i < ROOM; i++)
        mine[i] = 10000 * test_rank + i;
    for (int i = 0; i < ITEMS; i++) {
        int at = i * own_stride;
        in_window[SHIFT + i * far_stride] = 10000 * previous_rank() + at;
        read_back[at] = mine[at];
    }
    struct exposed exposed = exposed_new(window, NULL, sizeof mine, sizeof(int));
    struct buffer out = buffer_from(own, mine, sizeof mine);
    struct buffer back = buffer_new(own, sizeof mine);

    for (int reading = 0; reading < 2; reading++) {
        MPI_Datatype near = strided(ITEMS, own_stride, MPI_INT);
        MPI_Datatype far = strided(ITEMS, far_stride, MPI_INT);
        epoch_open(EPOCH_FENCE, exposed.win);
        if (reading)
            MPI_Get(back.data, 1, near, next_rank(), SHIFT, 1, far, exposed.win);
        else
            MPI_Put(out.data, 1, near, next_rank(), SHIFT, 1, far, exposed.win);
        MPI_Type_free(&near);
        MPI_Type_free(&far);
        epoch_close(EPOCH_FENCE, exposed.win);
    }
    EXPECT_CONTENTS(&exposed.memory, in_window);
    EXPECT_CONTENTS(&back, read_back);
    buffer_free(&out);
    buffer_free(&back);
    exposed_free(&exposed);
}

PLACED_CASE(derived_types_leave_gaps_alone_and_may_be_freed_early)
{
    check_strides(window, own, 1, 3);
    check_strides(window, own, 2, 1);
    check_strides(window, own, 2, 3);
}

/* As with a receive, the buffer may have more room than the data needs. Host buffers are left out,
 * because MPICH 4.0.2 fills the whole of one. */
PLACED_CASE(short_get_leaves_the_rest_of_its_buffer_alone)
{
    enum {
        FETCHED = 40,
        ROOM = 100
    };
    if (own == MEM_HOST || test_skip_if_bare())
        return;
    char contents[ROOM];
    pattern_write(contents, 3, 0, sizeof contents);
    struct exposed exposed = exposed_new(window, contents, sizeof contents, 1);
    struct buffer got = buffer_new(own, ROOM);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Get(got.data, ROOM, MPI_BYTE, next_rank(), 0, FETCHED, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_PATTERN(&got, 3, FETCHED);
    buffer_free(&got);
    exposed_free(&exposed);
}

PLACED_CASE(each_flush_delivers_a_get)
{
    char contents[600];
    pattern_write(contents, test_rank, 0, sizeof contents);
    struct exposed exposed = exposed_new(window, contents, sizeof contents, 1);
    MPI_Win win = exposed.win;
    epoch_open(EPOCH_LOCK_ALL, win);
    for (int form = 0; form < 4; form++) {
        struct buffer in = buffer_new(own, sizeof contents);
        MPI_Get(in.data, 500, MPI_BYTE, next_rank(), 0, 500, MPI_BYTE, win);
        if (form < 2)
            (form ? MPI_Win_flush : MPI_Win_flush_local)(next_rank(), win);
        else
            (form == 2 ? MPI_Win_flush_all : MPI_Win_flush_local_all)(win);
        EXPECT_PATTERN(&in, next_rank(), 500);
        buffer_free(&in);
    }
    epoch_close(EPOCH_LOCK_ALL, win);
    exposed_free(&exposed);
}

PLACED_CASE(requests_complete_by_wait_or_by_flush)
{
    enum {
        BYTES = 200 << 10
    };
    struct exposed exposed = exposed_new(window, NULL, BYTES, 1);
    struct buffer data = buffer_new(own, BYTES);
    MPI_Request request;
    buffer_fill(&data, test_rank);
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    MPI_Rput(data.data, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    buffer_clear(&data);
    MPI_Win_flush(next_rank(), exposed.win);

    MPI_Rget(data.data, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&data, test_rank, BYTES);

    buffer_clear(&data);
    MPI_Rget(data.data, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win, &request);
    MPI_Win_flush(next_rank(), exposed.win);
    EXPECT_PATTERN(&data, test_rank, BYTES);
    buffer_clear(&data);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_BLANK(&data);
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    buffer_free(&data);
    exposed_free(&exposed);
}

/* The default stream is held throughout the starts, and the type is freed before they are issued.
 * The last accumulate has host buffers only, and must still come after the one before it. */
static void requests_start_without_waiting_and_keep_their_order(void)
{
    if (test_skip_if_bare())
        return;
    for (enum mix mix = 0; mix < MIXES; mix++) {
        test_context("mix %d", (int)mix);
        struct exposed exposed =
            exposed_new(mix_kind(mix), (int[]){1, 2, 3, 4, 5}, 20, sizeof(int));
        struct buffer own = buffer_new(MEM_DEVICE, 3 * sizeof(int));
        MPI_Datatype alternate = strided(2, 2, MPI_INT);
        MPI_Request requests[3];
        MPI_Status statuses[3];
        int to = next_rank(), done = 1, three = 3, filled = 0x01010101;
        epoch_open(EPOCH_LOCK_ALL, exposed.win);
        struct hold *hold = stream_hold(0, 5);
        CUDA_OK(cudaMemsetAsync(own.data, 1, own.size, 0));
        MPI_Rput(own.data, 2, MPI_INT, to, 0, 1, alternate, exposed.win, &requests[0]);
        MPI_Rget(buffer_at(&own, 8), 1, MPI_INT, to, 1, 1, MPI_INT, exposed.win, &requests[1]);
        MPI_Raccumulate(own.data, 1, MPI_INT, to, 3, 1, MPI_INT, MPI_REPLACE, exposed.win,
                        &requests[2]);
        MPI_Type_free(&alternate);
        for (int index = 0; index < 3; index++) {
            MPI_Test(&requests[index], &done, MPI_STATUS_IGNORE);
            EXPECT(!done);
        }
        EXPECT(stream_release(hold));
        MPI_Accumulate(&three, 1, MPI_INT, to, 3, 1, MPI_INT, MPI_SUM, exposed.win);
        MPI_Waitall(3, requests, statuses);
        EXPECT_CONTENTS(&own, ((int[]){filled, filled, 2}));
        epoch_close(EPOCH_LOCK_ALL, exposed.win);
        EXPECT_CONTENTS(&exposed.memory, ((int[]){filled, 2, filled, filled + 3, 5}));
        buffer_free(&own);
        exposed_free(&exposed);
    }
}

/* Each kind of access starts while the default stream is held. The last has host buffers only. */
static void accesses_start_without_waiting_in_every_epoch(void)
{
    if (test_skip_if_bare())
        return;
    for (int variant = 0; variant < MIXES * EPOCHS; variant++) {
        enum epoch epoch = variant % EPOCHS;
        test_context("mix %d, epoch %d", variant / EPOCHS, (int)epoch);
        struct exposed exposed =
            exposed_new(mix_kind(variant / EPOCHS), (int[]){1, 2, 3, 4, 5}, 20, sizeof(int));
        struct buffer own = buffer_new(MEM_DEVICE, 5 * sizeof(int));
        MPI_Datatype alternate = strided(2, 2, MPI_INT);
        MPI_Win win = exposed.win;
        int to = next_rank(), three = 3, filled = 0x01010101;
        epoch_open(epoch, win);
        struct hold *hold = stream_hold(0, 5);
        CUDA_OK(cudaMemsetAsync(own.data, 1, own.size, 0));
        MPI_Put(own.data, 2, MPI_INT, to, 0, 1, alternate, win);
        MPI_Type_free(&alternate);
        MPI_Get(buffer_at(&own, 8), 1, MPI_INT, to, 1, 1, MPI_INT, win);
        MPI_Compare_and_swap(own.data, own.data, buffer_at(&own, 16), MPI_INT, to, 4, win);
        MPI_Fetch_and_op(own.data, buffer_at(&own, 12), MPI_INT, to, 3, MPI_REPLACE, win);
        MPI_Accumulate(&three, 1, MPI_INT, to, 3, 1, MPI_INT, MPI_REPLACE, win);
        EXPECT(stream_release(hold));
        epoch_close(epoch, win);
        EXPECT_CONTENTS(&own, ((int[]){filled, filled, 2, 4, 5}));
        EXPECT_CONTENTS(&exposed.memory, ((int[]){filled, 2, filled, 3, 5}));
        buffer_free(&own);
        exposed_free(&exposed);
    }
}

/* There are more of them than a window queues, or keeps images for. */
ROUTED_CASE(many_accumulates_behind_a_busy_gpu_all_count)
{
    enum {
        ACCESSES = 1500
    };
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(kind, &(int){0}, sizeof(int), 1);
    struct buffer own = buffer_new(MEM_DEVICE, sizeof(int));
    static const int two = 2;
    CUDA_OK(cudaMemset(own.data, 0, own.size));
    epoch_open(EPOCH_FENCE, exposed.win);
    stream_delay(0, 0.2);
    CUDA_OK(cudaMemsetAsync(own.data, 1, 1, 0));
    for (int i = 0; i < ACCESSES; i++)
        MPI_Accumulate(i % 5 ? own.data : &two, 1, MPI_INT, next_rank(), 0, 1, MPI_INT, MPI_SUM,
                       exposed.win);
    epoch_close(EPOCH_FENCE, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, &(int){ACCESSES + ACCESSES / 5});
    buffer_free(&own);
    exposed_free(&exposed);
}

/* Puts `count` pieces, each with a request, while the default stream is held. */
static void check_held_puts(enum mem_kind window, int count, int bytes)
{
    struct exposed exposed = exposed_new(window, NULL, (size_t)count * bytes, bytes);
    struct buffer own = buffer_new(MEM_DEVICE, exposed.memory.size);
    MPI_Request *requests = test_alloc(count * sizeof(MPI_Request));
    buffer_fill(&own, test_rank);
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    struct hold *hold = stream_hold(0, 10);
    for (int i = 0; i < count; i++)
        MPI_Rput(buffer_at(&own, (size_t)i * bytes), bytes, MPI_BYTE, next_rank(), i, bytes,
                 MPI_BYTE, exposed.win, &requests[i]);
    EXPECT(stream_release(hold));
    MPI_Win_flush_all(exposed.win);
    for (int i = 0; i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    EXPECT_PATTERN(&exposed.memory, previous_rank(), own.size);
    free(requests);
    buffer_free(&own);
    exposed_free(&exposed);
}

ROUTED_CASE(many_requests_start_without_waiting)
{
    if (!test_skip_if_bare())
        check_held_puts(kind, 300, 100);
}

static void large_requests_start_without_waiting_and_need_bounded_memory(void)
{
    if (test_skip_if_bare())
        return;
    check_held_puts(MEM_HOST, 32, 4 * MIB);
    EXPECT(test_counter("peak.pinned") < 80 * MIB);
    EXPECT_EQ(test_counter("fallbacks.pinned_limit"), 0);
}

/* Its type is freed before it can be issued. */
ROUTED_CASE(request_with_host_buffers_keeps_its_order_without_waiting)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(kind, (int[]){1, 2}, 2 * sizeof(int), sizeof(int));
    struct buffer own = buffer_from(MEM_DEVICE, (int[]){10, 20}, 2 * sizeof(int));
    MPI_Datatype alternate = strided(2, 2, MPI_INT);
    MPI_Request requests[2];
    const int addends[] = {3, 0, 4};
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    struct hold *hold = stream_hold(0, 5);
    MPI_Raccumulate(own.data, 2, MPI_INT, next_rank(), 0, 2, MPI_INT, MPI_REPLACE, exposed.win,
                    &requests[0]);
    MPI_Raccumulate(addends, 1, alternate, next_rank(), 0, 2, MPI_INT, MPI_SUM, exposed.win,
                    &requests[1]);
    MPI_Type_free(&alternate);
    EXPECT(stream_release(hold));
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, ((int[]){13, 24}));
    buffer_free(&own);
    exposed_free(&exposed);
}

/* Each step reads what the next rank read into its own window in the step before. */
static void result_in_own_window_is_exposed_by_the_same_fence(void)
{
    enum {
        STEPS = 3
    };
    for (enum mix mix = 0; mix < MIXES; mix++) {
        test_context("mix %d", (int)mix);
        int cells[STEPS + 1] = {100 + test_rank};
        struct exposed exposed = exposed_new(mix_kind(mix), cells, sizeof cells, sizeof(int));
        MPI_Win_fence(0, exposed.win);
        for (int step = 1; step <= STEPS; step++) {
            MPI_Get(buffer_at(&exposed.memory, step * sizeof(int)), 1, MPI_INT, next_rank(),
                    step - 1, 1, MPI_INT, exposed.win);
            MPI_Win_fence(0, exposed.win);
            cells[step] = 100 + (test_rank + step) % test_ranks;
        }
        EXPECT_CONTENTS(&exposed.memory, cells);
        exposed_free(&exposed);
    }
}

enum {
    EDGE_WINDOW = 4 /* cells, which start at that index too */
};

/* Rank 0 fetches three values into one item, from cell `first` on. That of a Get has room for four.
 * MPICH 4.0.2 aborts at such room in an accumulate, of host memory too. */
static void check_result_across_the_edge(enum mem_kind kind, int first, int stride, bool atomic)
{
    int cells[3 * EDGE_WINDOW], relayed[EDGE_WINDOW];
    for (int index = 0; index < LENGTH(cells); index++)
        cells[index] = 100 * test_rank + index;
    struct buffer memory = buffer_from(kind, cells, sizeof cells);
    MPI_Datatype type = strided(atomic ? 3 : 4, stride, MPI_INT);
    void *result = buffer_at(&memory, first * sizeof(int));
    MPI_Win win;
    MPI_Win_create(buffer_at(&memory, EDGE_WINDOW * sizeof(int)), EDGE_WINDOW * sizeof(int),
                   sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    if (test_rank == 0 && atomic)
        MPI_Get_accumulate(NULL, 0, MPI_INT, result, 1, type, 1, 0, 3, MPI_INT, MPI_NO_OP, win);
    else if (test_rank == 0)
        MPI_Get(result, 1, type, 1, 0, 3, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(relayed, EDGE_WINDOW, MPI_INT, 0, 0, EDGE_WINDOW, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int index = 0; index < LENGTH(cells); index++)
        cells[index] = index;
    for (int index = 0; index < 3; index++)
        cells[first + index * stride] = 100 + EDGE_WINDOW + index;
    EXPECT(memcmp(relayed, &cells[EDGE_WINDOW], sizeof relayed) == 0);
    if (test_rank == 0)
        EXPECT_CONTENTS(&memory, cells);
    MPI_Win_free(&win);
    MPI_Type_free(&type);
    buffer_free(&memory);
}

ROUTED_CASE(result_across_the_edge_of_own_window_is_exposed_by_the_same_fence)
{
    static const int shapes[][2] = {{3, 1}, {4, 1}, {6, 1}, {2, 3}, {5, 2}};
    for (int index = 0; index < 2 * LENGTH(shapes); index++) {
        test_context("%s memory, variant %d", mem_kind_name(kind), index);
        check_result_across_the_edge(kind, shapes[index / 2][0], shapes[index / 2][1], index % 2);
    }
}

/* The window is the first half of the memory. The room for a result ends first inside the window
 * and then past it, while the data stays inside. */
ROUTED_CASE(short_get_into_own_window_is_exposed_and_spares_the_rest)
{
    enum {
        CELLS = 4
    };
    for (int room = 2; room <= CELLS + 2; room += CELLS) {
        int cells[2 * CELLS] = {100 + test_rank, 1, 2, 3, 4, 5, 6, 7};
        struct buffer memory = buffer_from(kind, cells, sizeof cells);
        int relayed = 0;
        MPI_Win win;
        MPI_Win_create(memory.data, CELLS * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                       &win);
        MPI_Win_fence(0, win);
        MPI_Get(buffer_at(&memory, sizeof(int)), room, MPI_INT, next_rank(), 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        MPI_Get(&relayed, 1, MPI_INT, previous_rank(), 1, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        EXPECT_EQ(relayed, 100 + test_rank);
        cells[1] = 100 + next_rank();
        EXPECT_CONTENTS(&memory, cells);
        MPI_Win_free(&win);
        buffer_free(&memory);
    }
}

PLACED_CASE(put_to_self_is_seen_after_a_flush)
{
    struct exposed exposed = exposed_new(window, NULL, 100, 1);
    struct buffer out = buffer_new(own, 100);
    buffer_fill(&out, 3);
    MPI_Win_lock(MPI_LOCK_SHARED, test_rank, 0, exposed.win);
    MPI_Put(out.data, 90, MPI_BYTE, test_rank, 0, 90, MPI_BYTE, exposed.win);
    MPI_Win_flush(test_rank, exposed.win);
    EXPECT_PATTERN(&exposed.memory, 3, 90);
    MPI_Win_unlock(test_rank, exposed.win);
    buffer_free(&out);
    exposed_free(&exposed);
}

PLACED_CASE(other_ranks_may_expose_nothing)
{
    struct buffer memory = buffer_new(window, test_ranks);
    struct buffer own_byte = buffer_from(own, &(char){(char)test_rank}, 1);
    MPI_Win win;
    MPI_Win_create(test_rank % 2 ? NULL : memory.data, test_rank == 0 ? test_ranks : 0, 1,
                   MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    epoch_open(EPOCH_LOCK_ALL, win);
    MPI_Put(own_byte.data, 1, MPI_BYTE, 0, test_rank, 1, MPI_BYTE, win);
    MPI_Put(own_byte.data, 0, MPI_BYTE, next_rank(), 0, 0, MPI_BYTE, win);
    MPI_Get(memory.data, 1, MPI_BYTE, MPI_PROC_NULL, 0, 1, MPI_BYTE, win);
    epoch_close(EPOCH_LOCK_ALL, win);
    for (int rank = 0; rank < test_ranks; rank++)
        EXPECT_BYTES(&memory, rank, &(char){(char)(test_rank == 0 ? rank : BUFFER_BLANK)}, 1);
    MPI_Win_free(&win);
    buffer_free(&own_byte);
    buffer_free(&memory);
}

static void device_buffers_reach_allocated_and_dynamic_windows(void)
{
    enum {
        BYTES = 512 /* MPICH 4.0.2 misplaces allocated windows of odd sizes. */
    };
    struct exposed exposed = {.memory = {.size = BYTES, .kind = MEM_HOST}};
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed.memory.data, &exposed.win);
    struct buffer data = buffer_new(MEM_DEVICE, BYTES);
    char expected[BYTES];
    pattern_write(expected, previous_rank(), 0, BYTES);
    buffer_fill(&data, test_rank);
    epoch_open(EPOCH_FENCE, exposed.win);
    MPI_Put(data.data, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_FENCE, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, expected);
    MPI_Win_free(&exposed.win);

    MPI_Win win;
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, expected, sizeof expected);
    MPI_Get_address(expected, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous_rank(), 0, next_rank(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    buffer_clear(&data);
    epoch_open(EPOCH_LOCK, win);
    MPI_Get(data.data, BYTES, MPI_BYTE, next_rank(), address, BYTES, MPI_BYTE, win);
    epoch_close(EPOCH_LOCK, win);
    EXPECT_PATTERN(&data, test_rank, BYTES);
    MPI_Win_detach(win, expected);
    MPI_Win_free(&win);
    buffer_free(&data);
}

/* Two windows share one allocation, and their communicator numbers the ranks backwards. */
ROUTED_CASE(ranks_are_those_of_the_windows_communicator)
{
    MPI_Comm reversed;
    MPI_Win halves[2];
    struct buffer memory = buffer_new(kind, 2 * sizeof(int));
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &reversed);
    for (int i = 0; i < 2; i++)
        MPI_Win_create(buffer_at(&memory, i * sizeof(int)), sizeof(int), 1, MPI_INFO_NULL, reversed,
                       &halves[i]);
    for (int i = 0; i < 2; i++) {
        int value = 10 * test_rank + i;
        epoch_open(EPOCH_START, halves[i]);
        MPI_Put(&value, 1, MPI_INT, test_ranks - 1 - next_rank(), 0, 1, MPI_INT, halves[i]);
        epoch_close(EPOCH_START, halves[i]);
        MPI_Win_free(&halves[i]);
    }
    EXPECT_CONTENTS(&memory, ((int[]){10 * previous_rank(), 10 * previous_rank() + 1}));
    MPI_Comm_free(&reversed);
    buffer_free(&memory);
}

/* Large enough to fill the host MPI's queues, which a target that is outside MPI does not empty. */
#define OVERFLOWING (3 * MIB)

static void dawdle_unless_first(void)
{
    if (test_rank != 0)
        test_sleep(0.02);
}

/* MPICH over UCX 1.13 to 1.15 fails the next two cases on host buffers. */
static void flush_of_all_targets_completes_large_gets(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_HOST, NULL, OVERFLOWING, 1);
    struct buffer own = buffer_new(MEM_DEVICE, OVERFLOWING);
    for (int round = 0; round < 8; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        test_context("round %d", round);
        buffer_fill(&exposed.memory, round);
        epoch_open(EPOCH_LOCK_ALL, exposed.win);
        dawdle_unless_first();
        if (round % 2 == 0)
            MPI_Get(own.data, OVERFLOWING, MPI_BYTE, next_rank(), 0, OVERFLOWING, MPI_BYTE,
                    exposed.win);
        else
            MPI_Rget(own.data, OVERFLOWING, MPI_BYTE, next_rank(), 0, OVERFLOWING, MPI_BYTE,
                     exposed.win, &request);
        MPI_Win_flush_all(exposed.win);
        EXPECT_PATTERN(&own, round, OVERFLOWING);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        epoch_close(EPOCH_LOCK_ALL, exposed.win);
    }
    buffer_free(&own);
    exposed_free(&exposed);
}

/* There are more of them than a window keeps images for, so images are used again. */
static void many_large_puts_in_one_epoch_all_arrive(void)
{
    enum {
        PUTS = 16
    };
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_HOST, NULL, PUTS * OVERFLOWING, 1);
    struct buffer own = buffer_new(MEM_DEVICE, exposed.memory.size);
    buffer_fill(&own, test_rank);
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    dawdle_unless_first();
    for (size_t offset = 0; offset < own.size; offset += OVERFLOWING)
        MPI_Put(buffer_at(&own, offset), OVERFLOWING, MPI_BYTE, next_rank(), (MPI_Aint)offset,
                OVERFLOWING, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    EXPECT_PATTERN(&exposed.memory, previous_rank(), own.size);
    buffer_free(&own);
    exposed_free(&exposed);
}

/* There are more of them than MPICH has requests. The target is late, so few end at once. */
static void very_many_puts_between_two_fences_all_arrive(void)
{
    enum {
        PUTS = 300000
    };
    const int value = 7;
    int *expected = test_alloc(PUTS * sizeof(int));
    struct exposed exposed = exposed_new(MEM_HOST, expected, PUTS * sizeof(int), sizeof(int));
    struct buffer own = buffer_from(MEM_DEVICE, &value, sizeof value);
    epoch_open(EPOCH_FENCE, exposed.win);
    if (test_rank != 0)
        test_sleep(1);
    for (int i = 0; i < PUTS; i++) {
        if (test_rank == 0)
            MPI_Put(own.data, 1, MPI_INT, 1, i, 1, MPI_INT, exposed.win);
        expected[i] = test_rank == 1 ? value : 0;
    }
    epoch_close(EPOCH_FENCE, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, expected);
    buffer_free(&own);
    exposed_free(&exposed);
    free(expected);
}

static void buffer_may_be_on_another_gpu_than_the_window(void)
{
    enum {
        COUNT = 50000
    };
    int devices = 0;
    if (test_skip_if_bare())
        return;
    CUDA_OK(cudaGetDeviceCount(&devices));
    if (devices < 2) {
        test_skip("needs two GPUs");
        return;
    }
    int *values = test_alloc(COUNT * sizeof *values);
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    struct exposed exposed = exposed_new(MEM_DEVICE, NULL, COUNT * sizeof *values, 1);
    CUDA_OK(cudaSetDevice(1));
    struct buffer own = buffer_from(MEM_DEVICE, values, exposed.memory.size);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Put(own.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, exposed.win);
    MPI_Win_flush(next_rank(), exposed.win);
    MPI_Accumulate(own.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, MPI_SUM, exposed.win);
    MPI_Win_flush(next_rank(), exposed.win);
    MPI_Get(own.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    for (int i = 0; i < COUNT; i++)
        values[i] = 2 * i;
    EXPECT_CONTENTS(&own, values);
    buffer_free(&own);
    CUDA_OK(cudaSetDevice(0));
    exposed_free(&exposed);
    free(values);
}

TEST_MAIN(TEST_CASE(data_arrives_in_every_kind_of_epoch), TEST_CASE(every_size_arrives),
          TEST_CASE(every_kind_of_memory_serves_both_ends),
          TEST_CASE(derived_types_leave_gaps_alone_and_may_be_freed_early),
          TEST_CASE(short_get_leaves_the_rest_of_its_buffer_alone),
          TEST_CASE(each_flush_delivers_a_get), TEST_CASE(requests_complete_by_wait_or_by_flush),
          TEST_CASE(requests_start_without_waiting_and_keep_their_order),
          TEST_CASE(accesses_start_without_waiting_in_every_epoch),
          TEST_CASE(many_accumulates_behind_a_busy_gpu_all_count),
          TEST_CASE(many_requests_start_without_waiting),
          TEST_CASE_BY_NAME(large_requests_start_without_waiting_and_need_bounded_memory),
          TEST_CASE(request_with_host_buffers_keeps_its_order_without_waiting),
          TEST_CASE_BY_NAME(very_many_puts_between_two_fences_all_arrive),
          TEST_CASE(flush_of_all_targets_completes_large_gets),
          TEST_CASE(many_large_puts_in_one_epoch_all_arrive),
          TEST_CASE(result_in_own_window_is_exposed_by_the_same_fence),
          TEST_CASE(result_across_the_edge_of_own_window_is_exposed_by_the_same_fence),
          TEST_CASE(short_get_into_own_window_is_exposed_and_spares_the_rest),
          TEST_CASE(put_to_self_is_seen_after_a_flush), TEST_CASE(other_ranks_may_expose_nothing),
          TEST_CASE(device_buffers_reach_allocated_and_dynamic_windows),
          TEST_CASE(ranks_are_those_of_the_windows_communicator),
          TEST_CASE(buffer_may_be_on_another_gpu_than_the_window))
