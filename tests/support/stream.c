#include <stdatomic.h>
#include <stdlib.h>

#include "harness.h"

#define POLL_SECONDS 0.001

struct hold {
    cudaStream_t stream;
    double limit;
    atomic_bool released;
    atomic_bool expired;
};

static void wait_for_release(void *argument)
{
    struct hold *hold = argument;
    for (long polls = (long)(hold->limit / POLL_SECONDS); polls > 0; polls--) {
        if (hold->released)
            return;
        test_sleep(POLL_SECONDS);
    }
    hold->expired = true;
}

static void sleep_for(void *microseconds)
{
    test_sleep((double)(uintptr_t)microseconds / 1e6);
}

void stream_delay(cudaStream_t stream, double seconds)
{
    CUDA_OK(cudaLaunchHostFunc(stream, sleep_for, (void *)(uintptr_t)(seconds * 1e6)));
}

struct hold *stream_hold(cudaStream_t stream, double limit)
{
    struct hold *hold = test_alloc(sizeof *hold);
    hold->stream = stream;
    hold->limit = limit;
    CUDA_OK(cudaLaunchHostFunc(stream, wait_for_release, hold));
    return hold;
}

bool stream_release(struct hold *hold)
{
    hold->released = true;
    CUDA_OK(cudaStreamSynchronize(hold->stream));
    bool in_time = !hold->expired;
    free(hold);
    return in_time;
}
