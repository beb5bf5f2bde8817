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

static MPI_File sought_file;
static pthread_t seeker;
static atomic_bool seeker_started, seeker_ended;

static void *seek(void *unused)
{
    MPI_File_seek(sought_file, 50, MPI_SEEK_SET);
    seeker_ended = true;
    return unused;
}

/* The seek may rightly have to wait for this thread. */
static void start_seeker(void)
{
    seeker_started = pthread_create(&seeker, NULL, seek, NULL) == 0;
    for (int turn = 0; turn < 200 && !seeker_ended; turn++)
        test_sleep(0.001);
}

/* Another thread seeks into the collective's part of the file while the host MPI is asked about it.
 */
static void seek_during_a_collective_is_not_undone(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    MPI_Request request;
    MPI_Offset position;
    MPI_File_open(MPI_COMM_SELF, "file.dat", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL,
                  &sought_file);
    MPI_File_iwrite_all(sought_file, buffer.data, 100, MPI_BYTE, &request);
    /* A blocking call gives the host MPI the collective. */
    MPI_File_write_at(sought_file, 200, "", 1, MPI_BYTE, MPI_STATUS_IGNORE);
    before_next_test(start_seeker);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (EXPECT(seeker_started))
        pthread_join(seeker, NULL);
    MPI_File_get_position(sought_file, &position);
    EXPECT_EQ(position, 50);
    MPI_File_close(&sought_file);
    buffer_free(&buffer);
}

TEST_MAIN_THREADED(TEST_CASE(deferred_collective_is_the_call_that_the_program_made),
                   TEST_CASE(seek_during_a_collective_is_not_undone))
