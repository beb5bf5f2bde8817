/* What was not to be had at first is got later. Each case needs a process of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exchange.h"

static void expect_small_messages_are_pinned(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8 * KIB);
    unsigned long long fallbacks = 0;
    for (int round = 0; round < 20; round++) {
        if (round == 10)
            fallbacks =
                test_counter("fallbacks.pinned_limit") + test_counter("fallbacks.pin_refused");
        expect_whole_arrives(&buffer, (uint64_t)round);
        test_sleep(0.002);
    }
    EXPECT_EQ(test_counter("fallbacks.pinned_limit") + test_counter("fallbacks.pin_refused"),
              fallbacks);
    EXPECT(test_counter("held.pinned") > 0);
    buffer_free(&buffer);
}

/* Needs GPUMPI_PINNED_LIMIT=32M. */
static void idle_pinned_memory_makes_way(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 1);
    EXPECT_EQ(API(gpumpi_warm_up)(buffer.data, 32 * MIB), 0);
    EXPECT_EQ(test_counter("peak.pinned"), 32 * MIB);
    expect_small_messages_are_pinned();
    buffer_free(&buffer);
}

/* Needs GPUMPI_SIM_FAIL=cuMemHostRegister:N for the first few N. */
static void refused_pin_is_tried_again(void)
{
    expect_small_messages_are_pinned();
    EXPECT(test_counter("fallbacks.pin_refused") > 0);
}

static size_t bytes_kept_from_children(void)
{
    char line[512];
    size_t bytes = 0;
    size_t kib = 0;
    FILE *ranges = fopen("/proc/self/smaps", "re");
    while (ranges && fgets(line, sizeof line, ranges)) {
        if (strncmp(line, "Size:", 5) == 0)
            kib = strtoul(line + 5, NULL, 10);
        if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dc"))
            bytes += kib * KIB;
    }
    if (ranges)
        (void)fclose(ranges);
    return bytes;
}

static void forked_child_inherits_no_pinned_memory(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 100 * KIB);
    size_t before = bytes_kept_from_children();
    expect_whole_arrives(&buffer, 1);
    EXPECT_EQ(API(gpumpi_warm_up)(buffer.data, 8 * MIB), 0);
    EXPECT(bytes_kept_from_children() - before >= test_counter("held.pinned"));

    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    expect_whole_arrives(&buffer, 2);
    buffer_free(&buffer);
}

/* The simulated GPU is nearest to node 0. */
static void pinned_memory_prefers_the_gpus_numa_node(void)
{
    char line[512];
    int preferring = 0;
    struct buffer buffer = buffer_new(MEM_DEVICE, 1);
    EXPECT_EQ(API(gpumpi_warm_up)(buffer.data, MIB), 0);
    FILE *ranges = fopen("/proc/self/numa_maps", "re");
    while (ranges && fgets(line, sizeof line, ranges))
        preferring += strstr(line, " prefer:0") != NULL;
    if (!ranges || syscall(SYS_get_mempolicy, NULL, NULL, 0UL, NULL, 0UL) != 0)
        test_skip("this system has no memory policies");
    else
        EXPECT(preferring > 0);
    if (ranges)
        (void)fclose(ranges);
    buffer_free(&buffer);
}

/* Needs GPUMPI_SIM_VERSION=12040. */
static void older_driver_loads_kernels_behind_the_programs_work(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    cudaStream_t stream = NULL;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_delay(stream, 0.1);
    expect_selection_arrives(&buffer, 1);
    EXPECT_EQ(test_counter("fallbacks.no_kernels"), 0);
    EXPECT_EQ(driver_calls("cuCtxRecordEvent"), 0);
    CUDA_OK(cudaStreamDestroy(stream));
    buffer_free(&buffer);
}

static void idle_gpu_gets_its_kernels_at_once(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    expect_selection_arrives(&buffer, 1);
    EXPECT_EQ(test_counter("fallbacks.no_kernels"), 0);
    buffer_free(&buffer);
}

/* The GPU is busy at every message, and idle only at a call that moves no device data. */
static void busy_gpu_gets_its_kernels_between_steps(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    cudaStream_t stream = NULL;
    unsigned long long without_kernels[2];
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int step = 0; step < 2; step++) {
        struct hold *hold = stream_hold(stream, PATIENCE_SECONDS);
        expect_selection_arrives(&buffer, (uint64_t)step);
        EXPECT(stream_release(hold));
        without_kernels[step] = test_counter("fallbacks.no_kernels");
        test_sleep(0.03);
        MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    EXPECT(without_kernels[0] > 0);
    EXPECT_EQ(without_kernels[1], without_kernels[0]);
    CUDA_OK(cudaStreamDestroy(stream));
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE_BY_NAME(idle_pinned_memory_makes_way),
          TEST_CASE_BY_NAME(refused_pin_is_tried_again),
          TEST_CASE_BY_NAME(forked_child_inherits_no_pinned_memory),
          TEST_CASE_BY_NAME(pinned_memory_prefers_the_gpus_numa_node),
          TEST_CASE_BY_NAME(older_driver_loads_kernels_behind_the_programs_work),
          TEST_CASE_BY_NAME(idle_gpu_gets_its_kernels_at_once),
          TEST_CASE_BY_NAME(busy_gpu_gets_its_kernels_between_steps))
