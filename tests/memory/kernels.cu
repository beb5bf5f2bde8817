/* What only a real GPU can show: the program's own kernels and variables. It is linked with the
 * static runtime, as nvcc does by default. */
#include <mpi.h>

extern "C" {
#include "exchange.h"
}

__device__ char variable[LARGE];

/* Gives up after some three seconds, so that a failure is not a hang. */
__global__ void await_release(volatile int *flags)
{
    long long start = clock64();
    flags[0] = 1;
    while (!flags[1] && clock64() - start < 6000000000LL)
        continue;
    flags[2] = flags[1];
}

static void while_kernel_waits(traffic_function *traffic, const struct buffer *buffer, void *state)
{
    volatile int *flags = (volatile int *)state;
    cudaStream_t stream = nullptr;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    flags[0] = flags[1] = flags[2] = 0;
    await_release<<<1, 1, 0, stream>>>(flags);
    CUDA_OK(cudaGetLastError());
    while (!flags[0])
        test_sleep(0.001);
    traffic(buffer, 1);
    flags[1] = 1;
    CUDA_OK(cudaStreamSynchronize(stream));
    EXPECT_EQ(flags[2], 1);
    CUDA_OK(cudaStreamDestroy(stream));
}

/* The first case, so that gpumpi sets itself up while the kernel runs. */
static void kernel_may_wait_for_the_communication(void)
{
    void *flags = nullptr;
    CUDA_OK(cudaMallocHost(&flags, 3 * sizeof(int)));
    expect_traffic_while_busy(while_kernel_waits, flags);
    CUDA_OK(cudaFreeHost(flags));
}

static void device_variable_sends_and_receives(void)
{
    struct buffer buffer = {nullptr, SMALL, MEM_DEVICE, nullptr};
    CUDA_OK(cudaGetSymbolAddress(&buffer.data, variable));
    expect_whole_arrives(&buffer, 1);
    buffer.size = LARGE;
    expect_whole_arrives(&buffer, 2);
    expect_selection_arrives(&buffer, 3);
}

TEST_MAIN(TEST_CASE(kernel_may_wait_for_the_communication),
          TEST_CASE(device_variable_sends_and_receives))
