/* The table of host faults, linked in directly, so that it can be asked about any host. */
#include "core/quirks.h"

#include "../support/harness.h"

#define MPICH_SAYS(version, device)                                                                \
    "MPICH Version:\t" version "\nMPICH Release date:\tThu Apr  7 2022\nMPICH ABI:\t14:2:2\n"      \
    "MPICH Device:\t" device "\n"

static void hosts_made_from_old_mpich_get_its_workarounds(void)
{
    static const char *const old[] = {
        MPICH_SAYS("3.4a2", "ch4:ofi"),
        MPICH_SAYS("4.0.2", "ch4:ucx"),
        "Intel(R) MPI Library 2021.14 for Linux* OS\n",
        "MVAPICH2 Version      :\t2.3.7\n",
        "MVAPICH Version:\t3.0\n",
        "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)\n",
    };
    static const char *const mended[] = {
        MPICH_SAYS("4.1.2", "ch4:ucx"),
        "MPICH Version:      5.0.2\nMPICH Device:       ch4:ucx ofi\n",
        "MVAPICH Version:        4.1\n",
    };
    for (int index = 0; index < LENGTH(old) + LENGTH(mended); index++) {
        bool is_old = index < LENGTH(old);
        const char *name = is_old ? old[index] : mended[index - LENGTH(old)];
        test_context("%s", name);
        struct quirks found = quirks_of(name, 0);
        EXPECT_EQ(found.rget_completes_early, is_old);
        EXPECT_EQ(found.completion_errors_go_to_world, is_old);
        EXPECT(found.fatal_handler_only_exits && !found.truncation_overruns);
    }
}

static void open_mpi_gets_only_its_own(void)
{
    static const char *const names[] = {"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4",
                                        "Open MPI v5.0.11, package: Open MPI Distribution"};
    for (int index = 0; index < LENGTH(names); index++) {
        struct quirks found = quirks_of(names[index], QUIRKS_VERSION(1, 13));
        EXPECT(found.truncation_overruns && found.cannot_call_null_file_handler);
        EXPECT(!found.rget_completes_early && !found.flush_returns_early);
        EXPECT_EQ(found.ucx_gets_plain_calls, index == 1);
    }
}

static void early_flushes_need_mpich_over_an_old_ucx(void)
{
    EXPECT(quirks_of(MPICH_SAYS("4.0.2", "ch4:ucx"), QUIRKS_VERSION(1, 15)).flush_returns_early);
    EXPECT(!quirks_of(MPICH_SAYS("4.0.2", "ch4:ucx"), QUIRKS_VERSION(1, 16)).flush_returns_early);
    EXPECT(!quirks_of(MPICH_SAYS("4.0.2", "ch4:ucx"), 0).flush_returns_early);
    EXPECT(!quirks_of(MPICH_SAYS("4.0.2", "ch4:ofi"), QUIRKS_VERSION(1, 15)).flush_returns_early);
}

static void unknown_host_gets_the_harmless_workarounds(void)
{
    struct quirks found = quirks_of("", QUIRKS_VERSION(1, 13));
    EXPECT(found.truncation_overruns && found.rget_completes_early && !found.flush_returns_early);
}

TEST_MAIN(TEST_CASE(hosts_made_from_old_mpich_get_its_workarounds),
          TEST_CASE(open_mpi_gets_only_its_own),
          TEST_CASE(early_flushes_need_mpich_over_an_old_ucx),
          TEST_CASE(unknown_host_gets_the_harmless_workarounds))
