/* Finds moments at which a context has no work, by an event recorded on all of it. */
#include "device/internal.h"

static _Thread_local bool stalls_forbidden;

bool context_forbid_stalls(bool forbid)
{
    bool was = stalls_forbidden;
    stalls_forbidden = forbid;
    return was;
}

static CUresult await_probe(struct context *context, enum patience patience)
{
    CUresult result;
    while ((result = driver.cuEventQuery(context->idle_probe)) == CUDA_ERROR_NOT_READY)
        if (context->idle_polls >= patience || ++context->idle_polls == patience)
            return result;
    context->idle_polls = 0;
    return result;
}

static CUresult probe(struct context *context, enum patience patience)
{
    CUevent event = context->idle_probe;
    CUresult result = event ? CUDA_SUCCESS : driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS)
        return result;
    context->idle_probe = event;
    if (context->idle_polls)
        result = await_probe(context, patience);
    if (result == CUDA_SUCCESS && stream_is_off_limits(&context->legacy))
        result = CUDA_ERROR_NOT_READY;
    if (result == CUDA_SUCCESS)
        result = driver.cuCtxRecordEvent(context->handle, event);
    return result == CUDA_SUCCESS ? await_probe(context, patience) : result;
}

bool context_is_idle(struct context *context, enum patience patience)
{
    if (stalls_forbidden || !context_is_alive(context))
        return false;
    if (!driver.cuCtxRecordEvent)
        return true;
    device_lock();
    CUresult result = IN_CONTEXT(context, probe(context, patience));
    device_unlock();
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_SUPPORTED;
}

void idle_close(struct context *context)
{
    if (context->idle_probe)
        driver.cuEventDestroy(context->idle_probe);
}
