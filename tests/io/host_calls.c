/* Which calls the host MPI gets. Those of a collective must match whatever a rank's memory is. */
#include <pthread.h>
#include <stdatomic.h>

#include "../support/harness.h"
#include "call_counter.h"

/* MPICH takes the two forms for one collective, and spoils the file pointer in the plain one. */
static void deferred_collective_matches_the_call_that_the_program_made(void)
{
    int before = calls_with_an_offset(), replaced = test_mpi_is("MPICH");
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL,
                  &file);
    MPI_File_iwrite_all(file, buffer.data, 100, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(calls_with_an_offset() - before, replaced);
    MPI_File_iwrite_at_all(file, 0, buffer.data, 100, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(calls_with_an_offset() - before, replaced + 1);
    MPI_File_close(&file);
    buffer_free(&buffer);
}

static MPI_File shared_file;
static pthread_t mover;
static void (*move_pointer)(void);
static atomic_bool mover_started, mover_ended;

static void *run_mover(void *unused)
{
    move_pointer();
    mover_ended = true;
    return unused;
}

/* The other thread may rightly have to wait for this one. */
static void start_mover(void)
{
    mover_ended = false;
    mover_started = pthread_create(&mover, NULL, run_mover, NULL) == 0;
    for (int turn = 0; turn < 200 && !mover_ended; turn++)
        test_sleep(0.001);
}

/* Another thread moves the pointer from 40 to 50, within the collective's part of the file, while
 * the host MPI is asked about that. */
static void check_move_is_not_undone(void (*move)(void))
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    MPI_Request request;
    MPI_Offset position;
    MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL,
                  &shared_file);
    MPI_File_iwrite_all(shared_file, buffer.data, 100, MPI_BYTE, &request);
    /* A blocking call gives the host MPI the collective. */
    MPI_File_write_at(shared_file, 200, "", 1, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_seek(shared_file, 40, MPI_SEEK_SET);
    move_pointer = move;
    mover_started = false;
    before_next_test(start_mover);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (EXPECT(mover_started))
        pthread_join(mover, NULL);
    MPI_File_get_position(shared_file, &position);
    EXPECT_EQ(position, 50);
    MPI_File_close(&shared_file);
    buffer_free(&buffer);
}

static void seek(void)
{
    MPI_File_seek(shared_file, 50, MPI_SEEK_SET);
}

static void read_ten(void)
{
    MPI_File_read(shared_file, (char[10]){0}, 10, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void write_ten(void)
{
    MPI_File_write(shared_file, (char[10]){0}, 10, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void write_ten_collectively(void)
{
    MPI_File_write_all(shared_file, (char[10]){0}, 10, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_ten_in_a_split_collective(void)
{
    char data[10];
    MPI_File_read_all_begin(shared_file, data, 10, MPI_BYTE);
    MPI_File_read_all_end(shared_file, data, MPI_STATUS_IGNORE);
}

static void blocking_collective_during_a_collective_keeps_its_pointer(void)
{
    check_move_is_not_undone(write_ten_collectively);
    check_move_is_not_undone(read_ten_in_a_split_collective);
}

static void seek_during_a_collective_is_not_undone(void)
{
    check_move_is_not_undone(seek);
}

static void blocking_access_during_a_collective_keeps_its_pointer(void)
{
    check_move_is_not_undone(read_ten);
    check_move_is_not_undone(write_ten);
}

/* MPICH sets the pointer back to where it was when each of the two was posted. */
static void collective_with_an_offset_finds_the_true_pointer(void)
{
    if (test_skip_if_bare())
        return;
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        struct buffer first = buffer_new(MEM_DEVICE, 100), second = buffer_new(kind, 100);
        MPI_Request request;
        MPI_Offset position;
        MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL,
                      &shared_file);
        MPI_File_iwrite_all(shared_file, first.data, 100, MPI_BYTE, &request);
        write_ten();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_iwrite_at_all(shared_file, 200, second.data, 100, MPI_BYTE, &request);
        MPI_File_write_at(shared_file, 300, "", 1, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_get_position(shared_file, &position);
        EXPECT_EQ(position, 110);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_get_position(shared_file, &position);
        EXPECT_EQ(position, 110);
        MPI_File_close(&shared_file);
        buffer_free(&first);
        buffer_free(&second);
    }
}

/* The second cannot be deferred, and must wait until the host MPI has the first. */
static void collective_of_unknown_length_follows_a_deferred_one(void)
{
    if (test_mpi_is("MPICH 5")) {
        test_skip("the host MPI's nonblocking accesses in external32 corrupt the heap");
        return;
    }
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    MPI_File file;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Offset position;
    MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    if (!test_is_bare())
        stream_delay(0, 0.05);
    MPI_File_iwrite_all(file, buffer.data, 100, MPI_BYTE, &requests[0]);
    MPI_File_iwrite_all(file, &(long){1}, 1, MPI_LONG, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_File_get_position(file, &position);
    /* Hosts differ on the length of a long there. */
    EXPECT(position == 104 || position == 108);
    MPI_File_close(&file);
    buffer_free(&buffer);
}

static void *wait_for(void *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

/* Rank 1 joins the second collective only after the first, which rank 0's other thread must
 * therefore advance meanwhile. */
static void write_all_beside(MPI_File file, MPI_Request *first, const void *data, int count,
                             MPI_Datatype type)
{
    pthread_t waiter;
    bool has_waiter = test_rank == 0 && EXPECT(pthread_create(&waiter, NULL, wait_for, first) == 0);
    if (!has_waiter) {
        test_sleep(0.1);
        wait_for(first);
    }
    MPI_File_write_all(file, data, count, type, MPI_STATUS_IGNORE);
    if (has_waiter)
        pthread_join(waiter, NULL);
}

/* The ranks' blocks alternate in the file, or do not. */
static void check_collectives_of_two_threads(int blocks)
{
    enum {
        COUNT = 64
    };
    int first[COUNT], second[COUNT], found[2 * COUNT], length = 2 * COUNT / blocks;
    for (int index = 0; index < COUNT; index++) {
        first[index] = 1000 * test_rank + index;
        second[index] = first[index] + COUNT;
    }
    struct buffer buffer = buffer_from(MEM_DEVICE, first, sizeof first);
    MPI_Datatype shown;
    MPI_File file;
    MPI_Request request;
    MPI_Offset position;
    MPI_Type_vector(blocks, length, length * test_ranks, MPI_INT, &shown);
    MPI_Type_commit(&shown);
    MPI_File_open(MPI_COMM_WORLD, "both.dat",
                  MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)sizeof(int) * length * test_rank, MPI_INT, shown, "native",
                      MPI_INFO_NULL);
    MPI_File_iwrite_all(file, buffer.data, COUNT, MPI_INT, &request);
    write_all_beside(file, &request, second, COUNT, MPI_INT);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, 2 * COUNT);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, 0, found, 2 * COUNT, MPI_INT, MPI_STATUS_IGNORE);
    int wrong = 0;
    for (int index = 0; index < 2 * COUNT; index++)
        wrong += found[index] != 1000 * test_rank + index;
    EXPECT_EQ(wrong, 0);
    MPI_File_close(&file);
    MPI_Type_free(&shown);
    buffer_free(&buffer);
}

static void one_thread_advances_a_collective_while_another_blocks_in_one(void)
{
    if (test_skip_if_bare())
        return;
    check_collectives_of_two_threads(1);
    check_collectives_of_two_threads(8);
}

/* The same with longs in external32. The host MPI first shows how far those move the pointer. */
static void collective_of_unknown_length_lets_another_thread_advance_one(void)
{
    enum {
        COUNT = 64
    };
    if (test_skip_if_bare())
        return;
    if (test_mpi_is("MPICH 5")) {
        test_skip("the host MPI's nonblocking accesses in external32 corrupt the heap");
        return;
    }
    const long second[COUNT] = {0};
    struct buffer buffer = buffer_new(MEM_DEVICE, sizeof(int[COUNT]));
    MPI_Datatype shown;
    MPI_File file;
    MPI_Request request;
    MPI_Offset length, position;
    MPI_Type_vector(8, 16, 16 * test_ranks, MPI_INT, &shown);
    MPI_Type_commit(&shown);
    MPI_File_open(MPI_COMM_WORLD, "longs.dat",
                  MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)sizeof(int[16]) * test_rank, MPI_INT, shown, "external32",
                      MPI_INFO_NULL);
    MPI_File_write_all(file, second, COUNT / 4, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_get_position(file, &length);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    MPI_File_iwrite_all(file, buffer.data, COUNT, MPI_INT, &request);
    write_all_beside(file, &request, second, COUNT / 4, MPI_LONG);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, COUNT + length);
    MPI_File_close(&file);
    MPI_Type_free(&shown);
    buffer_free(&buffer);
}

/* The ranks' blocks alternate in the file, so the host MPI has data to exchange. */
static void check_collectives_under_way_together(bool newest_first)
{
    enum {
        CALLS = 3,
        COUNT = 50
    };
    int values[CALLS * COUNT], found[CALLS * COUNT] = {0};
    for (int index = 0; index < CALLS * COUNT; index++)
        values[index] = 1000 * test_rank + index;
    struct buffer buffer = buffer_from(MEM_DEVICE, values, sizeof values);
    MPI_Datatype block, shown;
    MPI_File file;
    MPI_Request requests[CALLS];
    MPI_Status statuses[CALLS];
    MPI_Type_contiguous(3, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)sizeof(int[3]) * test_ranks, &shown);
    MPI_Type_commit(&shown);
    MPI_File_open(MPI_COMM_WORLD, "several.dat",
                  MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)sizeof(int[3]) * test_rank, MPI_INT, shown, "native",
                      MPI_INFO_NULL);
    for (int call = 0; call < CALLS; call++)
        MPI_File_iwrite_all(file, buffer_at(&buffer, call * sizeof(int[COUNT])), COUNT, MPI_INT,
                            &requests[call]);
    if (newest_first)
        MPI_Wait(&requests[CALLS - 1], MPI_STATUS_IGNORE);
    MPI_Waitall(CALLS, requests, statuses);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, 0, found, CALLS * COUNT, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_CONTENTS(&buffer, found);
    MPI_File_close(&file);
    MPI_Type_free(&block);
    MPI_Type_free(&shown);
    buffer_free(&buffer);
}

static void several_collectives_of_a_file_may_be_under_way(void)
{
    if (test_skip_if_bare())
        return;
    for (int turn = 0; turn < 10; turn++)
        check_collectives_under_way_together(turn == 9 && test_rank == 0);
}

TEST_MAIN_THREADED(TEST_CASE(collective_with_an_offset_finds_the_true_pointer),
                   TEST_CASE(collective_of_unknown_length_follows_a_deferred_one),
                   TEST_CASE_BY_NAME(one_thread_advances_a_collective_while_another_blocks_in_one),
                   TEST_CASE(deferred_collective_matches_the_call_that_the_program_made),
                   TEST_CASE_BY_NAME(several_collectives_of_a_file_may_be_under_way),
                   TEST_CASE_BY_NAME(collective_of_unknown_length_lets_another_thread_advance_one),
                   TEST_CASE(seek_during_a_collective_is_not_undone),
                   TEST_CASE(blocking_access_during_a_collective_keeps_its_pointer),
                   TEST_CASE(blocking_collective_during_a_collective_keeps_its_pointer))
