/* What gpumpi keeps for each CUDA context that the program has shown it. Records are keyed on the
 * context's id and last until exit, so a pointer to one stays valid. After cudaDeviceReset the
 * program's new memory leads to a new record, and the old one's resources are abandoned.
 * Thread-safe. The driver's handles are opaque here, so that no other layer needs its header.
 */
#ifndef GPUMPI_DEVICE_CONTEXT_H
#define GPUMPI_DEVICE_CONTEXT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A GPU's UUID, which is the same in every process. */
struct gpu_id {
    unsigned char bytes[16];
};

/* One whole allocation of the driver's. */
struct allocation {
    char *base;
    size_t bytes;
    unsigned long long id; /* never reused within a process */
};

/* Whether the driver says that it has been freed, alone or with its context. */
bool allocation_is_freed(const struct allocation *allocation);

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
    void *handle;
    const uint32_t *gate; /* usually NULL; see device/kernel.h */
    /* Marks are numbered, so that one answer from the driver settles many of them. */
    uint64_t marked, passed, stalled;
    double stalled_at, checked_at;
    struct event *newest; /* NULL once dropped */
};

struct context {
    void *handle;
    unsigned long long id;
    int ordinal;
    struct gpu_id gpu;
    bool shares_managed_memory; /* The CPU may touch it while kernels run. */
    bool gpu_is_shared;         /* Another rank on this node may be using the same GPU. */
    struct stream streams[STREAM_COUNT];
    /* Private to src/device. */
    atomic_bool abandoned;
    bool retained; /* by context_create */
    struct context *next;
    struct allocation life_sign; /* dies with a context that is not primary */
    int numa_node;               /* nearest to the GPU, or -1 */
    struct stream legacy, per_thread;
    struct stream all_streams; /* has marks, but no handle */
    struct event *idle_events;
    void *idle_probe;    /* an event recorded on the whole context */
    unsigned idle_polls; /* that have found it pending */
    struct counters *_Atomic counters;
    struct loaded_code *_Atomic code;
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

/* Set once the first record has been made. */
extern atomic_bool context_exists;

/* Finds or makes the record for a live context. A NULL handle means the active primary context of
 * the device `ordinal`, as for pool and VMM memory. */
int context_find(void *given, int ordinal, struct context **context);

/* The calling thread's current context, or else one that gpumpi has met, or NULL. */
struct context *context_of_thread(void);

/* For a process with none that must reach another's device memory: starts the driver, and holds a
 * primary context until MPI_Finalize. It prefers one that is active, and then that of `near`. The
 * thread's current context does not change. NULL if CUDA refuses. */
struct context *context_create(const struct gpu_id *near);

/* Whether the context still exists. Ask before using a record kept from an earlier call. */
bool context_is_alive(struct context *context);

/* Whether an earlier call has found it gone. This does not ask the driver. */
static inline bool context_is_abandoned(const struct context *context)
{
    return context->abandoned;
}

/* The live contexts that gpumpi has met: the first for NULL, and NULL after the last. */
struct context *context_next(struct context *previous);

/* Driver calls go between these two, which make the context current, relax the thread's graph
 * capture mode, and put both back. The functions of src/device do this themselves. */
struct context_visit {
    bool pushed;
    unsigned capture_mode;
};

int context_enter(const struct context *context, struct context_visit *visit);
void context_leave(struct context_visit *visit);

/* Whether this thread is in a stream callback, where the driver refuses every call. */
bool context_is_in_callback(void);

/* How often to ask the driver before giving up on a busy context. Each time takes 1.4 us. */
enum patience {
    PATIENCE_NONE = 2,
    PATIENCE_BRIEF = 1000
};

/* Loading a kernel, unmapping, unpinning and freeing each wait for every stream of the context, and
 * stall the process's other threads meanwhile. This says whether now is a moment for that: all its
 * work has ended, or the driver is older than 12.5 and cannot tell. Patience is spent only once on
 * the same work. */
bool context_is_idle(struct context *context, enum patience patience);

/* While set, no context is idle to this thread. For a thread that runs beside the program's own,
 * and for calls during a graph capture, which the question would spoil. Returns the old value. */
bool context_forbid_stalls(bool forbid);

#endif
