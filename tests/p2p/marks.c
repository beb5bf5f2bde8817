/* Joining the marks that threads make as they mark partitions ready. Which thread joins first
 * cannot be chosen from outside, so src/device/mark.c is linked in directly, over a stream that is
 * only a count of the events that it has reached. */
#include <stdlib.h>

#include "../support/harness.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/pin.h"
#include "device/signal.h"
#include "device/stream.h"

struct driver driver;
struct settings settings;
pthread_mutex_t device_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static struct context context;
static int recorded, reached;

static CUresult create_event(CUevent *event, unsigned flags)
{
    (void)flags;
    *event = test_alloc(sizeof(int));
    return CUDA_SUCCESS;
}

static CUresult record_event(CUevent event, CUstream stream)
{
    (void)stream;
    *(int *)event = ++recorded;
    return CUDA_SUCCESS;
}

static CUresult query_event(CUevent event)
{
    return *(int *)event <= reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static void joined_mark_passes_with_the_last_work_in_any_order(void)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    driver.cuEventCreate = create_event;
    driver.cuEventRecord = record_event;
    driver.cuEventQuery = query_event;
    context.legacy.context = &context;
    for (int order = 0; order < LENGTH(orders); order++) {
        struct mark marks[3], joined = {0};
        for (int i = 0; i < LENGTH(marks); i++)
            EXPECT_EQ(stream_mark(&context.legacy, &marks[i]), 0);
        for (int i = 0; i < LENGTH(marks); i++)
            mark_join(&joined, &marks[orders[order][i]]);
        while (reached < recorded) {
            test_context("order %d, %d of %d reached", order, ++reached, recorded);
            EXPECT_EQ(mark_poll(&joined), 0);
            EXPECT_EQ(mark_passed(&joined), reached == recorded);
        }
    }
}

/* The rest of the library, as far as marks on the default stream use it. */

CUresult context_push(const struct context *entered, struct context_visit *visit)
{
    (void)entered, (void)visit;
    return CUDA_SUCCESS;
}

void context_leave(struct context_visit *visit)
{
    (void)visit;
}

int driver_check(CUresult result, const char *what)
{
    (void)what;
    return result == CUDA_SUCCESS ? 0 : -1;
}

/* A second a call, so that no answer is remembered. */
double job_clock(void)
{
    static double now;
    return ++now;
}

void report_gpu_wait(enum gpu_wait wait, double seconds)
{
    (void)wait, (void)seconds;
}

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define NEVER_CALLED(declaration)                                                                  \
    declaration                                                                                    \
    {                                                                                              \
        abort();                                                                                   \
    }
NEVER_CALLED(void error_describe(const char *format, ...))
NEVER_CALLED(void job_relax(unsigned *turns))
NEVER_CALLED(void pin_place(void *at, size_t bytes, const struct context *owner))
NEVER_CALLED(bool pin_ensure(struct pin *pin, struct context *owner))
NEVER_CALLED(bool pin_is_worth_trying(struct pin *pin))
NEVER_CALLED(void pin_release(struct pin *pin))
NEVER_CALLED(bool signal_write(struct stream *stream, void *to, const void *from, size_t bytes))
NEVER_CALLED(int stream_check_now(struct stream *stream))
NEVER_CALLED(int stream_wait(struct stream *stream))
/* NOLINTEND(misc-unused-parameters) */

TEST_MAIN(TEST_CASE(joined_mark_passes_with_the_last_work_in_any_order))
