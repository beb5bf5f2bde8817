/* Kinds of memory, and what may be done with each. */
#include <string.h>

#include "conformance.h"

struct facts {
    unsigned type, managed, exportable;
    CUcontext context;
    CUdeviceptr base;
    size_t bytes;
};

static void expect_facts(const char *kind, CUdeviceptr pointer, struct facts expected)
{
    struct facts facts = {0};
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                   CU_POINTER_ATTRIBUTE_CONTEXT,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&facts.type, &facts.managed, &facts.exportable, (void *)&facts.context,
                       &facts.base, &facts.bytes};
    test_context("%s memory", kind);
    RETURNS(cuPointerGetAttributes(LENGTH(asked), asked, answers, pointer), SUCCESS);
    EXPECT_EQ(facts.type, expected.type);
    EXPECT_EQ(facts.managed, expected.managed);
    EXPECT_EQ(facts.exportable, expected.exportable);
    EXPECT_EQ((uintptr_t)facts.context, (uintptr_t)expected.context);
    EXPECT_EQ(facts.base, expected.base);
    EXPECT_EQ(facts.bytes, expected.bytes);
}

void pointers_are_classified(void)
{
    enum {
        HOST = CU_MEMORYTYPE_HOST,
        DEVICE = CU_MEMORYTYPE_DEVICE
    };
    CUcontext context = use_gpu();
    CUdeviceptr p = new_device_memory(1000);
    void *host;
    unsigned type;
    expect_facts("device", p + 999, (struct facts){DEVICE, 0, 1, context, p, 1000});
    expect_facts("past device", p + 1000, (struct facts){0});
    CUDA_OK(cuMemFree(p));
    expect_facts("freed", p, (struct facts){0});

    CUDA_OK(cuMemAllocManaged(&p, 1000, CU_MEM_ATTACH_GLOBAL));
    expect_facts("managed", p + 8, (struct facts){DEVICE, 1, 0, context, p, 1000});

    CUDA_OK(cuMemAllocAsync(&p, 1024, NULL));
    expect_facts("pool", p + 8, (struct facts){DEVICE, 0, 0, NULL, p, 1024});

    p = new_vmm_memory(3, 2);
    expect_facts("VMM", p + GRANULE + 8, (struct facts){DEVICE, 0, 0, NULL, p, 3 * GRANULE});
    RETURNS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, p + 2 * GRANULE),
            ERROR_INVALID_VALUE);

    CUDA_OK(cuMemHostAlloc(&host, 1000, 0));
    p = (uintptr_t)host;
    expect_facts("pinned", p + 8, (struct facts){HOST, 0, 0, context, p, 1000});

    host = new_pages(MIB);
    p = (uintptr_t)host;
    expect_facts("pageable", p, (struct facts){0});
    RETURNS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, p), ERROR_INVALID_VALUE);
    CUDA_OK(cuMemHostRegister(host, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    expect_facts("registered", p + 8, (struct facts){HOST, 0, 0, context, p, MIB});
}

void bad_frees_are_refused(void)
{
    use_gpu();
    CUdeviceptr pointer = new_device_memory(1000);
    CUdeviceptr none;
    RETURNS(cuMemAlloc(&none, 0), ERROR_INVALID_VALUE);
    RETURNS(cuMemAlloc(&none, (size_t)1 << 44), ERROR_OUT_OF_MEMORY);
    RETURNS(cuMemFree(pointer + 8), ERROR_INVALID_VALUE);
    RETURNS(cuMemFree(pointer), SUCCESS);
    RETURNS(cuMemFree(pointer), ERROR_INVALID_VALUE);
}

void registrations_do_not_merge(void)
{
    use_gpu();
    char *pages = new_pages(3 * MIB);
    CUdeviceptr device = new_device_memory(3 * MIB);
    CUdeviceptr alias = 0;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    RETURNS(cuMemHostGetDevicePointer(&alias, pages, 0), ERROR_INVALID_VALUE);
    RETURNS(cuStreamWriteValue32(stream, (uintptr_t)pages, 1, 0), ERROR_INVALID_VALUE);
    RETURNS(cuMemHostUnregister(pages), ERROR_HOST_MEMORY_NOT_REGISTERED);
    RETURNS(cuMemHostRegister(pages, MIB, CU_MEMHOSTREGISTER_PORTABLE), SUCCESS);
    RETURNS(cuMemHostRegister(pages + MIB / 2, MIB, 0), ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    RETURNS(cuMemHostRegister(pages + MIB, MIB, CU_MEMHOSTREGISTER_PORTABLE), SUCCESS);
    RETURNS(cuMemHostGetDevicePointer(&alias, pages + 8, 0), SUCCESS);
    EXPECT_EQ(alias, (uintptr_t)pages + 8);
    RETURNS(cuMemcpyHtoDAsync(device, pages, 2 * MIB, stream), ERROR_INVALID_VALUE);
    RETURNS(cuMemcpyHtoDAsync(device, pages + MIB, 2 * MIB, stream), ERROR_INVALID_VALUE);
    RETURNS(cuMemcpyHtoDAsync(device, pages + MIB, MIB, stream), SUCCESS);
    RETURNS(cuMemHostUnregister(pages + MIB / 2), ERROR_INVALID_VALUE);
    RETURNS(cuMemHostUnregister(pages), SUCCESS);
    RETURNS(cuMemHostUnregister(pages + MIB), SUCCESS);
}

void copies_are_checked(void)
{
    use_gpu();
    CUdeviceptr device = new_device_memory(16);
    CUdeviceptr vmm = new_vmm_memory(3, 2);
    char text[32] = "abcdefghijklmnop";
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = text,
                          .srcPitch = 4,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = device,
                          .dstPitch = 7,
                          .WidthInBytes = 2,
                          .Height = 3};
    RETURNS(cuMemsetD8(device, '.', 16), SUCCESS);
    RETURNS(cuMemcpy2DAsync(&rows, NULL), SUCCESS);
    RETURNS(cuMemcpyDtoH(text, device, 16), SUCCESS);
    EXPECT(strcmp(text, "ab.....ef.....ij") == 0);
    rows.Height = 4;
    RETURNS(cuMemcpy2DAsync(&rows, NULL), ERROR_INVALID_VALUE);
    rows.Height = 2;
    rows.srcPitch = 1;
    RETURNS(cuMemcpy2DAsync(&rows, NULL), ERROR_INVALID_VALUE);
    RETURNS(cuMemcpyDtoH(text, device, 17), ERROR_INVALID_VALUE);
    RETURNS(cuMemcpyHtoD((uintptr_t)text + 16, text, 8), ERROR_INVALID_VALUE);
    RETURNS(cuMemcpyAsync(device, 0, 0, NULL), SUCCESS);
    RETURNS(cuMemcpyHtoD(vmm + GRANULE - 8, text, 16), SUCCESS);
    RETURNS(cuMemcpyDtoH(text, vmm + GRANULE - 1, 2), SUCCESS);
    EXPECT(memcmp(text, "ef", 2) == 0);
    RETURNS(cuMemcpyHtoD(vmm + 2 * GRANULE - 8, text, 16), ERROR_INVALID_VALUE);
}

void allocations_cross_processes(void)
{
    use_gpu();
    CUdeviceptr own = new_device_memory(4 * MIB);
    CUdeviceptr theirs = 0, again = 0, other;
    CUipcMemHandle handle, peer_handle, unused;
    unsigned flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
    int peer = 1 - test_rank;
    CUDA_OK(cuMemAllocManaged(&other, 8, CU_MEM_ATTACH_GLOBAL));
    RETURNS(cuIpcGetMemHandle(&unused, other), ERROR_INVALID_VALUE);
    CUDA_OK(cuMemAllocAsync(&other, 8, NULL));
    RETURNS(cuIpcGetMemHandle(&unused, other), ERROR_INVALID_VALUE);

    CUDA_OK(cuMemsetD32(own, 100 + test_rank, MIB));
    CUDA_OK(cuCtxSynchronize());
    CUDA_OK(cuIpcGetMemHandle(&handle, own));
    RETURNS(cuIpcOpenMemHandle(&theirs, handle, flags), ERROR_INVALID_CONTEXT);
    MPI_Sendrecv(&handle, sizeof handle, MPI_BYTE, peer, 0, &peer_handle, sizeof handle, MPI_BYTE,
                 peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CUDA_OK(cuIpcOpenMemHandle(&theirs, peer_handle, flags));
    RETURNS(cuIpcOpenMemHandle(&again, peer_handle, flags), SUCCESS);
    EXPECT_EQ(again, theirs);
    RETURNS(cuIpcCloseMemHandle(again), SUCCESS);
    EXPECT_EQ(peek(theirs + MIB), 100 + peer);
    CUDA_OK(cuMemsetD32(theirs, 200 + test_rank, 1));
    CUDA_OK(cuCtxSynchronize());
    RETURNS(cuIpcCloseMemHandle(theirs), SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(peek(own), 200 + peer);
}

void kernels_follow_pointers(void)
{
    use_gpu();
    CUfunction gather = load_gather();
    CUdeviceptr to = new_device_memory(8);
    CUdeviceptr from = new_device_memory(MIB);
    int *registered = new_pages(MIB);
    CUmodule module;
    CUDA_OK(cuMemHostRegister(registered, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    CUDA_OK(cuMemsetD32(from + MIB - 4, 31, 1));
    registered[5] = 32;
    RETURNS(launch_gather(gather, (uintptr_t)registered, from + MIB - 4, NULL), SUCCESS);
    RETURNS(launch_gather(gather, to + 4, (uintptr_t)&registered[5], NULL), SUCCESS);
    RETURNS(cuCtxSynchronize(), SUCCESS);
    EXPECT_EQ(registered[0], 31);
    EXPECT_EQ(peek(to + 4), 32);
    void *parameters[] = {registered};
    RETURNS(cuLaunchKernel(gather, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL),
            ERROR_INVALID_VALUE);
    RETURNS(cuModuleLoadData(&module, "\001 neither a binary nor PTX"), ERROR_INVALID_IMAGE);
}
