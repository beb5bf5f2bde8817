#include "ptrquery/memory.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/error.h"
#include "core/trace.h"
#include "device/driver.h"
#include "ptrquery/ranges.h"

/* NULL and MPI's sentinels lie within a page of zero, on either side. */
#define SENTINEL_REACH ((uintptr_t)4096)

void memory_start(void)
{
    ranges_learn();
    context_start();
}

bool memory_is_plainly_host(const void *first, size_t bytes)
{
    return !driver.loaded || ranges_hold(first, bytes);
}

static bool needs_no_query(const void *pointer)
{
    return (uintptr_t)pointer + SENTINEL_REACH < 2 * SENTINEL_REACH ||
           memory_is_plainly_host(pointer, 1);
}

bool memory_cpu_would_fault(const void *pointer)
{
    char byte;
    struct iovec to = {&byte, 1};
    struct iovec from = {(void *)pointer, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/* These are how the driver says that it has not started, or does not know the address. In a stream
 * callback it answers no question at all. */
static bool means_host(CUresult result, const void *pointer)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_CONTEXT ||
           result == CUDA_ERROR_NO_DEVICE ||
           (result == CUDA_ERROR_NOT_PERMITTED && !memory_cpu_would_fault(pointer));
}

static bool type_is_host(unsigned type)
{
    return type == 0 || type == CU_MEMORYTYPE_HOST;
}

/* The batch query is five times cheaper than the single one on a host pointer, and does not count
 * as an error to compute-sanitizer. An unexpected failure is left for memory_query to word. */
bool memory_is_host(const void *pointer)
{
    if (needs_no_query(pointer))
        return true;
    unsigned type = 0;
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void *answer = &type;
    CUresult result = driver.cuPointerGetAttributes(1, &question, &answer, (CUdeviceptr)pointer);
    return result == CUDA_SUCCESS ? type_is_host(type) : means_host(result, pointer);
}

int memory_query(const void *pointer, struct memory *memory)
{
    *memory = (struct memory){.kind = MEMORY_HOST};
    if (needs_no_query(pointer))
        return 0;

    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    int ordinal = 0;
    CUcontext context = NULL;
    struct allocation allocation = {0};
    CUpointer_attribute questions[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
    };
    void *answers[] = {&type,    &managed,         &exportable,       &ordinal,
                       &context, &allocation.base, &allocation.bytes, &allocation.id};
    CUresult result = driver.cuPointerGetAttributes(sizeof questions / sizeof *questions, questions,
                                                    answers, (CUdeviceptr)pointer);
    if (means_host(result, pointer))
        return 0;
    if (result == CUDA_ERROR_NOT_PERMITTED)
        return fail(MPI_ERR_BUFFER,
                    "%p is not host memory, and CUDA lets nothing else move in a stream callback; "
                    "copy the data to host memory first, or make the call outside the callback",
                    pointer);
    TRY(driver_check(result, "cuPointerGetAttributes"));
    if (type_is_host(type) && !managed)
        return 0;

    if (tracing)
        trace_device_buffer();
    TRY(context_find(context, ordinal, &memory->context));
    memory->kind = managed ? MEMORY_MANAGED : MEMORY_DEVICE;
    memory->allocation = allocation;
    memory->exportable = exportable && !managed && allocation.bytes;
    return 0;
}
