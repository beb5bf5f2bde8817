#include "core/advice.h"

/* clang-format off */
const struct advice detour_advice[DETOUR_COUNT] = {
    [DETOUR_STAGED_WHOLE] = {"staged_whole",
        "the data went through one copy in host memory, since no faster route served the call",
        "pass cudaMalloc memory on every rank under GPUMPI_STAGING=auto, and see to any fallback"},
    [DETOUR_POLICY] = {"policy",
        "GPUMPI_STAGING rules out the faster routes for this call",
        "set GPUMPI_STAGING=auto, with gpumpi on every rank"},
    [DETOUR_IPC_OFF] = {"ipc_off",
        "GPUMPI_IPC forbids ranks to map each other's buffers",
        "set GPUMPI_IPC=user"},
    [DETOUR_HOST_PEER] = {"host_peer",
        "another buffer of the same operation, on this rank or another, is in host memory",
        "pass device memory on every rank"},
    [DETOUR_MEMORY_KIND] = {"memory_kind",
        "the buffer is managed, pool or VMM memory, which needs one more copy",
        "communicate from cudaMalloc memory"},
    [DETOUR_NOT_YET_MAPPED] = {"not_yet_mapped",
        "the data took one more copy on the GPU, since an allocation is mapped only from its third "
        "use, and within GPUMPI_IPC_LIMIT",
        "reuse buffers rather than allocating new ones, or name each to gpumpi_warm_up"},
    [DETOUR_NOT_PASSED] = {"not_passed",
        "the host MPI carries this job's device messages, but is not trusted with one like this",
        "send contiguous cudaMalloc memory by MPI_Send or MPI_Isend, or set GPUMPI_HOST_CUDA=no"},
    [DETOUR_UNMAPPED] = {"unmapped",
        "one rank could not map another's device memory",
        "let each rank see all GPUs of its node, and raise GPUMPI_IPC_LIMIT"},
    [DETOUR_NO_RESOURCES] = {"no_resources",
        "the faster route lacked pinned, shared or device memory, or its kernels",
        "follow the remedy of the fallback that says which"},
    [DETOUR_DATATYPE] = {"datatype",
        "the faster route cannot carry this datatype",
        "pass a contiguous buffer of one predefined type other than long double"},
    [DETOUR_SEND_MODE] = {"send_mode",
        "this kind of send needs its own copy of the data in host memory",
        "use MPI_Send, MPI_Isend or MPI_Sendrecv"},
    [DETOUR_OPERATION] = {"operation",
        "only the CPU can apply this reduction",
        "use a predefined operation on a predefined type other than long double"},
    [DETOUR_COMMUNICATOR] = {"communicator",
        "the communicator is an intercommunicator, or reaches outside MPI_COMM_WORLD",
        "use an intracommunicator made from MPI_COMM_WORLD"},
    [DETOUR_LATE_PEER] = {"late_peer",
        "the data was parked in host memory, because the other rank did not take it in time",
        "post receives before their sends, and complete them before other blocking calls"},
    [DETOUR_SHADOW_WINDOW] = {"shadow_window",
        "the window's device memory is reached through a copy in host memory",
        "make windows over cudaMalloc memory, on communicators that stay within a node"},
    [DETOUR_FILE_ACCESS] = {"file_access",
        "the whole buffer was copied apart from the file access, which this kind of access needs",
        "use independent calls with explicit offsets, outside atomic mode"},
};

const struct advice fallback_advice[FALLBACK_COUNT] = {
    [FALLBACK_SPILL] = {"spill",
        "a large send was copied to host memory, because its receiver was slow or the sender "
        "entered a blocking call",
        "post receives early, and complete sends before collectives"},
    [FALLBACK_PINNED_LIMIT] = {"pinned_limit",
        "pageable memory was used, because the pinned limit was reached",
        "raise GPUMPI_PINNED_LIMIT"},
    [FALLBACK_PIN_REFUSED] = {"pin_refused",
        "pageable memory was used, because the driver would not pin more",
        "free host memory, or raise the limit on locked memory"},
    [FALLBACK_DEVICE_MEMORY] = {"device_memory",
        "no device buffer could be had",
        "raise GPUMPI_DEVICE_LIMIT, or leave more of the GPU free"},
    [FALLBACK_SHARED_MEMORY] = {"shared_memory",
        "no shared memory could be had",
        "enlarge /dev/shm, and let the ranks of a node share it"},
    [FALLBACK_IPC_REFUSED] = {"ipc_refused",
        "another rank's device memory could not be mapped",
        "let each rank see all GPUs of its node, raise GPUMPI_IPC_LIMIT, or set GPUMPI_IPC=off"},
    [FALLBACK_NO_KERNELS] = {"no_kernels",
        "copies or the CPU packed and reduced, because the GPU was too busy to load the kernels or "
        "they would not load",
        "call gpumpi_warm_up at the start, and add this GPU to configure's --with-cuda-arch"},
};

const struct advice gpu_wait_advice[GPU_WAIT_COUNT] = {
    [GPU_WAIT_DEFAULT_STREAM] = {"default_stream",
        "calls waited for the program's earlier GPU work, whether or not it used their buffers",
        "if it does not use them, move it to a non-blocking stream, or set GPUMPI_SYNC=none"},
    [GPU_WAIT_KERNEL_LOAD] = {"kernel_load",
        "gpumpi loaded its kernels, which waits for everything that the GPU is running",
        "call gpumpi_warm_up before the first long kernel"},
    [GPU_WAIT_UNMAP] = {"unmap",
        "gpumpi closed mappings of other ranks' memory, which waits for everything that the GPU "
        "is running",
        "keep communication buffers allocated, or use a driver for CUDA 12.5 or later"},
};

const struct advice eviction_advice = {"mappings",
    "mappings of other ranks' memory were closed to make room, and their data took one more copy "
    "for a while",
    "raise GPUMPI_IPC_LIMIT, or communicate from fewer allocations"};
/* clang-format on */
