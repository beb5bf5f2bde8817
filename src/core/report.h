/* Counts how device data moved and why a slower route was taken. Any thread may call these,
 * with or without job_lock. The names, reasons and remedies that users see are in advice.c.
 */
#ifndef GPUMPI_CORE_REPORT_H
#define GPUMPI_CORE_REPORT_H

#include <stddef.h>

#include "core/error.h"

enum route {
    ROUTE_WHOLE,       /* one host image, handed to the host MPI */
    ROUTE_RING,        /* chunks through pinned shared memory */
    ROUTE_IPC,         /* device to device, out of or into the program's own allocation */
    ROUTE_RELAY,       /* device to device, through an exported buffer of gpumpi's */
    ROUTE_MESSAGES,    /* chunks as messages on a private communicator */
    ROUTE_PASSTHROUGH, /* the device pointer went to the host MPI */
    ROUTE_STREAM,      /* through pinned memory, by kernels on the program's own stream */
    ROUTE_NCCL,        /* NCCL moved it, from and to the program's own buffers */
    ROUTE_COUNT
};

/* Why a transfer missed the best route that the placement of its ranks allows. */
enum detour {
    DETOUR_STAGED_WHOLE,   /* the report's own line for ROUTE_WHOLE, where no reason was given */
    DETOUR_POLICY,         /* GPUMPI_STAGING is `whole` or `pipeline` */
    DETOUR_IPC_OFF,        /* GPUMPI_IPC is `off` or `own` */
    DETOUR_HOST_PEER,      /* another buffer of the operation is in host memory */
    DETOUR_MEMORY_KIND,    /* managed, pool or VMM memory */
    DETOUR_NOT_YET_MAPPED, /* relayed, since the allocation is new or was refused lately */
    DETOUR_NOT_PASSED,     /* `auto` leaves messages to the host MPI, but not this one */
    DETOUR_UNMAPPED,       /* a mapping was refused, or would pass its limit */
    DETOUR_NO_RESOURCES,   /* no memory or no kernel; a fallback says which */
    DETOUR_DATATYPE,       /* the faster route cannot carry it */
    DETOUR_SEND_MODE,      /* a buffered send, Sendrecv_replace and the like */
    DETOUR_OPERATION,      /* a reduction that has no kernel */
    DETOUR_COMMUNICATOR,   /* an intercommunicator, or peers outside MPI_COMM_WORLD */
    DETOUR_LATE_PEER,      /* parked in host memory for a peer that stood still */
    DETOUR_SHADOW_WINDOW,  /* a window's device memory is reached through a host copy */
    DETOUR_HOST_ACCESS,    /* the device operand of a one-sided call that the host MPI performs */
    DETOUR_FILE_ACCESS,    /* a file access that cannot go in chunks */
    DETOUR_ENQUEUED,       /* an enqueued call that goes through a bounce buffer */
    DETOUR_NOT_BLOCKING,   /* across nodes, a collective that a blocking form would do by node */
    DETOUR_ONE_CHUNK,      /* across nodes, a collective too small to go in chunks */
    DETOUR_IRREGULAR,      /* across nodes, one whose counts do not match */
    DETOUR_REPEATED_NEIGHBOUR, /* see collective_is_mispaired */
    DETOUR_CROWDED_NODE,       /* more ranks on a node than a vote has room for */
    DETOUR_MANY_COMMUNICATORS, /* gpumpi would need one more private communicator, or tags */
    /* Why GPUMPI_NCCL=on had no effect on a call. */
    DETOUR_NCCL_BUFFERS,
    DETOUR_NCCL_SHARED_GPU,
    DETOUR_NCCL_MISSING,
    DETOUR_NCCL_FAILED,
    DETOUR_COUNT
};

/* Below this, latency decides more than the route does. */
#define LARGE_TRANSFER ((size_t)1 << 20)

/* What the CPU was doing when it had to wait for the program's own GPU work. */
enum gpu_wait {
    GPU_WAIT_DEFAULT_STREAM, /* the ordering of GPUMPI_SYNC */
    GPU_WAIT_KERNEL_LOAD,
    GPU_WAIT_UNMAP,
    GPU_WAIT_COUNT
};

/* What gpumpi lacked, whether or not a transfer's route changed for it. */
enum fallback {
    FALLBACK_SPILL,         /* the receiver stalled, so the payload was copied to host memory */
    FALLBACK_PINNED_LIMIT,  /* pageable memory was used because the limit was reached */
    FALLBACK_PIN_REFUSED,   /* pageable memory was used because the driver would not pin */
    FALLBACK_DEVICE_MEMORY, /* no device buffer could be had */
    FALLBACK_SHARED_MEMORY, /* no shared memory could be had */
    FALLBACK_IPC_REFUSED,   /* an IPC handle could not be made or opened */
    FALLBACK_NO_KERNELS,    /* the kernels did not load, so the host did their work */
    FALLBACK_HOST_MEMORY,   /* no more could be mapped, so the reserve was used */
    FALLBACK_COUNT
};

/* Memory that gpumpi holds, each kind under its own limit. */
enum gauge {
    GAUGE_PINNED,
    GAUGE_DEVICE,
    GAUGE_MAPPED,
    GAUGE_COUNT
};

/* Records that `bytes` of one of this rank's device buffers moved by `route`. */
void report_transfer(const struct origin *origin, enum route route, size_t bytes);

/* Call where a slower route is chosen for `bytes` of one of this rank's device buffers, beside
 * report_transfer. It ignores all but large transfers. */
void report_detour(const struct origin *origin, enum detour detour, size_t bytes);

void report_fallback(enum fallback fallback);

/* Records that a mapping was closed to make room, though its owner may still use the memory. */
void report_eviction(size_t bytes);

/* Records the bytes now held. */
void report_gauge(enum gauge gauge, size_t bytes);

void report_gpu_wait(enum gpu_wait wait, double seconds);

static inline void report_user_wait(double seconds)
{
    report_gpu_wait(GPU_WAIT_DEFAULT_STREAM, seconds);
}

extern const char *const route_names[ROUTE_COUNT];
extern const char *const gauge_names[GAUGE_COUNT];

struct totals {
    unsigned long long fallbacks[FALLBACK_COUNT];
    unsigned long long peaks[GAUGE_COUNT];
    unsigned long long gpu_waits[GPU_WAIT_COUNT]; /* in nanoseconds */
    unsigned long long evictions, evicted_bytes;
};

void report_totals(struct totals *totals);

/* Reads a counter by its name in gpumpi.h. Returns false if there is none. */
bool report_counter(const char *name, unsigned long long *value);

/* As gpumpi_counter_name. */
bool report_counter_name(int index, char *name, size_t capacity);

#endif
