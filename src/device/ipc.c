#include "device/ipc.h"

#include "core/job.h"
#include "core/report.h"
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
