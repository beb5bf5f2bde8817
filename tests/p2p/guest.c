/* gpumpi keeps out of the program's way. */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "variant.h"

static long long costly_driver_calls(void)
{
    static const char *const names[] = {
        "cuMemAlloc",       "cuMemFree",      "cuMemHostRegister", "cuModuleLoadData",
        "cuCtxSynchronize", "cuStreamCreate", "cuIpcOpenMemHandle"};
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    long long total = 0;
    for (int i = 0; i < LENGTH(names); i++)
        total += count(names[i]);
    return total;
}

/* A spill may still grow a pool now and then, so a few calls are allowed in 400 messages. */
static void steady_traffic_neither_allocates_nor_synchronises(void)
{
    static const size_t sizes[] = {TINY, SMALL, MEDIUM, LARGE};
    if (!test_is_simulated()) {
        test_skip("only the simulated driver counts calls");
        return;
    }
    int peer = 1 - test_rank;
    struct buffer buffer = patterned(MEM_DEVICE, LARGE, test_rank);
    long long warm = 0;
    for (int message = 0; message < 480; message++) {
        int size = (int)sizes[message / 2 % LENGTH(sizes)];
        if (message == 80)
            warm = costly_driver_calls();
        if (message % 2 == test_rank)
            MPI_Send(buffer.data, size, MPI_BYTE, peer, TAG, WORLD);
        else
            MPI_Recv(buffer.data, size, MPI_BYTE, peer, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT(warm > 0);
    EXPECT(costly_driver_calls() - warm < 10);
    EXPECT_PATTERN(&buffer, 0, LARGE);
    buffer_free(&buffer);
}

/* The child runs a program that is not an MPI program, with gpumpi preloaded. */
static void child_process_disturbs_nothing(void)
{
    transfer_device(LARGE);
    pid_t child = fork();
    if (child == 0) {
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    transfer_device(LARGE);
    transfer_device(SMALL);
}

TEST_MAIN(TEST_CASE(steady_traffic_neither_allocates_nor_synchronises),
          TEST_CASE(child_process_disturbs_nothing))
