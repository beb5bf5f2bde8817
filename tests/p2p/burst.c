/* Many large messages at once to another node. gpumpi sends ahead to a receiver that stands still,
 * so the clock runs slowly here, and a rank that loses its core is not taken for one. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "variant.h"

enum {
    SLOWNESS = 1000,
    NANOSECONDS = 1000 * 1000 * 1000
};

static _Atomic long long slow_since;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (result != 0 || clock != CLOCK_MONOTONIC || !slow_since)
        return result;
    long long now = (long long)time->tv_sec * NANOSECONDS + time->tv_nsec;
    now = slow_since + (now - slow_since) / SLOWNESS;
    *time = (struct timespec){now / NANOSECONDS, now % NANOSECONDS};
    return 0;
}

/* Each message is one window of four chunks. */
static void burst_takes_little_more_memory_than_one_message(void)
{
    enum {
        BURST = 16,
        BYTES_EACH = 4 << 20
    };
    if (test_skip_if_bare())
        return;
    const struct variant v = {(size_t)BURST * BYTES_EACH, MEM_DEVICE, MEM_DEVICE, 1};
    struct buffer buffer = variant_buffer(&v, 0);
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    slow_since = (long long)now.tv_sec * NANOSECONDS + now.tv_nsec;
    for (int i = 0; i < BURST; i++) {
        void *message = buffer_at(&buffer, (size_t)i * BYTES_EACH);
        if (test_rank == SENDER)
            MPI_Isend(message, BYTES_EACH, MPI_BYTE, RECEIVER, i, WORLD, &requests[i]);
        else
            MPI_Irecv(message, BYTES_EACH, MPI_BYTE, SENDER, i, WORLD, &requests[i]);
    }
    MPI_Waitall(BURST, requests, statuses);
    slow_since = 0;
    EXPECT_EQ(test_counter("bytes.messages"), v.size);
    if (test_counter("peak.pinned") > (test_rank == SENDER ? 2 : 4) * (size_t)BYTES_EACH)
        FAIL("%llu bytes were pinned", test_counter("peak.pinned"));
    FINISH(&buffer, &v);
}

TEST_MAIN(TEST_CASE(burst_takes_little_more_memory_than_one_message))
