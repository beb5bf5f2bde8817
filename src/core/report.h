/* Counts how device data moved and why a slower route was taken. Thread-safe. */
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
    ROUTE_COUNT
};

enum fallback {
    FALLBACK_SPILL,         /* the receiver stalled, so the payload was copied to host memory */
    FALLBACK_PINNED_LIMIT,  /* pageable memory was used because the limit was reached */
    FALLBACK_PIN_REFUSED,   /* pageable memory was used because the driver would not pin */
    FALLBACK_DEVICE_MEMORY, /* no device buffer could be had */
    FALLBACK_SHARED_MEMORY, /* no shared memory could be had */
    FALLBACK_IPC_REFUSED,   /* an IPC handle could not be made or opened */
    FALLBACK_NO_KERNELS,    /* the kernels did not load, so the host did their work */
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

void report_fallback(enum fallback fallback);

/* Records the bytes now held. */
void report_gauge(enum gauge gauge, size_t bytes);

/* Records time that the CPU spent waiting for the program's own GPU work. */
void report_user_wait(double seconds);

extern const char *const route_names[ROUTE_COUNT];
extern const char *const fallback_names[FALLBACK_COUNT];
extern const char *const gauge_names[GAUGE_COUNT];

struct totals {
    unsigned long long fallbacks[FALLBACK_COUNT];
    unsigned long long peaks[GAUGE_COUNT];
    unsigned long long user_wait; /* in nanoseconds */
};

void report_totals(struct totals *totals);

/* Reads a counter by its name in gpumpi.h. Returns false if there is none. */
bool report_counter(const char *name, unsigned long long *value);

#endif
