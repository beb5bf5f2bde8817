/* Which calls the host MPI gets. Those of a collective must not depend on a rank's memory. */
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

TEST_MAIN(TEST_CASE(deferred_collective_is_the_call_that_the_program_made))
