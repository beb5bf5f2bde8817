/* MPI 4.1's info keys for kinds of memory, which hold on older hosts too. */
#include <string.h>

#include "../support/harness.h"

#define SUPPORTED "mpi_memory_alloc_kinds"
#define ASSERTED "mpi_assert_memory_alloc_kinds"

static MPI_Info asserting(const char *kinds)
{
    static MPI_Info hints = MPI_INFO_NULL;
    if (hints == MPI_INFO_NULL)
        MPI_Info_create(&hints);
    MPI_Info_set(hints, ASSERTED, kinds);
    return hints;
}

/* Frees the info. An empty `asserted` stands for no such key. */
static void expect_kinds(MPI_Info info, const char *asserted)
{
    char value[256] = "";
    int found = 0;
    MPI_Info_get(info, ASSERTED, sizeof value - 1, value, &found);
    EXPECT_EQ(found, *asserted != '\0');
    EXPECT(strcmp(value, asserted) == 0);
    MPI_Info_get(info, SUPPORTED, sizeof value - 1, value, &found);
    EXPECT(found && strstr(value, "system") && strstr(value, "cuda:device"));
    MPI_Info_free(&info);
}

static void expect_of_comm(MPI_Comm comm, const char *asserted)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    expect_kinds(info, asserted);
}

static void communicator_reports_its_own_assertion(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comm;
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, asserting("cuda:device"), &comm);
    expect_of_comm(comm, "cuda:device");
    expect_of_comm(MPI_COMM_WORLD, "");
    MPI_Comm_set_info(comm, asserting("system, cuda:managed,mpi:alloc_mem"));
    expect_of_comm(comm, "system, cuda:managed,mpi:alloc_mem");
    MPI_Comm_free(&comm);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm); /* most likely the same handle */
    expect_of_comm(comm, "");
    MPI_Comm_set_info(comm, asserting("cuda:device,no_such_kind"));
    expect_of_comm(comm, "");
    MPI_Comm_free(&comm);
}

static void window_and_file_report_theirs(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Info info;
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, asserting("mpi,cuda"), MPI_COMM_WORLD, &base, &win);
    MPI_Win_get_info(win, &info);
    expect_kinds(info, "mpi,cuda");
    MPI_Win_free(&win);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "kinds", MPI_MODE_CREATE | MPI_MODE_RDWR,
                  asserting("cuda:device"), &file);
    MPI_File_get_info(file, &info);
    expect_kinds(info, "cuda:device");
    MPI_File_close(&file);
}

TEST_MAIN(TEST_CASE(communicator_reports_its_own_assertion),
          TEST_CASE(window_and_file_report_theirs))
