#include "staging/import.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "core/map.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/lock.h"
#include "staging/export_status.h"
#include "staging/shared.h"

/* How long an owner takes other routes after each kind of refusal. */
#define PASSING_SECONDS 1.0
#define LASTING_SECONDS 60.0

/* Once this much freed memory waits for an idle moment, only relays are mapped. */
#define MOST_STRANDED ((size_t)4 << 30)

struct import {
    TAILQ_ENTRY(import) link;
    struct import *same_status; /* of another context, or of an allocation that has been freed */
    struct context *context;
    struct export_status *status;
    uint64_t allocation_id;
    size_t bytes;
    bool is_relay;
    unsigned users;
    atomic_bool is_opening; /* Until this falls, only the thread that maps it touches `at`. */
    char *at;               /* NULL if the driver refused */
};

/* Least recently used first. */
static TAILQ_HEAD(import_list, import) imports = TAILQ_HEAD_INITIALIZER(imports);
static struct map by_status;
static size_t mapped_bytes;
static unsigned news_handled;

static bool is_freed(const struct import *import)
{
    return import->status->allocation_id != import->allocation_id ||
           context_is_abandoned(import->context);
}

static struct import *find(const struct context *context, const struct ipc_name *name)
{
    struct import *import = map_get(&by_status, name->status);
    while (import && (import->context != context || import->allocation_id != name->allocation_id))
        import = import->same_status;
    return import;
}

static struct import *add(struct context *context, const struct ipc_name *name)
{
    struct export_status *status = shared_find(name->status);
    struct import *import = map_reserve(&by_status) == 0 ? malloc(sizeof *import) : NULL;
    if (!import)
        return NULL;
    *import = (struct import){.same_status = map_get(&by_status, name->status),
                              .context = context,
                              .status = status,
                              .allocation_id = name->allocation_id,
                              .bytes = name->allocation_bytes,
                              .is_relay = status->is_relay,
                              .is_opening = true};
    map_put(&by_status, name->status, import);
    TAILQ_INSERT_TAIL(&imports, import, link);
    mapped_bytes += import->bytes;
    return import;
}

/* Moves it to `closing`, which close_all_of then empties without the lock. */
static void withdraw(struct import *import, struct import_list *closing)
{
    uint64_t key = shared_name(import->status);
    struct import *first = map_remove(&by_status, key);
    struct import **link = &first;
    while (*link != import)
        link = &(*link)->same_status;
    *link = import->same_status;
    if (first)
        map_put(&by_status, key, first);
    TAILQ_REMOVE(&imports, import, link);
    TAILQ_INSERT_TAIL(closing, import, link);
    mapped_bytes -= import->bytes;
    report_gauge(GAUGE_MAPPED, mapped_bytes);
}

static void close_all_of(struct import_list *closing)
{
    for (struct import *import = TAILQ_FIRST(closing), *next; import; import = next) {
        next = TAILQ_NEXT(import, link);
        if (import->at)
            ipc_unmap(import->context, import->at);
        free(import);
    }
}

static bool is_quick_to_close(const struct import *import, enum patience patience)
{
    return !import->users &&
           (!context_is_alive(import->context) || context_is_idle(import->context, patience));
}

/* Returns the bytes of freed memory that have to stay mapped for now. */
static size_t withdraw_freed(enum patience patience, struct import_list *closing)
{
    size_t stranded = 0;
    const struct context *busy = NULL;
    for (struct import *import = TAILQ_FIRST(&imports), *next; import; import = next) {
        next = TAILQ_NEXT(import, link);
        if (!is_freed(import))
            continue;
        if (import->context != busy && is_quick_to_close(import, patience)) {
            withdraw(import, closing);
        } else {
            stranded += import->bytes;
            busy = import->users ? busy : import->context;
        }
    }
    return stranded;
}

void import_close_freed(enum patience patience)
{
    struct import_list closing = TAILQ_HEAD_INITIALIZER(closing);
    unsigned news = shared_news();
    device_lock();
    if (news != news_handled && withdraw_freed(patience, &closing) == 0)
        news_handled = news;
    device_unlock();
    close_all_of(&closing);
}

static bool fits(size_t bytes, size_t beside)
{
    return bytes <= settings.ipc_limit && beside <= settings.ipc_limit - bytes;
}

/* Relays are what is left when nothing else fits, so only another relay displaces one. */
static bool makes_way(const struct import *import, bool for_relay)
{
    return !import->users && (for_relay || !import->is_relay);
}

static bool could_fit(size_t bytes, bool is_relay)
{
    size_t staying = 0;
    for (struct import *import = TAILQ_FIRST(&imports); import; import = TAILQ_NEXT(import, link))
        staying += makes_way(import, is_relay) ? 0 : import->bytes;
    return fits(bytes, staying);
}

/* The owner of a displaced allocation relays it for a while. Otherwise a program whose buffers
 * exceed the limit would have them all mapped and unmapped at every step. */
static bool make_room(size_t bytes, bool is_relay, struct import_list *closing)
{
    if (withdraw_freed(PATIENCE_BRIEF, closing) > MOST_STRANDED && !is_relay)
        return false;
    if (!could_fit(bytes, is_relay))
        return false;
    struct import *next = TAILQ_FIRST(&imports);
    while (next && !fits(bytes, mapped_bytes)) {
        struct import *import = next;
        next = TAILQ_NEXT(import, link);
        if (!makes_way(import, is_relay) || !is_quick_to_close(import, PATIENCE_BRIEF))
            continue;
        if (!is_freed(import)) {
            import->status->refused_until = job_clock() + PASSING_SECONDS;
            report_eviction(import->bytes);
        }
        withdraw(import, closing);
    }
    return fits(bytes, mapped_bytes);
}

static char *refuse(const struct ipc_name *name, double seconds)
{
    struct export_status *status = shared_find(name->status);
    _Atomic double *peer_refusals = shared_find(status->peer_refusals);
    double until = job_clock() + seconds;
    /* A name that its owner has withdrawn says nothing about what this rank can map. */
    if (status->allocation_id != name->allocation_id)
        return NULL;
    if (status->is_relay)
        peer_refusals[0] = peer_refusals[job.node_rank + 1] = until;
    else
        status->refused_until = until;
    report_fallback(FALLBACK_IPC_REFUSED);
    return NULL;
}

static void release(struct import *import, bool closes)
{
    struct import_list closing = TAILQ_HEAD_INITIALIZER(closing);
    if (!import)
        return;
    device_lock();
    if (--import->users == 0 &&
        (!import->at || (closes && is_quick_to_close(import, PATIENCE_BRIEF))))
        withdraw(import, &closing);
    device_unlock();
    close_all_of(&closing);
}

static enum ipc_result map(struct import *import, const struct ipc_name *name)
{
    enum ipc_result result = ipc_map(import->context, &name->handle, &import->at);
    import->is_opening = false;
    if (result == IPC_MAPPED) {
        device_lock();
        report_gauge(GAUGE_MAPPED, mapped_bytes);
        device_unlock();
    }
    return result;
}

static char *open_name(struct context *context, const struct ipc_name *name, bool regardless,
                       struct import **opened)
{
    *opened = NULL;
    if (name->process == export_this_process())
        return name->context_id == context->id ? name->base + name->offset
                                               : refuse(name, PASSING_SECONDS);

    struct import_list closing = TAILQ_HEAD_INITIALIZER(closing);
    const struct export_status *status = shared_find(name->status);
    device_lock();
    struct import *import = find(context, name);
    bool is_new = !import;
    if (import) {
        TAILQ_REMOVE(&imports, import, link);
        TAILQ_INSERT_TAIL(&imports, import, link);
    } else if (make_room(name->allocation_bytes, status->is_relay, &closing) || regardless) {
        import = add(context, name);
    }
    if (import)
        import->users++;
    device_unlock();

    bool paused = (is_new || import->is_opening) && job_pause();
    close_all_of(&closing);
    enum ipc_result result = import && is_new ? map(import, name) : IPC_NOT_NOW;
    while (import && import->is_opening)
        sched_yield();
    job_resume(paused);

    if (!import) {
        bool never = !status->is_relay && !fits(name->allocation_bytes, 0);
        return refuse(name, never ? LASTING_SECONDS : PASSING_SECONDS);
    }
    if (import->at) {
        *opened = import;
        return import->at + name->offset;
    }
    release(import, false);
    return refuse(name, result == IPC_REFUSED ? LASTING_SECONDS : PASSING_SECONDS);
}

char *import_open(struct context *context, const struct ipc_name *name, struct import **import)
{
    return open_name(context, name, false, import);
}

char *import_open_regardless(struct context *context, const struct ipc_name *name,
                             struct import **import)
{
    return open_name(context, name, true, import);
}

bool import_is_open(const struct context *context, const struct ipc_name *name)
{
    device_lock();
    bool is_open = find(context, name) != NULL;
    device_unlock();
    return is_open;
}

void import_release(struct import *import)
{
    release(import, false);
}

void import_release_and_close(struct import *import)
{
    release(import, true);
}

void import_close_all(void)
{
    struct import_list closing = TAILQ_HEAD_INITIALIZER(closing);
    device_lock();
    for (struct import *import = TAILQ_FIRST(&imports), *next; import; import = next) {
        next = TAILQ_NEXT(import, link);
        if (!import->users)
            withdraw(import, &closing);
    }
    device_unlock();
    close_all_of(&closing);
}
