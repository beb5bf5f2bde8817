#include "core/report.h"

#include <stdatomic.h>
#include <string.h>

#include "core/trace.h"

const char *const route_names[ROUTE_COUNT] = {"whole", "ring",     "ipc",
                                              "relay", "messages", "passthrough"};
const char *const fallback_names[FALLBACK_COUNT] = {"spill",         "pinned_limit",  "pin_refused",
                                                    "device_memory", "shared_memory", "ipc_refused",
                                                    "no_kernels"};
const char *const gauge_names[GAUGE_COUNT] = {"pinned", "device", "mapped"};
static const char *const wait_names[] = {"default_stream"};

static atomic_ullong transfers[ROUTE_COUNT], bytes_moved[ROUTE_COUNT], fallbacks[FALLBACK_COUNT];
static atomic_ullong held[GAUGE_COUNT], peak[GAUGE_COUNT], waited[1];

static const struct {
    const char *prefix;
    const char *const *names;
    atomic_ullong *values;
    int count;
} groups[] = {
    {"transfers.", route_names, transfers, ROUTE_COUNT},
    {"bytes.", route_names, bytes_moved, ROUTE_COUNT},
    {"fallbacks.", fallback_names, fallbacks, FALLBACK_COUNT},
    {"held.", gauge_names, held, GAUGE_COUNT},
    {"peak.", gauge_names, peak, GAUGE_COUNT},
    {"nanoseconds.", wait_names, waited, 1},
};

void report_transfer(const struct origin *origin, enum route route, size_t bytes)
{
    transfers[route]++;
    bytes_moved[route] += bytes;
    if (tracing)
        trace_transfer(origin->call, route, bytes);
}

void report_fallback(enum fallback fallback)
{
    fallbacks[fallback]++;
}

void report_gauge(enum gauge gauge, size_t bytes)
{
    held[gauge] = bytes;
    if (bytes > peak[gauge])
        peak[gauge] = bytes;
}

void report_user_wait(double seconds)
{
    waited[0] += (unsigned long long)(seconds * 1e9);
}

void report_totals(struct totals *totals)
{
    totals->user_wait = waited[0];
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++)
        totals->fallbacks[fallback] = fallbacks[fallback];
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        totals->peaks[gauge] = peak[gauge];
}

bool report_counter(const char *name, unsigned long long *value)
{
    for (size_t group = 0; group < sizeof groups / sizeof *groups; group++) {
        size_t length = strlen(groups[group].prefix);
        if (strncmp(name, groups[group].prefix, length) != 0)
            continue;
        for (int index = 0; index < groups[group].count; index++) {
            if (strcmp(name + length, groups[group].names[index]) == 0) {
                *value = groups[group].values[index];
                return true;
            }
        }
    }
    return false;
}
