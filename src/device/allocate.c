#include "device/allocate.h"

#include "core/error.h"
#include "device/internal.h"

int device_allocate(struct context *context, size_t bytes, char **at)
{
    CUdeviceptr address = 0;
    CUresult result = IN_CONTEXT(context, driver.cuMemAlloc(&address, bytes));
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(MPI_ERR_NO_MEM, "size: the GPU has no room for %zu bytes; ask for less", bytes);
    TRY(driver_check(result, "cuMemAlloc"));
    *at = (char *)address;
    return 0;
}

int device_free(struct context *context, const char *at)
{
    if (!context_is_alive(context))
        return 0;
    return driver_check(IN_CONTEXT(context, driver.cuMemFree((CUdeviceptr)at)), "cuMemFree");
}
