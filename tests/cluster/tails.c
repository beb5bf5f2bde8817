/* Blocks of any mix of lengths in calls whose size no rank knows, where ranks have no vote.
 * GPUMPI_CHUNK_SIZE is 16K, so a block's first 24 KiB go in the host's collective.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../support/harness.h"

enum {
    HEAD = 24 << 10,
    PIECE = 16 << 10,
    LONG = 300 << 10,
    MOST_RANKS = 4
};

/* One Alltoallv. `sent` and `room` are by sender and then by receiver. */
struct swap {
    MPI_Comm comm;
    enum mem_kind kind;
    bool has_gaps; /* The receive buffer has one after each byte. */
    int sent[MOST_RANKS][MOST_RANKS], room[MOST_RANKS][MOST_RANKS];
    /* Set by swap_start. */
    struct buffer send, recv;
    int counts[2][MOST_RANKS], displs[2][MOST_RANKS];
    uint64_t seed;
    MPI_Request request;
};

static struct swap even_swap(MPI_Comm comm, enum mem_kind kind, int bytes)
{
    static uint64_t swaps;
    struct swap swap = {comm, kind, .seed = ++swaps * MOST_RANKS * MOST_RANKS};
    for (int from = 0; from < test_ranks; from++)
        for (int to = 0; to < test_ranks; to++)
            swap.sent[from][to] = swap.room[from][to] = bytes;
    return swap;
}

static uint64_t seed_of(const struct swap *swap, int from, int to)
{
    return swap->seed + (uint64_t)from * MOST_RANKS + to;
}

static int swap_start(struct swap *swap, bool blocks)
{
    int totals[2] = {0};
    for (int rank = 0; rank < test_ranks; rank++) {
        swap->counts[0][rank] = swap->sent[test_rank][rank];
        swap->counts[1][rank] = swap->room[rank][test_rank];
        for (int side = 0; side < 2; side++) {
            swap->displs[side][rank] = totals[side];
            totals[side] += swap->counts[side][rank];
        }
    }
    char *input = test_alloc(totals[0] + 1);
    for (int rank = 0; rank < test_ranks; rank++)
        pattern_write(input + swap->displs[0][rank], seed_of(swap, test_rank, rank), 0,
                      swap->counts[0][rank]);
    swap->send = buffer_from(swap->kind, input, totals[0] + 1);
    swap->recv = buffer_new(swap->kind, (size_t)(1 + swap->has_gaps) * totals[1] + 1);
    free(input);

    MPI_Datatype type;
    MPI_Type_create_resized(MPI_BYTE, 0, 1 + swap->has_gaps, &type);
    MPI_Type_commit(&type);
    swap->request = MPI_REQUEST_NULL;
    int result =
        blocks ? MPI_Alltoallv(swap->send.data, swap->counts[0], swap->displs[0], MPI_BYTE,
                               swap->recv.data, swap->counts[1], swap->displs[1], type, swap->comm)
               : MPI_Ialltoallv(swap->send.data, swap->counts[0], swap->displs[0], MPI_BYTE,
                                swap->recv.data, swap->counts[1], swap->displs[1], type, swap->comm,
                                &swap->request);
    MPI_Type_free(&type);
    return result;
}

static void swap_free(struct swap *swap)
{
    buffer_free(&swap->send);
    buffer_free(&swap->recv);
}

/* What is left of a device block's room is undefined. */
static void swap_finish(struct swap *swap)
{
    size_t stride = 1 + swap->has_gaps;
    EXPECT_EQ(MPI_Wait(&swap->request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    for (int rank = 0; rank < test_ranks; rank++) {
        size_t sent = swap->sent[rank][test_rank], room = swap->room[rank][test_rank];
        char *bytes = test_alloc(sent + 1), *expected = test_alloc(stride * room + 1);
        pattern_write(bytes, seed_of(swap, rank, test_rank), 0, sent);
        memset(expected, BUFFER_BLANK, stride * room);
        for (size_t index = 0; index < sent; index++)
            expected[stride * index] = bytes[index];
        EXPECT_BYTES(&swap->recv, stride * swap->displs[1][rank], expected,
                     stride * (swap->kind == MEM_HOST ? room : sent));
        free(bytes);
        free(expected);
    }
    swap_free(swap);
}

static void swap_run(struct swap swap, bool blocks)
{
    EXPECT_EQ(swap_start(&swap, blocks), MPI_SUCCESS);
    swap_finish(&swap);
}

static enum mem_kind host_on_odd_ranks(void)
{
    return test_rank % 2 ? MEM_HOST : MEM_DEVICE;
}

/* Staged whole, the blocks would pin 16 MiB. Heads and pieces each take the smallest slab. */
static void a_nonblocking_call_stages_in_bounded_memory(void)
{
    if (test_skip_if_bare())
        return;
    swap_run(even_swap(MPI_COMM_WORLD, MEM_DEVICE, 2 * MIB), false);
    EXPECT_EQ(test_counter("transfers.whole"), 0);
    EXPECT_EQ(test_counter("fallbacks.spill"), 0);
    EXPECT(test_counter("peak.pinned") < 5 * MIB);
}

static void lengths_round_the_head_and_the_pieces_arrive(void)
{
    const int lengths[] = {
        HEAD - 17,        HEAD - 16,    HEAD - 15,        HEAD - 1,         HEAD, HEAD + 1,
        HEAD + PIECE - 1, HEAD + PIECE, HEAD + PIECE + 1, HEAD + 7 * PIECE, 1,    0};
    for (int first = 0; first < 4; first++) {
        struct swap swap = even_swap(MPI_COMM_WORLD, host_on_odd_ranks(), 0);
        for (int from = 0; from < test_ranks; from++)
            for (int to = 0; to < test_ranks; to++)
                swap.sent[from][to] = swap.room[from][to] =
                    lengths[(first + from * test_ranks + to) % LENGTH(lengths)];
        swap.has_gaps = first >= 2;
        swap_run(swap, first % 2);
    }
}

/* Ranks 1 and 2 have no long block, so one makes the program's own call and one stages whole. */
static void ranks_without_a_long_block_take_no_part(void)
{
    for (int blocks = 0; blocks < 2; blocks++) {
        struct swap swap = even_swap(MPI_COMM_WORLD, host_on_odd_ranks(), 100);
        swap.sent[0][3] = swap.room[0][3] = LONG;
        unsigned long long chunked = test_is_bare() ? 0 : test_counter("transfers.messages");
        swap_run(swap, blocks);
        if (!test_is_bare())
            EXPECT_EQ(test_counter("transfers.messages") > chunked, test_rank == 0);
    }
}

/* Hosts send so small a block eagerly, so the others can let the root in afterwards. */
static void a_small_call_on_host_memory_waits_for_no_agreement(void)
{
    int counts[MOST_RANKS] = {1, 1, 1, 1}, displs[MOST_RANKS] = {0, 1, 2, 3}, ranks[MOST_RANKS];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (test_rank == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Gatherv(&test_rank, 1, MPI_INT, ranks, counts, displs, MPI_INT, 0, comm);
    if (test_rank != 0)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int rank = 0; test_rank == 0 && rank < test_ranks; rank++)
        EXPECT_EQ(ranks[rank], rank);
    MPI_Comm_free(&comm);
}

/* Erroneous, but hosts deliver the bytes and programs have come to rely on it. */
static struct swap swap_with_room_to_spare(MPI_Comm comm, enum mem_kind kind)
{
    const int lengths[] = {100,          HEAD - 16,        HEAD - 8, HEAD,
                           HEAD + PIECE, HEAD + PIECE + 1, LONG - 1};
    struct swap swap = even_swap(comm, kind, LONG);
    for (int from = 0; from < test_ranks; from++)
        for (int to = 0; to < test_ranks; to++)
            if (from != to)
                swap.sent[from][to] = lengths[(from * test_ranks + to) % LENGTH(lengths)];
    return swap;
}

static void blocks_may_be_shorter_than_their_room(void)
{
    for (int variant = 0; variant < 8; variant++) {
        test_context("variant %d", variant);
        struct swap swap = swap_with_room_to_spare(
            MPI_COMM_WORLD, (test_rank + variant / 4) % 2 ? MEM_HOST : MEM_DEVICE);
        swap.has_gaps = variant & 2;
        swap_run(swap, variant & 1);
    }
    swap_run(even_swap(MPI_COMM_WORLD, MEM_DEVICE, LONG), true);
}

static void room_may_end_anywhere_round_the_head(void)
{
    const int rooms[] = {HEAD - 16, HEAD - 15, HEAD - 1, HEAD, HEAD + 1};
    for (int variant = 0; variant < 2 * LENGTH(rooms); variant++) {
        int room = rooms[variant / 2];
        struct swap swap = even_swap(MPI_COMM_WORLD, host_on_odd_ranks(), room);
        test_context("room for %d", room);
        for (int from = 0; from < test_ranks; from++)
            for (int to = 0; to < test_ranks; to++)
                if (from != to)
                    swap.sent[from][to] = from < 2 ? 100 : room - 1;
        swap_run(swap, variant % 2);
    }
}

/* All bytes of all blocks are alike. The input on the host cannot be written. */
static void blocks_may_hold_any_byte(void)
{
    enum {
        BYTES = HEAD + 4096
    };
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, (int[]){true}, false, &ring);
    char *expected =
        mmap(NULL, MOST_RANKS * (size_t)BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct buffer send = buffer_new(MEM_DEVICE, BYTES);
    struct buffer recv = buffer_new(host_on_odd_ranks(), MOST_RANKS * (size_t)BYTES);
    for (int value = 0; value <= UCHAR_MAX; value++) {
        test_context("byte %#x", value);
        mprotect(expected, recv.size, PROT_READ | PROT_WRITE);
        memset(expected, value, recv.size);
        mprotect(expected, recv.size, PROT_READ);
        buffer_write(&send, 0, expected, BYTES);
        MPI_Neighbor_allgather(test_rank < 2 ? expected : send.data, BYTES, MPI_BYTE, recv.data,
                               BYTES, MPI_BYTE, ring);
        EXPECT_BYTES(&recv, 0, expected, 2 * (size_t)BYTES);

        const int counts[] = {HEAD, HEAD, HEAD, HEAD}, displs[] = {0, HEAD, 2 * HEAD, 3 * HEAD};
        buffer_write(&recv, 0, expected, recv.size);
        MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_BYTE, recv.data, counts, displs, MPI_BYTE,
                      ring);
        EXPECT_CONTENTS(&recv, expected);
    }
    munmap(expected, recv.size);
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&ring);
}

/* On a ring of two, both neighbours are one rank. */
static void a_repeated_neighbour_may_have_room_to_spare(void)
{
    if (test_mpi_is("MPICH 4")) {
        test_skip("the host MPI pairs a repeated neighbour's blocks wrongly");
        return;
    }
    const int sent[] = {100, HEAD + PIECE}, room[] = {LONG, LONG}, displs[] = {0, LONG};
    int dimensions[] = {2, test_ranks / 2}, periodic[] = {true, false}, rank;
    MPI_Comm grid, ring;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dimensions, periodic, false, &grid);
    MPI_Cart_sub(grid, (int[]){true, false}, &ring);
    MPI_Comm_rank(ring, &rank);
    struct buffer send = buffer_new(MEM_HOST, 2 * (size_t)LONG);
    struct buffer recv = buffer_new(MEM_HOST, send.size);
    char *expected = memset(test_alloc(recv.size), BUFFER_BLANK, recv.size);
    buffer_fill(&send, rank);
    MPI_Neighbor_alltoallv(send.data, sent, displs, MPI_BYTE, recv.data, room, displs, MPI_BYTE,
                           ring);
    for (int block = 0; block < 2; block++)
        pattern_write(expected + displs[1 - block], 1 - rank, displs[block], sent[block]);
    EXPECT_CONTENTS(&recv, expected);
    free(expected);
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&ring);
    MPI_Comm_free(&grid);
}

/* Even ranks send and odd ranks receive, each with a neighbour on its empty side too. */
static void one_side_among_neighbours_may_be_empty(void)
{
    if (test_mpi_is("Open MPI")) {
        test_skip("the host MPI does nothing if either count is 0");
        return;
    }
    int other = test_rank ^ 1, weight = 1, sent = test_rank % 2 ? 0 : LONG;
    MPI_Comm pairs;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &other, &weight, 1, &other, &weight,
                                   MPI_INFO_NULL, false, &pairs);
    struct buffer send = buffer_new(MEM_HOST, LONG), recv = buffer_new(MEM_HOST, LONG);
    buffer_fill(&send, test_rank);
    MPI_Neighbor_allgather(send.data, sent, MPI_BYTE, recv.data, LONG - sent, MPI_BYTE, pairs);
    EXPECT_PATTERN(&recv, other, LONG - sent);
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&pairs);
}

/* Rank 1's block is long, and the others' fill several packets. */
static void short_blocks_of_a_mixed_type_arrive_beside_a_long_one(void)
{
    struct located {
        double value;
        int index;
    } *all = test_alloc(LONG * sizeof *all), *own = test_alloc(LONG * sizeof *own);
    int counts[MOST_RANKS] = {0, LONG / 12, 2000, 1500}, displs[MOST_RANKS] = {0, 0, 1, 2};
    for (int index = 0; index < LONG; index++)
        all[index] = (struct located){0.5 * index, -index};
    MPI_Scatterv(all, counts, displs, MPI_DOUBLE_INT, own, counts[test_rank], MPI_DOUBLE_INT, 0,
                 MPI_COMM_WORLD);
    int wrong = 0;
    for (int index = 0, at = displs[test_rank]; index < counts[test_rank]; index++, at++)
        wrong += own[index].value != 0.5 * at || own[index].index != -at;
    EXPECT_EQ(wrong, 0);
    free(all);
    free(own);
}

/* Rank 0 has a long block for rank 3. All other blocks are one element of no bytes. */
static void blocks_of_an_empty_type_pass_beside_a_long_one(void)
{
    const int ones[] = {1, 1, 1, 1}, zeros[MOST_RANKS] = {0};
    MPI_Datatype empty, block, types[2][MOST_RANKS];
    MPI_Type_contiguous(0, MPI_BYTE, &empty);
    MPI_Type_contiguous(LONG, MPI_BYTE, &block);
    MPI_Type_commit(&empty);
    MPI_Type_commit(&block);
    for (int rank = 0; rank < test_ranks; rank++) {
        types[0][rank] = test_rank == 0 && rank == 3 ? block : empty;
        types[1][rank] = test_rank == 3 && rank == 0 ? block : empty;
    }
    for (int variant = 0; variant < 4; variant++) {
        struct buffer send = buffer_new(MEM_HOST, LONG), recv = buffer_new(MEM_HOST, LONG);
        MPI_Request request = MPI_REQUEST_NULL;
        /* In a `v` form, rank 0 alone sends bytes and rank 3 alone receives them. */
        int sent[MOST_RANKS], room[MOST_RANKS];
        for (int rank = 0; rank < test_ranks; rank++) {
            sent[rank] = (test_rank == 0) == (rank == 3);
            room[rank] = (test_rank == 3) == (rank == 0);
        }
        test_context("variant %d", variant);
        buffer_fill(&send, variant);
        if (variant == 0)
            MPI_Alltoallw(send.data, ones, zeros, types[0], recv.data, ones, zeros, types[1],
                          MPI_COMM_WORLD);
        else if (variant == 1)
            MPI_Ialltoallw(send.data, ones, zeros, types[0], recv.data, ones, zeros, types[1],
                           MPI_COMM_WORLD, &request);
        else if (variant == 2)
            MPI_Alltoallv(send.data, sent, zeros, types[0][3], recv.data, room, zeros, types[1][0],
                          MPI_COMM_WORLD);
        else
            MPI_Ialltoallv(send.data, sent, zeros, types[0][3], recv.data, room, zeros, types[1][0],
                           MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&recv, variant, test_rank == 3 ? LONG : 0);
        buffer_free(&send);
        buffer_free(&recv);
    }
    MPI_Type_free(&empty);
    MPI_Type_free(&block);
}

/* One buffer and one array of counts serve both sides, whose blocks lie apart. Rank 1 receives two
 * long blocks and sends one. */
static void one_buffer_may_hold_both_sides(void)
{
    const int bytes = 100 * PIECE;
    int ones[MOST_RANKS], displs[2][MOST_RANKS];
    MPI_Datatype block, types[2][MOST_RANKS];
    struct buffer both = buffer_new(MEM_HOST, 2 * (size_t)test_ranks * bytes);
    char *expected = test_alloc(both.size);
    MPI_Type_contiguous(bytes, MPI_BYTE, &block);
    MPI_Type_commit(&block);
    buffer_fill(&both, test_rank);
    pattern_write(expected, test_rank, 0, both.size);
    for (int rank = 0; rank < test_ranks; rank++) {
        for (int side = 0; side < 2; side++) {
            int from = side ? rank : test_rank, to = side ? test_rank : rank;
            bool is_long = from + to == 1 || (from == 2 && to == 1);
            types[side][rank] = is_long ? block : MPI_BYTE;
            displs[side][rank] = (side * test_ranks + rank) * bytes;
        }
        ones[rank] = 1;
        pattern_write(expected + displs[1][rank], rank, (size_t)test_rank * bytes,
                      types[1][rank] == block ? bytes : 1);
    }
    MPI_Alltoallw(both.data, ones, displs[0], types[0], both.data, ones, displs[1], types[1],
                  MPI_COMM_WORLD);
    EXPECT_CONTENTS(&both, expected);
    MPI_Type_free(&block);
    free(expected);
    buffer_free(&both);
}

/* Rank 0 blocks in the host MPI before the others have started, and they must finish first. */
static void finish_around_blocked_rank(struct swap swap)
{
    if (test_rank == 0)
        swap_start(&swap, false);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank != 0)
        swap_run(swap, false);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 0)
        swap_finish(&swap);
}

static void peers_finish_while_a_rank_is_blocked(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        finish_around_blocked_rank(even_swap(comm, kind, LONG));
        finish_around_blocked_rank(swap_with_room_to_spare(comm, kind));
    }
    MPI_Comm_free(&comm);
}

static void a_long_block_without_room_fails_only_its_receiver(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct swap swap = even_swap(comm, MEM_DEVICE, LONG);
    swap.room[3][0] = HEAD + PIECE + 1;
    EXPECT_CLASS(swap_start(&swap, true), test_rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (test_rank == 0)
        swap_free(&swap);
    else
        swap_finish(&swap);
    swap_run(even_swap(comm, MEM_DEVICE, LONG), true);
    MPI_Comm_free(&comm);
}

/* Odd ranks start the calls in the opposite order. Half of the communicators were made at once. */
static void calls_on_several_communicators_keep_apart(void)
{
    enum {
        COMMS = 6
    };
    MPI_Comm comms[COMMS];
    MPI_Request requests[COMMS / 2];
    struct swap swaps[COMMS][2];
    for (int index = 0; index < COMMS / 2; index++)
        MPI_Comm_idup(MPI_COMM_WORLD, &comms[index], &requests[index]);
    for (int index = COMMS / 2; index < COMMS; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
    for (int index = 0; index < COMMS / 2; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    unsigned long long whole = test_is_bare() ? 0 : test_counter("transfers.whole");
    for (int index = 0; index < COMMS * 2; index++)
        swaps[index / 2][index % 2] = even_swap(comms[index / 2], MEM_DEVICE, HEAD + 2 * PIECE);
    for (int index = 0; index < COMMS * 2; index++)
        swap_start(&swaps[test_rank % 2 ? COMMS - 1 - index / 2 : index / 2][index % 2], false);
    for (int index = COMMS * 2 - 1; index >= 0; index--)
        swap_finish(&swaps[index / 2][index % 2]);
    if (!test_is_bare())
        EXPECT_EQ(test_counter("transfers.whole"), whole);
    for (int index = 0; index < COMMS; index++)
        MPI_Comm_free(&comms[index]);
}

/* More of them than can be looking for tags at once. */
static void finished_duplicates_leave_tags_for_later_ones(void)
{
    MPI_Comm comms[20];
    for (int index = 0; index < LENGTH(comms); index++) {
        MPI_Request request;
        MPI_Comm_idup(MPI_COMM_WORLD, &comms[index], &request);
        for (int done = 0; index % 2 && !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    unsigned long long whole = test_is_bare() ? 0 : test_counter("transfers.whole");
    for (int index = LENGTH(comms) - 1; index >= 0; index--) {
        swap_run(even_swap(comms[index], MEM_DEVICE, HEAD + PIECE), false);
        MPI_Comm_free(&comms[index]);
    }
    if (!test_is_bare())
        EXPECT_EQ(test_counter("transfers.whole"), whole);
}

/* MPI_COMM_WORLD has one of the 1,024 ranges of tags. */
static void tags_run_out_and_come_back(void)
{
    static MPI_Comm comms[1024];
    for (int index = 0; index < LENGTH(comms); index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
    swap_run(even_swap(comms[1022], MEM_DEVICE, MIB), false);
    EXPECT_EQ(test_counter("transfers.whole"), 0);
    swap_run(even_swap(comms[1023], MEM_DEVICE, MIB), false);
    EXPECT(test_counter("detours.many_communicators") > 0);
    for (int index = 0; index < LENGTH(comms); index++)
        MPI_Comm_free(&comms[index]);

    unsigned long long whole = test_counter("transfers.whole");
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    swap_run(even_swap(comms[0], MEM_DEVICE, MIB), false);
    EXPECT_EQ(test_counter("transfers.whole"), whole);
    MPI_Comm_free(&comms[0]);
}

TEST_MAIN(TEST_CASE(a_nonblocking_call_stages_in_bounded_memory),
          TEST_CASE(lengths_round_the_head_and_the_pieces_arrive),
          TEST_CASE(ranks_without_a_long_block_take_no_part),
          TEST_CASE(a_small_call_on_host_memory_waits_for_no_agreement),
          TEST_CASE(blocks_may_be_shorter_than_their_room),
          TEST_CASE(room_may_end_anywhere_round_the_head), TEST_CASE(blocks_may_hold_any_byte),
          TEST_CASE(a_repeated_neighbour_may_have_room_to_spare),
          TEST_CASE(one_side_among_neighbours_may_be_empty),
          TEST_CASE(short_blocks_of_a_mixed_type_arrive_beside_a_long_one),
          TEST_CASE(blocks_of_an_empty_type_pass_beside_a_long_one),
          TEST_CASE(one_buffer_may_hold_both_sides),
          TEST_CASE(peers_finish_while_a_rank_is_blocked),
          TEST_CASE(a_long_block_without_room_fails_only_its_receiver),
          TEST_CASE(calls_on_several_communicators_keep_apart),
          TEST_CASE(finished_duplicates_leave_tags_for_later_ones),
          TEST_CASE_BY_NAME(tags_run_out_and_come_back))
