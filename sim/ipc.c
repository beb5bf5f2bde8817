/* Sharing allocations between processes, by mapping part of the exporter's backing file. */
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "region.h"
#include "schedule.h"
#include "settings.h"

struct handle {
    pid_t process;
    int file;
    ino_t inode; /* A process id can be used again; this tells the two apart. */
    struct backing backing;
    size_t bytes;
};

static_assert(sizeof(struct handle) <= sizeof(CUipcMemHandle), "a handle must fit");

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct region *region = region_find(address_of(dptr));
    struct stat status;
    if (!region || region->kind != REGION_DEVICE || fstat(backing_file(), &status) != 0)
        return CUDA_ERROR_INVALID_VALUE;
    /* Field by field, so that the padding is zero and equal handles compare equal. */
    struct handle handle;
    memset(&handle, 0, sizeof handle);
    handle.process = getpid();
    handle.file = backing_file();
    handle.inode = status.st_ino;
    handle.backing.offset = region->backing.offset;
    handle.bytes = region->bytes;
    memset(pHandle, 0, sizeof *pHandle);
    memcpy(pHandle, &handle, sizeof handle);
    return CUDA_SUCCESS;
}

static struct region *already_open(const struct handle *handle, const struct context *context)
{
    for (struct region *r = region_next(NULL); r; r = region_next(r->base + r->bytes))
        if (r->kind == REGION_IMPORTED && r->context == context && r->exporter == handle->inode &&
            r->backing.offset == handle->backing.offset)
            return r;
    return NULL;
}

static CUresult import(const struct handle *handle, int file, struct context *context,
                       struct region **region)
{
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_ino != handle->inode ||
        !backing_hold(file, &handle->backing))
        return CUDA_ERROR_INVALID_VALUE;
    struct region model = {.kind = REGION_IMPORTED,
                           .bytes = handle->bytes,
                           .context = context,
                           .device = context->device,
                           .backing = handle->backing,
                           .exporter = handle->inode};
    *region = region_add(&model, 1);
    if (!*region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (region_map(*region, 0, handle->bytes, file, handle->backing.offset))
        return CUDA_SUCCESS;
    region_remove(*region);
    return CUDA_ERROR_MAP_FAILED;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    struct handle name;
    memcpy(&name, &handle, sizeof name);
    if (name.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (Flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || settings.gpu == GPU_ISOLATED)
        return CUDA_ERROR_INVALID_VALUE;
    struct region *region = already_open(&name, call.context);
    if (!region) {
        char path[64];
        (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)name.process, name.file);
        int file = open(path, O_RDWR | O_CLOEXEC);
        if (file < 0)
            return CUDA_ERROR_INVALID_VALUE;
        CUresult result = import(&name, file, call.context, &region);
        close(file);
        TRY(result);
    }
    region->opens++;
    *pdptr = (uintptr_t)region->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    schedule_wait_context(call.context);
    struct region *region = region_find(address_of(dptr));
    if (!region || region->kind != REGION_IMPORTED || region->base != address_of(dptr))
        return CUDA_ERROR_INVALID_VALUE;
    if (--region->opens == 0)
        region_remove(region);
    return CUDA_SUCCESS;
}
