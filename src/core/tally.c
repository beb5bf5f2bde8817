#include "core/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/backtrace.h"
#include "core/job.h"
#include "core/map.h"

enum {
    SITE_DEPTH = 32
};

static struct tally *own;

/* Naming a return address is slow, so each maps to its line, or to `inside_mpi`. */
static struct map sites;
static struct tally_line inside_mpi;

void tally_start(void)
{
    own = calloc(1, sizeof *own);
    if (!own)
        error_stop("no memory for GPUMPI_REPORT");
}

static struct tally_line *find_line(struct tally_list *list, const char *name, enum route route)
{
    for (int index = 0; index < list->count; index++)
        if (list->lines[index].route == route && strcmp(list->lines[index].name, name) == 0)
            return &list->lines[index];
    if (list->count >= TALLY_LINES - 1) {
        list->count = TALLY_LINES - 1;
        name = "others";
        route = ROUTE_COUNT;
    }
    struct tally_line *line = &list->lines[list->count++];
    snprintf(line->name, sizeof line->name, "%s", name);
    line->route = route;
    return line;
}

static struct tally_line *line_of_address(void *address, const char *call)
{
    struct tally_line *line = map_get(&sites, (uintptr_t)address);
    if (line)
        return line;
    char name[sizeof line->name];
    int used = snprintf(name, sizeof name, "%s in ", call);
    bool in_program = backtrace_name_caller(address, name + used, sizeof name - (size_t)used);
    line = in_program ? find_line(&own->sites, name, ROUTE_COUNT) : &inside_mpi;
    (void)map_put(&sites, (uintptr_t)address, line);
    return line;
}

static struct tally_line *find_site(const char *call)
{
    void *addresses[SITE_DEPTH];
    int depth = backtrace_collect(addresses, SITE_DEPTH);
    struct tally_line *line = &inside_mpi;
    for (int frame = 0; frame < depth && line == &inside_mpi; frame++)
        line = line_of_address(addresses[frame], call);
    return line;
}

static void add_call(struct tally_line *line, double seconds)
{
    line->calls++;
    line->nanoseconds += (unsigned long long)(seconds * 1e9);
}

void tally_call(const char *call, enum route route, double seconds, bool on_device)
{
    job_lock();
    if (own)
        add_call(find_line(&own->calls, call, route), seconds);
    if (own && on_device)
        add_call(find_site(call), seconds);
    job_unlock();
}

void tally_transfer(const char *call, enum route route, size_t bytes)
{
    job_lock();
    if (own) {
        struct tally_line *line = find_line(&own->calls, call, route);
        line->transfers++;
        line->bytes += bytes;
    }
    job_unlock();
}

struct tally *tally_finish(void)
{
    struct tally *tally = own;
    own = NULL;
    map_clear(&sites, NULL);
    report_totals(&tally->totals);
    return tally;
}

static void merge_list(struct tally_list *into, const struct tally_list *from)
{
    for (const struct tally_line *line = from->lines; line < from->lines + from->count; line++) {
        struct tally_line *sum = find_line(into, line->name, line->route);
        sum->calls += line->calls;
        sum->nanoseconds += line->nanoseconds;
        sum->transfers += line->transfers;
        sum->bytes += line->bytes;
    }
}

void tally_merge(struct tally *into, const struct tally *from)
{
    merge_list(&into->calls, &from->calls);
    merge_list(&into->sites, &from->sites);
    into->totals.user_wait += from->totals.user_wait;
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++)
        into->totals.fallbacks[fallback] += from->totals.fallbacks[fallback];
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        if (from->totals.peaks[gauge] > into->totals.peaks[gauge])
            into->totals.peaks[gauge] = from->totals.peaks[gauge];
}

static int longer_first(const void *left, const void *right)
{
    unsigned long long a = ((const struct tally_line *)left)->nanoseconds;
    unsigned long long b = ((const struct tally_line *)right)->nanoseconds;
    return (a < b) - (a > b);
}

void tally_sort(struct tally *tally)
{
    qsort(tally->calls.lines, (size_t)tally->calls.count, sizeof(struct tally_line), longer_first);
    qsort(tally->sites.lines, (size_t)tally->sites.count, sizeof(struct tally_line), longer_first);
}
