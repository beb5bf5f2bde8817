/* Contexts, and the program that runs every conformance case. */
#include "conformance.h"

static CUresult memory_type(CUdeviceptr pointer, unsigned *type)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void *answer = type;
    return cuPointerGetAttributes(1, &attribute, &answer, pointer);
}

static struct {
    CUresult pointer, context, device, error_name, version;
} early;

/* Before main, because some host MPIs start the driver in MPI_Init. */
__attribute__((constructor)) static void call_before_init(void)
{
    CUcontext context;
    CUdevice device;
    const char *name;
    unsigned type;
    int version;
    early.pointer = memory_type((uintptr_t)&type, &type);
    early.context = cuCtxGetCurrent(&context);
    early.device = cuDeviceGet(&device, 0);
    early.error_name = cuGetErrorName(CUDA_ERROR_NOT_READY, &name);
    early.version = cuDriverGetVersion(&version);
}

void calls_fail_before_init(void)
{
    RETURNS(early.pointer, ERROR_NOT_INITIALIZED);
    RETURNS(early.context, ERROR_NOT_INITIALIZED);
    RETURNS(early.device, ERROR_NOT_INITIALIZED);
    RETURNS(early.error_name, SUCCESS);
    RETURNS(early.version, SUCCESS);
}

void calls_need_a_context(void)
{
    CUcontext context;
    CUdeviceptr pointer;
    CUstream stream;
    CUdevice device;
    unsigned long long id;
    unsigned type = 9;
    CUDA_OK(cuInit(0));
    CUDA_OK(cuCtxSetCurrent(NULL));
    RETURNS(cuCtxGetCurrent(&context), SUCCESS);
    EXPECT(!context);
    RETURNS(cuCtxPopCurrent(&context), ERROR_INVALID_CONTEXT);
    RETURNS(cuCtxGetId(NULL, &id), ERROR_INVALID_CONTEXT);
    RETURNS(cuMemAlloc(&pointer, 8), ERROR_INVALID_CONTEXT);
    RETURNS(cuStreamCreate(&stream, 0), ERROR_INVALID_CONTEXT);
    RETURNS(cuStreamQuery(CU_STREAM_LEGACY), ERROR_INVALID_CONTEXT);
    RETURNS(cuDeviceGet(&device, 99), ERROR_INVALID_DEVICE);
    RETURNS(memory_type((uintptr_t)&type, &type), SUCCESS);
    EXPECT_EQ(type, 0);

    use_gpu();
    pointer = new_device_memory(8);
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event();
    CUDA_OK(cuCtxSetCurrent(NULL));
    RETURNS(memory_type(pointer, &type), SUCCESS);
    EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
    RETURNS(cuEventRecord(event, stream), SUCCESS);
    RETURNS(cuStreamSynchronize(stream), SUCCESS);
    RETURNS(cuEventQuery(event), SUCCESS);
}

static CUcontext new_context(void)
{
    CUcontext context;
#if CUDA_VERSION >= 13000
    CUDA_OK(cuCtxCreate(&context, NULL, 0, 0));
#else
    CUDA_OK(cuCtxCreate(&context, 0, 0));
#endif
    return context;
}

void contexts_keep_their_handles_apart(void)
{
    CUcontext primary = use_gpu();
    CUevent event = new_event();
    CUcontext other = new_context();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr pointer = new_device_memory(8);
    CUcontext current;
    unsigned type;
    RETURNS(cuEventRecord(event, stream), ERROR_INVALID_HANDLE);
    RETURNS(cuStreamWaitEvent(stream, event, 0), SUCCESS);
    RETURNS(cuCtxDestroy(other), SUCCESS);
    CUDA_OK(cuCtxGetCurrent(&current));
    EXPECT(current == primary);
    RETURNS(memory_type(pointer, &type), SUCCESS);
    EXPECT_EQ(type, 0);
}

void reset_makes_a_new_context(void)
{
    CUcontext context = use_gpu();
    CUdeviceptr pointer = new_device_memory(8);
    CUdeviceptr vmm = new_vmm_memory(1, 1);
    void *pages = new_pages(MIB);
    unsigned long long before, after;
    unsigned flags, type;
    int active;
    CUDA_OK(cuMemHostRegister(pages, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    CUDA_OK(cuCtxGetId(context, &before));

    RETURNS(cuDevicePrimaryCtxReset(0), SUCCESS);
    CUDA_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT_EQ(active, 0);
    RETURNS(cuCtxGetId(context, &after), ERROR_CONTEXT_IS_DESTROYED);
    RETURNS(cuCtxSynchronize(), ERROR_CONTEXT_IS_DESTROYED);
    RETURNS(memory_type(pointer, &type), SUCCESS);
    EXPECT_EQ(type, 0);

    EXPECT(use_gpu() == context);
    RETURNS(cuCtxGetId(context, &after), SUCCESS);
    EXPECT(after != before);
    RETURNS(memory_type(vmm, &type), SUCCESS);
    EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
    RETURNS(cuMemHostUnregister(pages), ERROR_HOST_MEMORY_NOT_REGISTERED);
    RETURNS(cuMemHostRegister(pages, MIB, CU_MEMHOSTREGISTER_PORTABLE), SUCCESS);
}

#define LIST_CASE(name) TEST_CASE(name),
TEST_MAIN(CONFORMANCE_CASES(LIST_CASE))
