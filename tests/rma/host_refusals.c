/* The host windows of gpumpi's own: how many there are, and what follows if a rank is refused a
 * call on one. */
#include "../support/harness.h"
#include "refusing_host.h"

static void unusable_directory_is_freed(void)
{
    if (test_skip_if_bare())
        return;
    for (enum refusal calls = REFUSE_NOTHING; calls < REFUSALS; calls++) {
        test_context("refusal %d", calls);
        MPI_Win win;
        host_refuse(test_rank == 1 ? calls : REFUSE_NOTHING);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        host_refuse(REFUSE_NOTHING);
        EXPECT_EQ(host_open_windows(), calls == REFUSE_NOTHING ? 2 : 1);
        MPI_Win_free(&win);
        EXPECT_EQ(host_open_windows(), 0);
    }
}

/* The same ranks in another order are another group. */
static void windows_of_one_group_cost_one_more_of_the_host(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comms[3] = {MPI_COMM_WORLD};
    MPI_Win wins[LENGTH(comms)];
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &comms[2]);
    for (int index = 0; index < LENGTH(comms); index++) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comms[index], &wins[index]);
        EXPECT_EQ(host_open_windows(), ((int[]){2, 3, 5})[index]);
    }
    for (int index = 0; index < LENGTH(comms); index++) {
        MPI_Win_free(&wins[index]);
        EXPECT_EQ(host_open_windows(), ((int[]){4, 2, 0})[index]);
    }
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}

TEST_MAIN(TEST_CASE(unusable_directory_is_freed),
          TEST_CASE(windows_of_one_group_cost_one_more_of_the_host))
