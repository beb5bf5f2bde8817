/* Asynchronous copies and kernels on gpumpi's private streams, and ways to learn that they ended.
 * Thread-safe. Nothing here orders itself after the program's own work: see mark_user_work.
 */
#ifndef GPUMPI_DEVICE_STREAM_H
#define GPUMPI_DEVICE_STREAM_H

#include <stdatomic.h>
#include <stddef.h>

#include "core/settings.h"
#include "device/context.h"

enum place {
    PLACE_PAGEABLE, /* host memory that only the CPU can reach */
    PLACE_PINNED,   /* host memory that kernels and copy engines reach at the same address */
    PLACE_DEVICE
};

/* An address and the kind of memory there. */
struct spot {
    char *at;
    enum place place;
};

static inline struct spot spot_plus(struct spot spot, size_t offset)
{
    return (struct spot){spot.at + offset, spot.place};
}

/* Queues a copy with at least one end on the device. Small uploads from pinned memory take a form
 * that spares ranks on one GPU a process switch. */
int stream_copy(struct stream *stream, struct spot to, struct spot from, size_t bytes);

/* Queues one 2D copy. Returns false, having done nothing, if the driver refuses it. */
bool stream_copy_rows(struct stream *stream, struct spot to, size_t to_pitch, struct spot from,
                      size_t from_pitch, size_t row_bytes, size_t rows);

/* Waits until everything queued so far has ended. */
int stream_wait(struct stream *stream);

/* Reports a fault that has stopped the stream, for loops that watch a signalled word. It asks the
 * driver only now and then. Hold the job lock. */
int stream_check(struct stream *stream);

/* A point in some stream's work. A zeroed mark has been passed, and a passed mark holds nothing. */
struct mark {
    struct stream *stream;
    uint64_t number;
    struct event *event; /* NULL if the GPU reports the number by itself */
    double overdue_at;
};

/* Pins what marks need, which the first would otherwise do. */
void mark_warm_up(struct context *context);

/* Marks the end of what is queued on the stream now. */
int stream_mark(struct stream *stream, struct mark *mark);

/* The same by a CUDA event, which is slower to poll but serves where one of mark_user_work does. */
int stream_mark_event(struct stream *stream, struct mark *mark);

/* Marks the end of the program's work that GPUMPI_SYNC says must precede access to its buffers. */
int mark_user_work(struct context *context, struct mark *mark);

/* For two marks of mark_user_work, in any contexts: makes `mark` pass only when both have. It takes
 * `other` over. */
void mark_join(struct mark *mark, struct mark *other);

/* Replaces GPUMPI_SYNC for this thread, until it is called with SYNC_UNSET. Returns the old choice.
 */
enum sync_mode user_work_choose(enum sync_mode mode);

/* The same for the MPI call under way. The thread's own choice comes first. */
enum sync_mode user_work_choose_for_call(enum sync_mode mode);

/* Zeroes the mark if it has been passed or has failed. */
int mark_poll(struct mark *mark);

static inline bool mark_passed(const struct mark *mark)
{
    return !mark->stream;
}

int mark_wait(struct mark *mark);

/* An idle GPU passes a mark within this time. */
#define IDLE_GPU_SECONDS 15e-6

/* mark_poll, repeated for that long. */
int mark_poll_briefly(struct mark *mark);

/* stream_wait, but quicker for short work that has only just been queued, and slower for none. */
int stream_finish(struct stream *stream);

/* Gives up a mark without waiting for it. */
void mark_drop(struct mark *mark);

/* Makes later work on the stream wait for a mark of mark_user_work, which stays the caller's. */
int stream_follow(struct stream *stream, const struct mark *mark);

/* mark_user_work, then mark_wait. */
int context_await_user_work(struct context *context);

/* A kernel written with GPUMPI_KERNEL (device/kernel.h), loaded into a context when one is needed.
 */
struct kernel {
    const void *image;
    const char *name;
};

/* Defines `variable` for the kernel `name` of the fat binary at `path` in the build tree. The
 * object file must depend on that file in Makefile.inc. */
#define DEFINE_KERNEL(variable, path, name)                                                        \
    __asm__(".pushsection .rodata\n.balign 16\n" #variable "_image:\n.incbin \"" path              \
            "\"\n.popsection");                                                                    \
    extern const char variable##_image[] __attribute__((visibility("hidden")));                    \
    static const struct kernel variable                                                            \
        __attribute__((section("gpumpi_kernels"), used)) = {variable##_image, name}

/* Loading a kernel, and its first launch, can wait for every stream of the context. This gets both
 * over with, for all kernels, at a moment that the program chooses. */
int kernel_load_all(struct context *context);

/* Loads all kernels if need be and the context is idle. False means that copies or the host must do
 * its work this time; once true, it stays so. */
bool kernel_is_usable(struct context *context, const struct kernel *kernel);

/* Whether that answer is final in this context. */
bool kernel_is_decided(const struct context *context);

/* Set while some context lacks kernels only because it was busy. */
extern atomic_bool kernel_is_wanted;

/* Loads them in each such context that is idle now. */
void kernel_load_wanted(void);

/* Queues a usable kernel on a grid suited to `items` steps of its grid-stride loop. `arguments`
 * points to its one parameter, which is copied. */
int stream_launch(struct stream *stream, const struct kernel *kernel, size_t items,
                  const void *arguments);

#endif
