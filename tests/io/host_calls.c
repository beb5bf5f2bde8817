/* Which calls the host MPI gets. Those of a collective must not depend on a rank's memory. */
#include <pthread.h>
#include <stdatomic.h>

#include "../support/harness.h"
#include "call_counter.h"

static void deferred_collective_is_the_call_that_the_program_made(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL,
                  &file);
    MPI_File_iwrite_all(file, buffer.data, 100, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(calls_with_an_offset(), 0);
    MPI_File_iwrite_at_all(file, 0, buffer.data, 100, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(calls_with_an_offset(), 1);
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

static void seek_during_a_collective_is_not_undone(void)
{
    check_move_is_not_undone(seek);
}

static void blocking_access_during_a_collective_keeps_its_pointer(void)
{
    check_move_is_not_undone(read_ten);
    check_move_is_not_undone(write_ten);
}

TEST_MAIN_THREADED(TEST_CASE(deferred_collective_is_the_call_that_the_program_made),
                   TEST_CASE(seek_during_a_collective_is_not_undone),
                   TEST_CASE(blocking_access_during_a_collective_keeps_its_pointer))
