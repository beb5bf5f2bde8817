#include "core/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/backtrace.h"
#include "core/job.h"
#include "core/map.h"
#include "core/python_site.h"
#include "core/settings.h"

enum {
    SITE_DEPTH = 32,
    NAME_BYTES = sizeof((struct tally_line *)0)->name
};

/* The lines of the call that made a request. `site` is NULL unless it met a device buffer. */
struct request_maker {
    struct tally_line *call, *site;
};

/* Guards everything below. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tally *own;
static struct tally_call *open_calls;

/* Naming a return address is slow, so each maps to its name, which is empty inside MPI. */
static struct map callers;

/* By request handle. Hosts recycle handles, so this stays small. */
static struct map makers;

void tally_start(void)
{
    own = calloc(1, sizeof *own);
    if (!own)
        error_stop("no memory for GPUMPI_REPORT");
    python_site_start();
}

static struct tally_line *find_line(struct tally_list *list, const char *name, enum route route,
                                    enum detour detour)
{
    for (struct tally_line *line = list->lines; line < list->lines + list->count; line++)
        if (line->route == route && line->detour == detour && strcmp(line->name, name) == 0)
            return line;
    if (list->count >= TALLY_LINES - 1) {
        list->count = TALLY_LINES - 1;
        name = "others";
        route = ROUTE_COUNT;
        detour = DETOUR_STAGED_WHOLE;
    }
    struct tally_line *line = &list->lines[list->count++];
    snprintf(line->name, sizeof line->name, "%s", name);
    line->route = route;
    line->detour = detour;
    return line;
}

/* Names the innermost frame outside gpumpi and MPI, and returns its address, or NULL. */
static void *find_caller(char *name, size_t capacity)
{
    void *addresses[SITE_DEPTH], *caller = NULL;
    int depth = backtrace_collect(addresses, SITE_DEPTH);
    pthread_mutex_lock(&mutex);
    for (int frame = 0; own && frame < depth && !caller; frame++) {
        bool is_new = !map_get(&callers, (uintptr_t)addresses[frame]);
        char *known = map_record(&callers, (uintptr_t)addresses[frame], NAME_BYTES);
        if (known && is_new)
            backtrace_name_caller(addresses[frame], known, NAME_BYTES);
        if (known && *known) {
            caller = addresses[frame];
            snprintf(name, capacity, "%s", known);
        }
    }
    pthread_mutex_unlock(&mutex);
    return caller;
}

static bool name_site(const char *call, char name[NAME_BYTES])
{
    size_t used = (size_t)snprintf(name, NAME_BYTES, "%.40s in ", call);
    void *caller = find_caller(name + used, NAME_BYTES - used);
    char in_script[NAME_BYTES];
    if (caller && python_site_name(caller, in_script, NAME_BYTES - used))
        memcpy(name + used, in_script, strlen(in_script) + 1);
    return caller != NULL;
}

void tally_enter(struct tally_call *call, const MPI_Request *awaited, int awaited_count)
{
    call->route = ROUTE_COUNT;
    if (awaited && awaited_count > 0)
        call->awaited = malloc((size_t)awaited_count * sizeof *call->awaited);
    pthread_mutex_lock(&mutex);
    for (int index = 0; awaited && call->awaited && index < awaited_count; index++) {
        const struct request_maker *maker = map_get(&makers, MAP_KEY(awaited[index]));
        if (maker)
            call->awaited[call->awaited_count++] = *maker;
    }
    call->next = open_calls;
    open_calls = call;
    pthread_mutex_unlock(&mutex);
    call->start = job_clock();
}

static struct tally_line *add_call(struct tally_line *line, unsigned long long nanoseconds)
{
    line->calls++;
    line->nanoseconds += nanoseconds;
    return line;
}

static void share_wait(const struct tally_call *call, unsigned long long nanoseconds)
{
    for (int index = 0; index < call->awaited_count; index++) {
        const struct request_maker *maker = &call->awaited[index];
        unsigned long long share = nanoseconds / (unsigned)call->awaited_count;
        maker->call->wait_nanoseconds += share;
        if (maker->site)
            maker->site->wait_nanoseconds += share;
    }
}

static void record_call(const struct tally_call *call, const char *site,
                        unsigned long long nanoseconds)
{
    struct request_maker lines = {
        .call = add_call(find_line(&own->calls, call->name, call->route, 0), nanoseconds)};
    if (site)
        lines.site = add_call(find_line(&own->sites, site, ROUTE_COUNT, 0), nanoseconds);
    share_wait(call, nanoseconds);
    if (!call->started || !MAP_KEY(*call->started) || *call->started == MPI_REQUEST_NULL)
        return;
    struct request_maker *maker = map_record(&makers, MAP_KEY(*call->started), sizeof *maker);
    if (maker)
        *maker = lines;
}

void tally_leave(struct tally_call *call)
{
    unsigned long long nanoseconds = (unsigned long long)((job_clock() - call->start) * 1e9);
    char site[NAME_BYTES];
    bool has_site = call->on_device && name_site(call->name, site);

    pthread_mutex_lock(&mutex);
    struct tally_call **link = &open_calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    if (own)
        record_call(call, has_site ? site : NULL, nanoseconds);
    pthread_mutex_unlock(&mutex);
    free(call->awaited);
}

static void add_transfer(struct tally_line *line, size_t bytes)
{
    line->transfers++;
    line->bytes += bytes;
}

static bool may_wait_for(const struct tally_call *call, const char *name)
{
    for (int index = 0; index < call->awaited_count; index++)
        if (strcmp(call->awaited[index].call->name, name) == 0)
            return true;
    return !call->started && strcmp(call->name, name) == 0;
}

void tally_transfer(const struct origin *origin, enum route route, size_t bytes,
                    struct tally_call *during)
{
    pthread_mutex_lock(&mutex);
    for (struct tally_call *call = open_calls; own && call; call = call->next)
        if (during ? call == during : may_wait_for(call, origin->call))
            call->route = route;
    if (own)
        add_transfer(find_line(&own->calls, origin->call, route, 0), bytes);
    pthread_mutex_unlock(&mutex);
    /* For a file, host memory is where the data has to go. */
    if (route == ROUTE_WHOLE && bytes >= LARGE_TRANSFER && origin->kind != ORIGIN_FILE)
        tally_detour(origin, DETOUR_STAGED_WHOLE, bytes);
}

void tally_detour(const struct origin *origin, enum detour detour, size_t bytes)
{
    pthread_mutex_lock(&mutex);
    if (own)
        add_transfer(find_line(&own->detours, origin->call, ROUTE_COUNT, detour), bytes);
    pthread_mutex_unlock(&mutex);
}

static bool has_named_reason(const struct tally_list *detours, const char *call)
{
    for (int index = 0; index < detours->count; index++)
        if (detours->lines[index].detour != DETOUR_STAGED_WHOLE &&
            strcmp(detours->lines[index].name, call) == 0)
            return true;
    return false;
}

/* The general line is only for calls of which no rank knows more. */
static void settle_general_detours(struct tally_list *detours)
{
    for (int index = detours->count - 1; index >= 0; index--) {
        struct tally_line *line = &detours->lines[index];
        if (line->detour != DETOUR_STAGED_WHOLE)
            continue;
        if (has_named_reason(detours, line->name))
            *line = detours->lines[--detours->count];
        else if (settings.staging[FAMILY_OTHER] == POLICY_WHOLE)
            line->detour = DETOUR_POLICY;
    }
}

struct tally *tally_finish(void)
{
    pthread_mutex_lock(&mutex);
    struct tally *tally = own;
    own = NULL;
    map_clear(&callers, free);
    map_clear(&makers, free);
    pthread_mutex_unlock(&mutex);
    report_totals(&tally->totals);
    return tally;
}

static void merge_list(struct tally_list *into, const struct tally_list *from)
{
    for (const struct tally_line *line = from->lines; line < from->lines + from->count; line++) {
        struct tally_line *sum = find_line(into, line->name, line->route, line->detour);
        sum->calls += line->calls;
        sum->nanoseconds += line->nanoseconds;
        sum->wait_nanoseconds += line->wait_nanoseconds;
        sum->transfers += line->transfers;
        sum->bytes += line->bytes;
    }
}

static void merge_totals(struct totals *into, const struct totals *from)
{
    into->evictions += from->evictions;
    into->evicted_bytes += from->evicted_bytes;
    for (int wait = 0; wait < GPU_WAIT_COUNT; wait++)
        into->gpu_waits[wait] += from->gpu_waits[wait];
    for (int fallback = 0; fallback < FALLBACK_COUNT; fallback++)
        into->fallbacks[fallback] += from->fallbacks[fallback];
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        if (from->peaks[gauge] > into->peaks[gauge])
            into->peaks[gauge] = from->peaks[gauge];
}

void tally_merge(struct tally *into, const struct tally *from)
{
    merge_list(&into->calls, &from->calls);
    merge_list(&into->sites, &from->sites);
    merge_list(&into->detours, &from->detours);
    merge_totals(&into->totals, &from->totals);
}

static int larger_first(unsigned long long a, unsigned long long b)
{
    return (a < b) - (a > b);
}

static int costlier_first(const void *left, const void *right)
{
    const struct tally_line *a = left, *b = right;
    int by_time =
        larger_first(a->nanoseconds + a->wait_nanoseconds, b->nanoseconds + b->wait_nanoseconds);
    return by_time ? by_time : larger_first(a->bytes, b->bytes);
}

static void sort_list(struct tally_list *list)
{
    qsort(list->lines, (size_t)list->count, sizeof *list->lines, costlier_first);
}

void tally_arrange(struct tally *tally)
{
    settle_general_detours(&tally->detours);
    sort_list(&tally->calls);
    sort_list(&tally->sites);
    sort_list(&tally->detours);
}
