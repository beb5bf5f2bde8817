#include "context.h"

#include <stdlib.h>

#include "capture.h"
#include "region.h"
#include "settings.h"

enum {
    MAX_DEPTH = 64
};

static struct context primaries[MAX_DEVICES];
static struct context *created;
static unsigned long long last_id;

static _Thread_local struct context *stack[MAX_DEPTH];
static _Thread_local int depth;

static struct context *top(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult check_alive(const struct context *context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_current(struct context **context)
{
    TRY(check_alive(top()));
    *context = top();
    return (*context)->fault;
}

struct context *context_of_handle(CUcontext handle)
{
    struct context *context = (struct context *)handle;
    if (context && !context->id && context != &primaries[context->device])
        misuse("the context was destroyed");
    return context;
}

struct context *context_primary(int device)
{
    return &primaries[device];
}

void context_retain_primary(int device)
{
    struct context *context = &primaries[device];
    context->device = device;
    context->retains++;
    if (!context->id)
        context->id = ++last_id;
}

static void destroy(struct context *context)
{
    if (!context->id)
        return;
    schedule_wait_context(context);
    streams_destroy(context);
    regions_destroy(context);
    context->id = 0;
    context->peers = 0;
    context->fault = CUDA_SUCCESS;
}

static CUresult push(struct context *context)
{
    if (depth == MAX_DEPTH)
        misuse("64 contexts pushed and not popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult create(CUcontext *handle, CUdevice device)
{
    TRY(device_check(device));
    struct context *context = malloc(sizeof *context);
    if (!context)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *context = (struct context){.id = ++last_id, .device = device, .next = created};
    created = context;
    *handle = (CUcontext)context;
    return push(context);
}

CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev)
{
    DRIVER_CALL(NEEDS_INIT);
    (void)flags;
    return create(pctx, dev);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned flags,
                        CUdevice dev)
{
    DRIVER_CALL(NEEDS_INIT);
    (void)ctxCreateParams, (void)flags;
    return create(pctx, dev);
}
#endif

CUresult cuCtxDestroy(CUcontext ctx)
{
    DRIVER_CALL(NEEDS_INIT);
    struct context *context = context_of_handle(ctx);
    TRY(check_alive(context));
    if (context == &primaries[context->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    destroy(context);
    depth -= top() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    DRIVER_CALL(NEEDS_INIT);
    return ctx ? push(context_of_handle(ctx)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (pctx)
        *pctx = (CUcontext)top();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    DRIVER_CALL(NEEDS_INIT);
    depth -= depth > 0;
    return ctx ? push(context_of_handle(ctx)) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    DRIVER_CALL(NEEDS_INIT);
    *pctx = (CUcontext)top();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    DRIVER_CALL(NEEDS_INIT);
    TRY(check_alive(top()));
    *device = top()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
    DRIVER_CALL(NEEDS_INIT);
    struct context *context = ctx ? context_of_handle(ctx) : top();
    TRY(check_alive(context));
    *ctxId = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct context *peer = context_of_handle(peerContext);
    TRY(check_alive(peer));
    if (Flags || peer->device == call.context->device)
        return CUDA_ERROR_INVALID_VALUE;
    call.context->peers |= 1U << peer->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    TRY(capture_check_device_wait(call.context));
    schedule_wait_context(call.context);
    return call.context->fault;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    DRIVER_CALL(NEEDS_INIT);
    TRY(device_check(dev));
    context_retain_primary(dev);
    *pctx = (CUcontext)&primaries[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    DRIVER_CALL(NEEDS_INIT);
    TRY(device_check(dev));
    if (primaries[dev].retains == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primaries[dev].retains == 0)
        destroy(&primaries[dev]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    DRIVER_CALL(NEEDS_INIT);
    TRY(device_check(dev));
    destroy(&primaries[dev]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    DRIVER_CALL(NEEDS_INIT);
    TRY(device_check(dev));
    *flags = 0;
    *active = primaries[dev].id != 0;
    return CUDA_SUCCESS;
}
