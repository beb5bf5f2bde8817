#include "device/context.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "device/internal.h"
#include "device/ipc.h"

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
    visit->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return CUDA_SUCCESS;
}

int context_enter(const struct context *context, struct context_visit *visit)
{
    return driver_check(context_push(context, visit), "entering the buffer's context");
}

void context_leave(struct context_visit *visit)
{
    CUcontext popped;
    driver.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    if (visit->pushed)
        driver.cuCtxPopCurrent(&popped);
}

static void abandon(struct context *context)
{
    context->abandoned = true;
    mark_abandon(context);
    heap_abandon(context);
}

bool context_is_alive(struct context *context)
{
    job_lock();
    if (!context->abandoned) {
        unsigned long long id = 0;
        if (driver.cuCtxGetId(context->handle, &id) != CUDA_SUCCESS || id != context->id)
            abandon(context);
    }
    bool alive = !context->abandoned;
    job_unlock();
    return alive;
}

struct context *context_next(struct context *previous)
{
    job_lock();
    struct context *context = previous ? previous->next : contexts;
    while (context && !context_is_alive(context))
        context = context->next;
    job_unlock();
    return context;
}

struct context *context_borrow(void)
{
    CUdevice device;
    CUcontext handle;
    struct context *borrowed = NULL;
    job_lock();
    if (contexts && driver.cuDeviceGet(&device, contexts->ordinal) == CUDA_SUCCESS &&
        driver.cuDevicePrimaryCtxRetain(&handle, device) == CUDA_SUCCESS &&
        context_find(handle, contexts->ordinal, &borrowed) != 0) {
        borrowed = NULL;
        driver.cuDevicePrimaryCtxRelease(device);
    }
    job_unlock();
    return borrowed;
}

void context_return(struct context *borrowed)
{
    CUdevice device;
    if (driver.cuDeviceGet(&device, borrowed->ordinal) == CUDA_SUCCESS)
        driver.cuDevicePrimaryCtxRelease(device);
}

/* Retaining an inactive primary context would create it, so only an active one is touched. */
static int active_primary(int ordinal, CUcontext *handle)
{
    CUdevice device;
    unsigned flags;
    int active = 0;
    TRY(driver_check(driver.cuDeviceGet(&device, ordinal), "cuDeviceGet"));
    TRY(driver_check(driver.cuDevicePrimaryCtxGetState(device, &flags, &active),
                     "cuDevicePrimaryCtxGetState"));
    if (active) {
        TRY(driver_check(driver.cuDevicePrimaryCtxRetain(handle, device),
                         "cuDevicePrimaryCtxRetain"));
        driver.cuDevicePrimaryCtxRelease(device);
        return 0;
    }
    if (driver.cuCtxGetCurrent(handle) == CUDA_SUCCESS && *handle)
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

static int furnish(struct context *context)
{
    CUdevice device;
    context->gpu_is_shared = !job.agreed || job.node_size > 1;
    TRY(driver_check(driver.cuDeviceGet(&device, context->ordinal), "cuDeviceGet"));
    TRY(driver_check(driver.cuDeviceGetUuid(&context->gpu, device), "cuDeviceGetUuid"));
    return driver_check(IN_CONTEXT(context, create_streams(context)), "cuStreamCreate");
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
    return error;
}

int context_find(CUcontext handle, int ordinal, struct context **context)
{
    unsigned long long id;
    if (!handle)
        TRY(active_primary(ordinal, &handle));
    TRY(driver_check(driver.cuCtxGetId(handle, &id), "cuCtxGetId"));
    job_lock();
    int error = find_locked(handle, id, ordinal, context);
    job_unlock();
    return error;
}

/* A driver that is already shutting down makes every context look dead, and nothing is called. */
static void close_contexts(void)
{
    ipc_close_idle();
    for (struct context *context = contexts; context; context = context->next) {
        struct context_visit visit;
        if (!context_is_alive(context) || context_push(context, &visit) != CUDA_SUCCESS)
            continue;
        heap_close(context);
        kernel_close(context);
        mark_close(context);
        destroy_streams(context);
        context_leave(&visit);
        context->abandoned = true;
    }
}

void context_start(void)
{
    driver_load();
    job_on_finalize(close_contexts);
}
