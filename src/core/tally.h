/* What GPUMPI_REPORT collects: calls, time and bytes by MPI function and route, by call site, and
 * by the reason for a slower route. It has a lock of its own, so any thread may call it, with or
 * without job_lock. A tally holds no pointers, so that it can be sent to another rank.
 */
#ifndef GPUMPI_CORE_TALLY_H
#define GPUMPI_CORE_TALLY_H

#include "core/report.h"

enum {
    TALLY_LINES = 192
};

struct tally_line {
    char name[120];
    enum route route;   /* ROUTE_COUNT for calls in which no transfer ended, and in other lists */
    enum detour detour; /* in the list of detours */
    unsigned long long calls, nanoseconds, transfers, bytes;
    unsigned long long wait_nanoseconds; /* spent later, in waits and tests of its requests */
};

/* When it is full, the last line, "others", takes the rest. */
struct tally_list {
    int count;
    struct tally_line lines[TALLY_LINES];
};

struct tally {
    struct tally_list calls;
    struct tally_list sites; /* only of calls that met a device buffer */
    struct tally_list detours;
    struct totals totals;
};

/* A call in progress. The caller sets the first three fields, and zeroes the rest. */
struct tally_call {
    const char *name;
    bool on_device;             /* It has met a device buffer. */
    const MPI_Request *started; /* where it puts a new request */
    enum route route;           /* of the last transfer that ended in it, or ROUTE_COUNT */
    double start;
    struct request_maker *awaited; /* who shares its time */
    int awaited_count;
    struct tally_call *next;
};

void tally_start(void);

/* The call's time will also be shared, evenly, among the calls that made the `awaited` requests. */
void tally_enter(struct tally_call *call, const MPI_Request *awaited, int awaited_count);

/* Call on the thread and stack of the MPI call, so that its site can be found, and hold no lock. */
void tally_leave(struct tally_call *call);

/* `during` is this thread's call. On a thread of gpumpi's own it is NULL, and the transfer counts
 * as ending in the calls that may be waiting for it. */
void tally_transfer(const struct origin *origin, enum route route, size_t bytes,
                    struct tally_call *during);

void tally_detour(const struct origin *origin, enum detour detour, size_t bytes);

/* Stops collecting, and returns this process's tally, which the caller frees. */
struct tally *tally_finish(void);

/* Adds counts, and keeps the larger of two peaks. */
void tally_merge(struct tally *into, const struct tally *from);

/* Call after merging. Drops the detours that others explain better, and puts first the lines that
 * took longest, or else moved most. */
void tally_arrange(struct tally *tally);

#endif
