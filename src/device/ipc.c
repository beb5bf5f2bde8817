#include "device/ipc.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"

_Static_assert(sizeof(struct ipc_handle) == sizeof(CUipcMemHandle), "a handle is copied whole");

bool ipc_get_handle(struct context *context, const struct allocation *allocation,
                    struct ipc_handle *handle)
{
    CUipcMemHandle made;
    if (IN_CONTEXT(context, driver.cuIpcGetMemHandle(&made, (CUdeviceptr)allocation->base)) !=
        CUDA_SUCCESS)
        return false;
    memcpy(handle, &made, sizeof *handle);
    return true;
}

enum ipc_result ipc_map(struct context *context, const struct ipc_handle *handle, char **at)
{
    CUipcMemHandle given;
    CUdeviceptr mapped = 0;
    memcpy(&given, handle, sizeof given);
    CUresult result = IN_CONTEXT(
        context, driver.cuIpcOpenMemHandle(&mapped, given, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    *at = result == CUDA_SUCCESS ? (char *)mapped : NULL;
    if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_ALREADY_MAPPED ||
        result == CUDA_ERROR_NOT_PERMITTED)
        return IPC_NOT_NOW;
    return result == CUDA_SUCCESS ? IPC_MAPPED : IPC_REFUSED;
}

void ipc_unmap(struct context *context, const char *at)
{
    if (!context_is_alive(context))
        return;
    double start = job_clock();
    (void)IN_CONTEXT(context, driver.cuIpcCloseMemHandle((CUdeviceptr)at));
    if (!driver.cuCtxRecordEvent)
        report_gpu_wait(GPU_WAIT_UNMAP, job_clock() - start);
}

enum {
    MAX_CACHED = 256,
    REMEMBERED_HANDLES = 64
};

/* A refusal is remembered this long, since trying costs about as much as a large transfer. */
#define REFUSAL_SECONDS 0.5

struct ipc_mapping {
    TAILQ_ENTRY(ipc_mapping) link;
    struct context *context;
    struct ipc_name name;
    char *at; /* NULL if the driver refused */
    double refused_at;
    unsigned users;
};

/* Most recently used first. */
static TAILQ_HEAD(mapping_list, ipc_mapping) cache = TAILQ_HEAD_INITIALIZER(cache);
static size_t cached, mapped_bytes;

/* Process ids repeat between containers, so ranks are told apart by their place in the job. */
static uint64_t this_process(void)
{
    return job.token[0] + (uint64_t)job.rank;
}

/* An allocation's handle never changes, and its id is never used again. */
static bool get_handle(struct context *context, const struct allocation *allocation,
                       struct ipc_handle *handle)
{
    static struct {
        bool known;
        unsigned long long id;
        struct ipc_handle handle;
    } remembered[REMEMBERED_HANDLES];
    size_t index = allocation->id % REMEMBERED_HANDLES;
    job_lock();
    if (!remembered[index].known || remembered[index].id != allocation->id) {
        remembered[index].id = allocation->id;
        remembered[index].known = ipc_get_handle(context, allocation, &remembered[index].handle);
    }
    bool known = remembered[index].known;
    *handle = remembered[index].handle;
    job_unlock();
    return known;
}

bool ipc_export(struct context *context, const struct allocation *allocation, const char *address,
                struct ipc_name *name)
{
    *name = (struct ipc_name){
        .gpu = context->gpu,
        .process = this_process(),
        .context_id = context->id,
        .allocation_id = allocation->id,
        .allocation_bytes = allocation->bytes,
        .base = allocation->base,
        .offset = (uint64_t)(address - allocation->base),
    };
    if (get_handle(context, allocation, &name->handle))
        return true;
    report_fallback(FALLBACK_IPC_REFUSED);
    return false;
}

static void evict(struct ipc_mapping *mapping)
{
    if (mapping->at) {
        if (context_is_alive(mapping->context))
            (void)IN_CONTEXT(mapping->context,
                             driver.cuIpcCloseMemHandle((CUdeviceptr)mapping->at));
        mapped_bytes -= mapping->name.allocation_bytes;
        report_gauge(GAUGE_MAPPED, mapped_bytes);
    }
    TAILQ_REMOVE(&cache, mapping, link);
    cached--;
    free(mapping);
}

/* The exporter must have freed an allocation whose addresses a newer one of its own now has. */
static bool is_superseded(const struct ipc_name *old, const struct ipc_name *name)
{
    return old->process == name->process && old->allocation_id != name->allocation_id &&
           old->base < name->base + name->allocation_bytes &&
           name->base < old->base + old->allocation_bytes;
}

/* Returns whether `name` now fits the limit. A mapping keeps the exporter's memory from being
 * freed, so dead ones go whether or not there is room. */
static bool make_room(const struct ipc_name *name)
{
    struct ipc_mapping *mapping = TAILQ_LAST(&cache, mapping_list);
    while (mapping) {
        struct ipc_mapping *newer = TAILQ_PREV(mapping, mapping_list, link);
        bool crowded =
            cached >= MAX_CACHED || mapped_bytes + name->allocation_bytes > settings.ipc_limit;
        if (!mapping->users &&
            (crowded || is_superseded(&mapping->name, name) || mapping->context->abandoned) &&
            (!context_is_alive(mapping->context) ||
             context_is_idle(mapping->context, PATIENCE_BRIEF)))
            evict(mapping);
        mapping = newer;
    }
    return mapped_bytes + name->allocation_bytes <= settings.ipc_limit;
}

static struct ipc_mapping *find_or_add(struct context *context, const struct ipc_name *name,
                                       bool regardless)
{
    struct ipc_mapping *mapping = TAILQ_FIRST(&cache);
    while (mapping && (mapping->name.allocation_id != name->allocation_id ||
                       mapping->name.process != name->process || mapping->context != context))
        mapping = TAILQ_NEXT(mapping, link);
    if (mapping && (mapping->at || job_clock() - mapping->refused_at < REFUSAL_SECONDS)) {
        TAILQ_REMOVE(&cache, mapping, link);
        TAILQ_INSERT_HEAD(&cache, mapping, link);
        return mapping;
    }
    if (mapping)
        evict(mapping);

    bool fits = name->allocation_bytes <= settings.ipc_limit && make_room(name);
    if ((!fits && !regardless) || !(mapping = malloc(sizeof *mapping)))
        return NULL;
    *mapping = (struct ipc_mapping){.context = context, .name = *name, .refused_at = job_clock()};
    if (ipc_map(context, &name->handle, &mapping->at) == IPC_MAPPED) {
        mapped_bytes += name->allocation_bytes;
        report_gauge(GAUGE_MAPPED, mapped_bytes);
    }
    TAILQ_INSERT_HEAD(&cache, mapping, link);
    cached++;
    return mapping;
}

static char *open_name(struct context *context, const struct ipc_name *name, bool regardless,
                       struct ipc_mapping **mapping)
{
    *mapping = NULL;
    if (name->process == this_process())
        return name->context_id == context->id ? name->base + name->offset : NULL;

    job_lock();
    struct ipc_mapping *found = find_or_add(context, name, regardless);
    if (found && found->at) {
        found->users++;
        *mapping = found;
    }
    job_unlock();
    if (*mapping)
        return found->at + name->offset;
    report_fallback(FALLBACK_IPC_REFUSED);
    return NULL;
}

char *ipc_open(struct context *context, const struct ipc_name *name, struct ipc_mapping **mapping)
{
    return open_name(context, name, false, mapping);
}

char *ipc_open_regardless(struct context *context, const struct ipc_name *name,
                          struct ipc_mapping **mapping)
{
    return open_name(context, name, true, mapping);
}

void ipc_release(struct ipc_mapping *mapping)
{
    if (!mapping)
        return;
    job_lock();
    mapping->users--;
    job_unlock();
}

void ipc_close_idle(void)
{
    job_lock();
    struct ipc_mapping *mapping = TAILQ_FIRST(&cache);
    while (mapping) {
        struct ipc_mapping *older = TAILQ_NEXT(mapping, link);
        if (!mapping->users)
            evict(mapping);
        mapping = older;
    }
    job_unlock();
}
