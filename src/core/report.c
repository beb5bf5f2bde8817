#include "core/report.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/advice.h"
#include "core/tally.h"
#include "core/trace.h"

const char *const route_names[ROUTE_COUNT] = {"whole",    "ring",        "ipc",    "relay",
                                              "messages", "passthrough", "stream", "nccl"};
const char *const gauge_names[GAUGE_COUNT] = {"pinned", "device", "mapped"};
static const char *const eviction_names[] = {"mappings", "bytes"};

static atomic_ullong transfers[ROUTE_COUNT], bytes_moved[ROUTE_COUNT];
static atomic_ullong detours[DETOUR_COUNT], fallbacks[FALLBACK_COUNT], evicted[2];
static atomic_ullong held[GAUGE_COUNT], peak[GAUGE_COUNT], waited[GPU_WAIT_COUNT];

/* A counter's name is its group's prefix, then one of `names` or the name of a row of `advice`. */
static const struct {
    const char *prefix;
    atomic_ullong *values;
    int count;
    const char *const *names;
    const struct advice *advice;
} groups[] = {
    {"transfers.", transfers, ROUTE_COUNT, .names = route_names},
    {"bytes.", bytes_moved, ROUTE_COUNT, .names = route_names},
    {"detours.", detours, DETOUR_COUNT, .advice = detour_advice},
    {"fallbacks.", fallbacks, FALLBACK_COUNT, .advice = fallback_advice},
    {"evicted.", evicted, 2, .names = eviction_names},
    {"held.", held, GAUGE_COUNT, .names = gauge_names},
    {"peak.", peak, GAUGE_COUNT, .names = gauge_names},
    {"nanoseconds.", waited, GPU_WAIT_COUNT, .advice = gpu_wait_advice},
};

void report_transfer(const struct origin *origin, enum route route, size_t bytes)
{
    transfers[route]++;
    bytes_moved[route] += bytes;
    if (tracing)
        trace_transfer(origin, route, bytes);
}

void report_detour(const struct origin *origin, enum detour detour, size_t bytes)
{
    if (bytes < LARGE_TRANSFER)
        return;
    detours[detour]++;
    if (tracing)
        tally_detour(origin, detour, bytes);
}

void report_eviction(size_t bytes)
{
    evicted[0]++;
    evicted[1] += bytes;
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

void report_gpu_wait(enum gpu_wait wait, double seconds)
{
    waited[wait] += (unsigned long long)(seconds * 1e9);
}

void report_totals(struct totals *totals)
{
    totals->evictions = evicted[0];
    totals->evicted_bytes = evicted[1];
    for (int wait = 0; wait < GPU_WAIT_COUNT; wait++)
        totals->gpu_waits[wait] = waited[wait];
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++)
        totals->fallbacks[fallback] = fallbacks[fallback];
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        totals->peaks[gauge] = peak[gauge];
}

static const char *name_in_group(size_t group, int index)
{
    return groups[group].names ? groups[group].names[index] : groups[group].advice[index].name;
}

bool report_counter(const char *name, unsigned long long *value)
{
    for (size_t group = 0; group < sizeof groups / sizeof *groups; group++) {
        size_t length = strlen(groups[group].prefix);
        if (strncmp(name, groups[group].prefix, length) != 0)
            continue;
        for (int index = 0; index < groups[group].count; index++) {
            if (strcmp(name + length, name_in_group(group, index)) == 0) {
                *value = groups[group].values[index];
                return true;
            }
        }
    }
    return false;
}

bool report_counter_name(int index, char *name, size_t capacity)
{
    for (size_t group = 0; index >= 0 && group < sizeof groups / sizeof *groups; group++) {
        if (index < groups[group].count)
            return (size_t)snprintf(name, capacity, "%s%s", groups[group].prefix,
                                    name_in_group(group, index)) < capacity;
        index -= groups[group].count;
    }
    return false;
}
