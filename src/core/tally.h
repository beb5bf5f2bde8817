/* What GPUMPI_REPORT collects: calls, time and bytes by MPI function and route, and by call site.
 * Thread-safe. A tally holds no pointers, so that it can be sent to another rank.
 */
#ifndef GPUMPI_CORE_TALLY_H
#define GPUMPI_CORE_TALLY_H

#include "core/report.h"

enum {
    TALLY_LINES = 192
};

struct tally_line {
    char name[120];
    enum route route; /* ROUTE_COUNT for calls in which no transfer ended, and for sites */
    unsigned long long calls, nanoseconds, transfers, bytes;
};

/* When it is full, the last line, "others", takes the rest. */
struct tally_list {
    int count;
    struct tally_line lines[TALLY_LINES];
};

struct tally {
    struct tally_list calls;
    struct tally_list sites; /* only of calls that met a device buffer */
    struct totals totals;
};

void tally_start(void);

/* Call on the thread and stack of the MPI call, so that its site can be found. */
void tally_call(const char *call, enum route route, double seconds, bool on_device);

void tally_transfer(const char *call, enum route route, size_t bytes);

/* Stops collecting, and returns this process's tally, which the caller frees. */
struct tally *tally_finish(void);

/* Adds counts, and keeps the larger of two peaks. */
void tally_merge(struct tally *into, const struct tally *from);

/* Puts the lines that took longest first. */
void tally_sort(struct tally *tally);

#endif
