/* What gpumpi keeps for each CUDA context that the program has shown it. Records are keyed on the
 * context's id and last until exit, so a pointer to one stays valid. After cudaDeviceReset the
 * program's new memory leads to a new record, and the old one's resources are abandoned.
 */
#ifndef GPUMPI_DEVICE_CONTEXT_H
#define GPUMPI_DEVICE_CONTEXT_H

#include <stdint.h>

#include "device/driver.h"

/* Work on one stream runs in order; different streams overlap. */
enum stream_role {
    STREAM_DOWN,  /* device to host */
    STREAM_UP,    /* host to device */
    STREAM_LOCAL, /* device to device */
    STREAM_ROLES,
    STREAM_COUNT = 2 * STREAM_ROLES + 1
};

struct stream {
    struct context *context;
    CUstream handle;
    /* Marks are numbered, so that one answer from the driver settles many of them. */
    uint64_t marked, passed, stalled;
    double stalled_at, checked_at;
    struct event *newest; /* NULL once dropped */
};

struct context {
    CUcontext handle;
    unsigned long long id;
    int ordinal;
    CUuuid gpu;
    bool gpu_is_shared; /* Another rank on this node may be using the same GPU. */
    struct stream streams[STREAM_COUNT];
    /* Private to src/device. */
    bool abandoned;
    struct context *next;
    struct stream legacy;
    struct event *idle_events;
    struct counters *counters;
    struct loaded_code *code;
    struct heap *heap;
};

/* Each role has a second stream, and device copies a third. Transfers that take turns on them hide
 * the gaps between copies. */
static inline struct stream *context_stream(struct context *context, enum stream_role role,
                                            unsigned turn)
{
    turn %= role == STREAM_LOCAL ? 3 : 2;
    return &context->streams[turn == 2 ? STREAM_COUNT - 1 : role + turn * STREAM_ROLES];
}

/* Loads the driver, and arranges for MPI_Finalize to free what is held in each context. */
void context_start(void);

/* Finds or makes the record for a context. A NULL `handle` means the active primary context of the
 * device `ordinal`, as for pool and VMM memory. */
int context_find(CUcontext handle, int ordinal, struct context **context);

/* Whether the context still exists. Ask before using a record kept from an earlier call. */
bool context_is_alive(struct context *context);

/* The live contexts that gpumpi has met: the first for NULL, and NULL after the last. */
struct context *context_next(struct context *previous);

/* A last resort: brings back the primary context of a device that the program used and then reset.
 * Returns NULL if there was none. */
struct context *context_borrow(void);
void context_return(struct context *borrowed);

/* Driver calls go between these two, which make the context current, relax the thread's graph
 * capture mode, and put both back. The functions of src/device do this themselves. */
struct context_visit {
    bool pushed;
    CUstreamCaptureMode capture_mode;
};

int context_enter(const struct context *context, struct context_visit *visit);
void context_leave(struct context_visit *visit);

#endif
