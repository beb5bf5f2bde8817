/* The host MPI refuses one rank a call on a window of gpumpi's own. */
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

TEST_MAIN(TEST_CASE(unusable_directory_is_freed))
