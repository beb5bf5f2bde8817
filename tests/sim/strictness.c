/* Mistakes that the simulated driver must expose, and its settings. */
#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

static bool cpu_faults_at(CUdeviceptr pointer)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGSEGV, SIG_DFL);
        _exit(*(volatile char *)as_pointer(pointer));
    }
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

static int thread_count(void)
{
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    while (threads && readdir(threads))
        count++;
    if (threads)
        closedir(threads);
    return count;
}

static void no_thread_before_queued_work(void)
{
    int before = thread_count();
    use_gpu();
    CUdeviceptr device = new_device_memory(8);
    EXPECT_EQ(thread_count(), before);
    CUDA_OK(cuMemsetD8(device, 0, 8));
    EXPECT_EQ(thread_count(), before + 1);
}

static void cpu_faults_on_device_memory(void)
{
    use_gpu();
    CUdeviceptr device = new_device_memory(8);
    CUdeviceptr other;
    EXPECT(cpu_faults_at(device));
    EXPECT(cpu_faults_at(new_vmm_memory(1, 1)));
    CUDA_OK(cuMemAllocAsync(&other, 8, NULL));
    EXPECT(cpu_faults_at(other));
    CUDA_OK(launch_gather(load_gather(), device, other, NULL));
    CUDA_OK(cuCtxSynchronize());
    EXPECT(cpu_faults_at(device));
    EXPECT(cpu_faults_at(other));
    CUDA_OK(cuMemAllocManaged(&other, 8, CU_MEM_ATTACH_GLOBAL));
    EXPECT(!cpu_faults_at(other));
}

static void freed_address_returns_with_a_new_id(void)
{
    use_gpu();
    CUdeviceptr first = new_device_memory(MIB);
    unsigned long long before, after;
    CUDA_OK(cuPointerGetAttribute(&before, CU_POINTER_ATTRIBUTE_BUFFER_ID, first));
    CUDA_OK(cuMemFree(first));
    EXPECT_EQ(new_device_memory(MIB), first);
    CUDA_OK(cuPointerGetAttribute(&after, CU_POINTER_ATTRIBUTE_BUFFER_ID, first));
    EXPECT(after != before);
}

static void memory_is_counted(void)
{
    use_gpu();
    size_t before, after, total;
    CUdeviceptr more;
    CUDA_OK(cuMemGetInfo(&before, &total));
    EXPECT_EQ(total, 6144 * MIB);
    CUdeviceptr device = new_device_memory(5120 * MIB);
    CUDA_OK(cuMemGetInfo(&after, &total));
    EXPECT_EQ(before - after, 5120 * MIB);
    RETURNS(cuMemAlloc(&more, 2048 * MIB), ERROR_OUT_OF_MEMORY);
    CUDA_OK(cuMemFree(device));
    RETURNS(cuMemAlloc(&more, 2048 * MIB), SUCCESS);
}

/* Needs a long GPUMPI_SIM_DELAY. */
static void missing_wait_reads_stale_bytes(void)
{
    use_gpu();
    CUdeviceptr device = new_device_memory(4);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    int *pinned;
    int pageable = 2;
    CUDA_OK(cuMemHostAlloc((void **)&pinned, sizeof *pinned, 0));
    CUDA_OK(cuMemsetD32(device, 1, 1));
    EXPECT(peek(device) != 1);
    CUDA_OK(cuStreamSynchronize(NULL));
    CUDA_OK(cuMemcpyHtoD(device, &pageable, sizeof pageable));
    pageable = 3;
    EXPECT_EQ(peek(device), 1);
    CUDA_OK(cuStreamSynchronize(NULL));
    *pinned = 0;
    CUDA_OK(cuMemcpyDtoHAsync(pinned, device, sizeof *pinned, stream));
    EXPECT_EQ(*pinned, 0);
    CUDA_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(*pinned, 2);
    CUDA_OK(cuMemcpyDtoHAsync(&pageable, device, sizeof pageable, stream));
    EXPECT_EQ(pageable, 3);
    CUDA_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(pageable, 2);
}

static CUresult open_peers(CUdeviceptr own, CUdeviceptr *theirs)
{
    CUipcMemHandle handle;
    CUDA_OK(cuIpcGetMemHandle(&handle, own));
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, 1 - test_rank, 0, 1 - test_rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CUresult result = cuIpcOpenMemHandle(theirs, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    return result;
}

static void stale_mapping_misses_new_data(void)
{
    use_gpu();
    CUdeviceptr own = new_device_memory(MIB);
    CUdeviceptr theirs;
    CUDA_OK(open_peers(own, &theirs));
    CUDA_OK(cuMemFree(own));
    EXPECT_EQ(new_device_memory(MIB), own);
    CUDA_OK(cuMemsetD32(own, 5, 1));
    CUDA_OK(cuCtxSynchronize());
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(peek(theirs) != 5);
}

static size_t free_bytes_once_all_are_here(void)
{
    size_t available, total;
    MPI_Barrier(MPI_COMM_WORLD);
    CUDA_OK(cuMemGetInfo(&available, &total));
    MPI_Barrier(MPI_COMM_WORLD);
    return available;
}

static void freed_memory_counts_while_it_is_mapped(void)
{
    use_gpu();
    size_t before = free_bytes_once_all_are_here();
    CUdeviceptr own = new_device_memory(64 * MIB);
    CUdeviceptr theirs;
    CUDA_OK(open_peers(own, &theirs));
    CUDA_OK(cuMemFree(own));
    EXPECT_EQ(before - free_bytes_once_all_are_here(), 64 * MIB);
    CUDA_OK(cuIpcCloseMemHandle(theirs));
    EXPECT_EQ(free_bytes_once_all_are_here(), before);
}

static void expect_gpus(bool same, CUresult opening)
{
    use_gpu();
    CUuuid gpus[2];
    CUdeviceptr theirs;
    CUDA_OK(cuDeviceGetUuid(&gpus[test_rank], 0));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, gpus, sizeof *gpus, MPI_BYTE, MPI_COMM_WORLD);
    EXPECT_EQ(memcmp(&gpus[0], &gpus[1], sizeof *gpus) == 0, same);
    EXPECT_EQ(open_peers(new_device_memory(8), &theirs), opening);
}

static void ranks_share_a_gpu(void)
{
    expect_gpus(true, CUDA_SUCCESS);
}

static void peer_gpus_differ(void)
{
    expect_gpus(false, CUDA_SUCCESS);
}

static void isolated_gpus_refuse_handles(void)
{
    expect_gpus(false, CUDA_ERROR_INVALID_VALUE);
}

static CUresult fault_of_reading(CUdeviceptr source)
{
    CUDA_OK(launch_gather(load_gather(), new_device_memory(4), source, NULL));
    CUresult result = cuCtxSynchronize();
    EXPECT_EQ(cuMemAlloc(&source, 8), result);
    CUDA_OK(cuDevicePrimaryCtxReset(0));
    use_gpu();
    return result;
}

static void kernels_fault(void)
{
    use_gpu();
    RETURNS(fault_of_reading(new_device_memory(8) + 4), SUCCESS);
    RETURNS(fault_of_reading(new_device_memory(7) + 4), ERROR_ILLEGAL_ADDRESS);
    RETURNS(fault_of_reading(new_device_memory(8) + 2), ERROR_MISALIGNED_ADDRESS);
    RETURNS(fault_of_reading((uintptr_t)new_pages(MIB)), ERROR_ILLEGAL_ADDRESS);
}

static void kernels_need_peer_access(void)
{
    CUcontext other;
    CUDA_OK(cuDevicePrimaryCtxRetain(&other, 1));
    CUDA_OK(cuCtxSetCurrent(other));
    CUdeviceptr far = new_device_memory(4);
    use_gpu();
    RETURNS(fault_of_reading(far), ERROR_ILLEGAL_ADDRESS);
    CUDA_OK(cuCtxEnablePeerAccess(other, 0));
    RETURNS(fault_of_reading(far), SUCCESS);
}

static void destroyed_context_aborts(void)
{
    use_gpu();
    CUcontext context;
    unsigned long long id;
#if CUDA_VERSION >= 13000
    CUDA_OK(cuCtxCreate(&context, NULL, 0, 0));
#else
    CUDA_OK(cuCtxCreate(&context, 0, 0));
#endif
    CUDA_OK(cuCtxDestroy(context));
    cuCtxGetId(context, &id);
}

/* Needs GPUMPI_SIM_FAIL=cuMemAlloc:2,cuStreamQuery:2+,cuCtxSynchronize:all. */
static void chosen_calls_fail(void)
{
    use_gpu();
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    CUdeviceptr device;
    void *spared;
    RETURNS(cuMemAlloc(&device, 8), SUCCESS);
    EXPECT_EQ(cudaMalloc(&spared, 8), cudaSuccess);
    RETURNS(cuMemAlloc(&device, 8), ERROR_OUT_OF_MEMORY);
    RETURNS(cuMemAlloc(&device, 8), SUCCESS);
    EXPECT_EQ(count("cuMemAlloc"), 4);
    RETURNS(cuStreamQuery(NULL), SUCCESS);
    RETURNS(cuStreamQuery(NULL), ERROR_UNKNOWN);
    RETURNS(cuStreamQuery(NULL), ERROR_UNKNOWN);
    RETURNS(cuCtxSynchronize(), ERROR_UNKNOWN);
}

static void ordinary_memory_passes_for_device_memory(void)
{
    int *pages = new_pages(MIB);
    CUcontext context = NULL;
    unsigned type = 0;
    int value = 6;
    RETURNS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)pages),
            SUCCESS);
    EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
    CUDA_OK(
        cuPointerGetAttribute((void *)&context, CU_POINTER_ATTRIBUTE_CONTEXT, (uintptr_t)pages));
    RETURNS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&test_rank),
            ERROR_INVALID_VALUE);
    CUDA_OK(cuCtxPushCurrent(context));
    RETURNS(cuMemcpyHtoD((uintptr_t)pages, &value, sizeof value), SUCCESS);
    CUDA_OK(launch_gather(load_gather(), (uintptr_t)&pages[1], (uintptr_t)pages, NULL));
    RETURNS(cuCtxSynchronize(), SUCCESS);
    EXPECT_EQ(pages[1], 6);
}

static void small_malloc_blocks_are_staged(void)
{
    int *values = test_alloc(2 * sizeof(int));
    unsigned long long before = test_counter("bytes.whole");
    values[0] = 6;
    MPI_Sendrecv(&values[0], 1, MPI_INT, 0, 0, &values[1], 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    EXPECT_EQ(values[1], 6);
    EXPECT_EQ(test_counter("bytes.whole") - before, 2 * sizeof(int));
    free(values);
}

static void stream_of_a_reset_context_aborts(void)
{
    use_gpu();
    CUstream stream = new_stream(0);
    CUDA_OK(cuDevicePrimaryCtxReset(0));
    use_gpu();
    cuStreamQuery(stream);
}

static void event_of_a_reset_context_aborts(void)
{
    use_gpu();
    CUevent event = new_event();
    CUDA_OK(cuDevicePrimaryCtxReset(0));
    use_gpu();
    cuEventDestroy(event);
}

TEST_MAIN(TEST_CASE(no_thread_before_queued_work), TEST_CASE(cpu_faults_on_device_memory),
          TEST_CASE(freed_address_returns_with_a_new_id), TEST_CASE(memory_is_counted),
          TEST_CASE(missing_wait_reads_stale_bytes), TEST_CASE(stale_mapping_misses_new_data),
          TEST_CASE(ranks_share_a_gpu), TEST_CASE(kernels_fault),
          TEST_CASE(kernels_need_peer_access), TEST_CASE(freed_memory_counts_while_it_is_mapped),
          TEST_CASE_BY_NAME(destroyed_context_aborts), TEST_CASE_BY_NAME(peer_gpus_differ),
          TEST_CASE_BY_NAME(isolated_gpus_refuse_handles), TEST_CASE_BY_NAME(chosen_calls_fail),
          TEST_CASE_BY_NAME(ordinary_memory_passes_for_device_memory),
          TEST_CASE_BY_NAME(small_malloc_blocks_are_staged),
          TEST_CASE_BY_NAME(stream_of_a_reset_context_aborts),
          TEST_CASE_BY_NAME(event_of_a_reset_context_aborts))
