#include "device/context.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "device/internal.h"

pthread_mutex_t device_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
atomic_bool context_exists;

static struct context *contexts;

CUresult context_push(const struct context *context, struct context_visit *visit)
{
    CUcontext current = NULL;
    visit->pushed = driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != context->handle;
    if (visit->pushed) {
        CUresult result = driver.cuCtxPushCurrent(context->handle);
        if (result != CUDA_SUCCESS)
            return result;
    }
    /* Otherwise a query or wait here would invalidate a graph that another thread is capturing. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    visit->capture_mode = mode;
    return CUDA_SUCCESS;
}

int context_enter(const struct context *context, struct context_visit *visit)
{
    return driver_check(context_push(context, visit), "entering the buffer's context");
}

void context_leave(struct context_visit *visit)
{
    CUcontext popped;
    CUstreamCaptureMode mode = visit->capture_mode;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (visit->pushed)
        driver.cuCtxPopCurrent(&popped);
}

static CUresult ask_buffer_id(const char *address, unsigned long long *id)
{
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *answer = id;
    return driver.cuPointerGetAttributes(1, &question, &answer, (CUdeviceptr)address);
}

CUresult allocation_make(size_t bytes, struct allocation *allocation)
{
    CUdeviceptr at;
    CUresult result = driver.cuMemAlloc(&at, bytes);
    if (result != CUDA_SUCCESS)
        return result;
    *allocation = (struct allocation){.base = (char *)at, .bytes = bytes};
    result = ask_buffer_id(allocation->base, &allocation->id);
    if (result != CUDA_SUCCESS)
        driver.cuMemFree(at);
    return result;
}

bool allocation_is_freed(const struct allocation *allocation)
{
    unsigned long long id = 0;
    CUresult result = ask_buffer_id(allocation->base, &id);
    if (result == CUDA_SUCCESS)
        return id != allocation->id;
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_DEINITIALIZED;
}

static void abandon(struct context *context)
{
    context->abandoned = true;
    mark_abandon(context);
    heap_abandon(context);
}

/* A primary context keeps its handle across a reset and gets a new id. In a stream callback the
 * driver answers nothing, which is no sign of death. */
static bool primary_is_gone(const struct context *context)
{
    CUdevice device;
    unsigned flags;
    int active = 0;
    unsigned long long id = 0;
    CUresult result = driver.cuDeviceGet(&device, context->ordinal);
    if (result == CUDA_SUCCESS)
        result = driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (result == CUDA_SUCCESS && active)
        result = driver.cuCtxGetId(context->handle, &id);
    if (result == CUDA_SUCCESS)
        return !active || id != context->id;
    return result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
           result == CUDA_ERROR_INVALID_CONTEXT;
}

/* The handle of any other context dangles once that is destroyed, so it cannot be asked. */
bool context_is_alive(struct context *context)
{
    device_lock();
    if (!context->abandoned && (context->life_sign.base ? allocation_is_freed(&context->life_sign)
                                                        : primary_is_gone(context)))
        abandon(context);
    device_unlock();
    return !context->abandoned;
}

struct context *context_next(struct context *previous)
{
    device_lock();
    struct context *context = previous ? previous->next : contexts;
    while (context && !context_is_alive(context))
        context = context->next;
    device_unlock();
    return context;
}

/* Retaining an inactive primary context would create it, so that gives NULL. */
static int active_primary(int ordinal, CUcontext *handle)
{
    CUdevice device;
    unsigned flags;
    int active = 0;
    *handle = NULL;
    TRY(driver_check(driver.cuDeviceGet(&device, ordinal), "cuDeviceGet"));
    TRY(driver_check(driver.cuDevicePrimaryCtxGetState(device, &flags, &active),
                     "cuDevicePrimaryCtxGetState"));
    if (!active)
        return 0;
    TRY(driver_check(driver.cuDevicePrimaryCtxRetain(handle, device), "cuDevicePrimaryCtxRetain"));
    driver.cuDevicePrimaryCtxRelease(device);
    return 0;
}

static int default_context(int ordinal, CUcontext *handle)
{
    CUdevice device;
    TRY(active_primary(ordinal, handle));
    if (*handle || (driver.cuCtxGetDevice(&device) == CUDA_SUCCESS &&
                    driver.cuCtxGetCurrent(handle) == CUDA_SUCCESS && *handle))
        return 0;
    return fail(MPI_ERR_BUFFER,
                "the buffer is on device %d, which has no active context; make one current first",
                ordinal);
}

static void destroy_streams(struct context *context)
{
    for (int role = 0; role < STREAM_COUNT; role++)
        if (context->streams[role].handle)
            driver.cuStreamDestroy(context->streams[role].handle);
}

static CUresult create_streams(struct context *context)
{
    context->legacy = (struct stream){.context = context, .handle = CU_STREAM_LEGACY};
    context->per_thread = (struct stream){.context = context, .handle = CU_STREAM_PER_THREAD};
    context->all_streams = (struct stream){.context = context};
    for (int role = 0; role < STREAM_COUNT; role++) {
        CUstream handle;
        CUresult result = driver.cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING);
        if (result != CUDA_SUCCESS) {
            destroy_streams(context);
            return result;
        }
        context->streams[role] = (struct stream){.context = context, .handle = handle};
    }
    return CUDA_SUCCESS;
}

static int nearest_numa_node(CUdevice device)
{
    /* CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, which toolkits and drivers before 12.2 do not know. */
    const CUdevice_attribute host_numa_id = 134;
    int node = -1;
    return driver.cuDeviceGetAttribute(&node, host_numa_id, device) == CUDA_SUCCESS ? node : -1;
}

static int furnish(struct context *context)
{
    CUdevice device;
    CUuuid gpu;
    CUcontext primary;
    TRY(driver_check(driver.cuDeviceGet(&device, context->ordinal), "cuDeviceGet"));
    TRY(driver_check(driver.cuDeviceGetUuid(&gpu, device), "cuDeviceGetUuid"));
    TRY(active_primary(context->ordinal, &primary));
    memcpy(&context->gpu, &gpu, sizeof context->gpu);
    context->gpu_is_shared = !job.agreed || job.node_size > 1;
    int concurrent = 0;
    driver.cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device);
    context->shares_managed_memory = concurrent;
    context->numa_node = nearest_numa_node(device);
    if (context->handle != primary)
        TRY(driver_check(IN_CONTEXT(context, allocation_make(1, &context->life_sign)),
                         "cuMemAlloc"));
    CUresult result = IN_CONTEXT(context, create_streams(context));
    if (result != CUDA_SUCCESS && context->life_sign.base)
        (void)IN_CONTEXT(context, driver.cuMemFree((CUdeviceptr)context->life_sign.base));
    return driver_check(result, "cuStreamCreate");
}

static int find_locked(CUcontext handle, unsigned long long id, int ordinal, struct context **found)
{
    for (struct context *context = contexts; context; context = context->next) {
        if (context->abandoned || context->handle != handle)
            continue;
        *found = context;
        if (context->id == id)
            return 0;
        abandon(context);
    }

    struct context *context = malloc(sizeof *context);
    if (!context)
        return fail_no_memory();
    *context = (struct context){.handle = handle, .id = id, .ordinal = ordinal, .next = contexts};
    int error = furnish(context);
    if (error)
        free(context);
    else
        *found = contexts = context;
    context_exists = contexts != NULL;
    return error;
}

int context_find(void *given, int ordinal, struct context **context)
{
    CUcontext handle = given;
    unsigned long long id;
    if (!handle)
        TRY(default_context(ordinal, &handle));
    TRY(driver_check(driver.cuCtxGetId(handle, &id), "cuCtxGetId"));
    device_lock();
    int error = find_locked(handle, id, ordinal, context);
    device_unlock();
    return error;
}

bool context_is_in_callback(void)
{
    CUcontext current;
    return context_exists && driver.cuCtxGetCurrent(&current) == CUDA_ERROR_NOT_PERMITTED;
}

struct context *context_of_thread(void)
{
    CUcontext current = NULL;
    CUdevice ordinal = 0;
    struct context *context = NULL;
    if (driver.loaded && driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
        driver.cuCtxGetDevice(&ordinal) == CUDA_SUCCESS &&
        context_find(current, ordinal, &context) == 0)
        return context;
    return context_next(NULL);
}

static int choose_ordinal(int count, const struct gpu_id *near)
{
    int chosen = 0;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUuuid gpu;
        CUcontext primary;
        if (active_primary(ordinal, &primary) == 0 && primary)
            return ordinal;
        if (driver.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            driver.cuDeviceGetUuid(&gpu, device) == CUDA_SUCCESS &&
            memcmp(&gpu, near, sizeof *near) == 0)
            chosen = ordinal;
    }
    return chosen;
}

static void release_primary(int ordinal)
{
    CUdevice device;
    if (driver.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS)
        driver.cuDevicePrimaryCtxRelease(device);
}

struct context *context_create(const struct gpu_id *near)
{
    int count = 0;
    CUdevice device;
    CUcontext handle;
    struct context *context;
    if (!driver.loaded || driver.cuInit(0) != CUDA_SUCCESS ||
        driver.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return NULL;
    int ordinal = choose_ordinal(count, near);
    if (driver.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
        driver.cuDevicePrimaryCtxRetain(&handle, device) != CUDA_SUCCESS)
        return NULL;
    if (context_find(handle, ordinal, &context) != 0) {
        release_primary(ordinal);
        return NULL;
    }
    context->retained = true;
    return context;
}

/* A driver that is already shutting down makes every context look dead, and nothing is called. */
static void close_contexts(void)
{
    for (struct context *context = contexts; context; context = context->next) {
        struct context_visit visit;
        if (!context_is_alive(context) || context_push(context, &visit) != CUDA_SUCCESS)
            continue;
        heap_close(context);
        kernel_close(context);
        mark_close(context);
        idle_close(context);
        destroy_streams(context);
        if (context->life_sign.base)
            driver.cuMemFree((CUdeviceptr)context->life_sign.base);
        context_leave(&visit);
        context->abandoned = true;
        if (context->retained)
            release_primary(context->ordinal);
    }
}

void context_start(void)
{
    driver_load();
    job_on_finalize(close_contexts);
}
