#include "kernel.h"

#include <setjmp.h>
#include <sys/mman.h>

#include "settings.h"
#include "vmm.h"

struct sim_kernel *sim_kernels;
struct sim_dim gridDim, blockDim, blockIdx, threadIdx;

/* The linker's names for the ends of this library, which holds the kernels' constants. */
extern const char library_begin[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char library_end[] __asm__("_end") __attribute__((visibility("hidden")));

enum {
    RECENT_SPANS = 8,
    WINDOW_BYTES = 256 << 10 /* Device memory is opened this much at a time. */
};

struct span {
    const char *at;
    size_t bytes;
};

static struct {
    const struct sim_kernel *kernel;
    const struct context *context;
    struct span argument;
    const char *stack_top;
    struct span recent[RECENT_SPANS]; /* known to be accessible */
    unsigned next_recent;
    char *opened_begin, *opened_end;
    CUresult fault;
    jmp_buf escape;
} running;

static bool holds(struct span span, const char *at, size_t bytes)
{
    size_t offset = (uintptr_t)at - (uintptr_t)span.at;
    return offset < span.bytes && bytes <= span.bytes - offset;
}

static _Noreturn void fault(CUresult result, const char *what, const void *address)
{
    say("kernel %s: %s at %p", running.kernel->name, what, address);
    running.fault = result;
    longjmp(running.escape, 1);
}

static struct span open_window(const struct region *region, const char *at, size_t bytes)
{
    size_t offset = (size_t)(at - region->base);
    size_t begin = offset / WINDOW_BYTES * WINDOW_BYTES;
    size_t end = (offset + bytes + WINDOW_BYTES - 1) / WINDOW_BYTES * WINDOW_BYTES;
    end = end < region->bytes ? end : region->bytes;
    if (mprotect(region->base + begin, end - begin, PROT_READ | PROT_WRITE) != 0)
        misuse("cannot open device memory to a kernel");
    if (!running.opened_begin || region->base + begin < running.opened_begin)
        running.opened_begin = region->base + begin;
    if (!running.opened_end || region->base + end > running.opened_end)
        running.opened_end = region->base + end;
    return (struct span){region->base + begin, end - begin};
}

/* Copies reach any GPU. A kernel reaches another only once it has been given access. */
static bool is_in_reach(const struct region *region, const char *at)
{
    const struct context *context = running.context;
    if (region->kind == REGION_RESERVED)
        return vmm_mapping(region, (size_t)(at - region->base))->users >> context->device & 1;
    return !region_is_hidden(region) || region->device == context->device ||
           (region->kind == REGION_DEVICE && context->peers >> region->device & 1);
}

static struct span admit(const char *at, size_t bytes)
{
    const char *frame = __builtin_frame_address(0);
    struct span own[] = {running.argument,
                         {frame, (size_t)(running.stack_top - frame)},
                         {library_begin, (uintptr_t)library_end - (uintptr_t)library_begin}};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (holds(own[i], at, bytes))
            return own[i];
    struct region *region = region_find(at);
    if (region && region_reach(at, bytes) && !is_in_reach(region, at))
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "access to another GPU without peer access", at);
    if (region && region_reach(at, bytes))
        return region_is_hidden(region) ? open_window(region, at, bytes)
                                        : (struct span){region->base, region->bytes};
    if (region || in_device_space(at))
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "access outside any allocation", at);
    if (settings.ordinary == ORDINARY_HOST)
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "access to unregistered host memory", at);
    size_t into_page = (uintptr_t)at % whole_pages(1);
    return (struct span){at - into_page, whole_pages(1)};
}

void kernel_access(const void *address, size_t bytes)
{
    for (int i = 0; i < RECENT_SPANS; i++)
        if (holds(running.recent[i], address, bytes))
            return;
    /* Static initialisers in a kernel's file run outside any kernel. */
    if (running.kernel && bytes)
        running.recent[running.next_recent++ % RECENT_SPANS] = admit(address, bytes);
}

/* The calls that -fsanitize=kernel-address,alignment inserts. They are hidden, so a program that is
 * built with a sanitizer keeps its own. */
#define HOOK(name, symbol, parameters)                                                             \
    __attribute__((visibility("hidden"))) void name parameters __asm__(symbol);                    \
    void name parameters

#define ACCESS_HOOKS(size, bytes, parameters)                                                      \
    HOOK(before_load##size, "__asan_load" #size "_noabort", parameters)                            \
    {                                                                                              \
        kernel_access(address, bytes);                                                             \
    }                                                                                              \
    HOOK(before_store##size, "__asan_store" #size "_noabort", parameters)                          \
    {                                                                                              \
        kernel_access(address, bytes);                                                             \
    }

ACCESS_HOOKS(1, 1, (const void *address))
ACCESS_HOOKS(2, 2, (const void *address))
ACCESS_HOOKS(4, 4, (const void *address))
ACCESS_HOOKS(8, 8, (const void *address))
ACCESS_HOOKS(16, 16, (const void *address))
ACCESS_HOOKS(N, bytes, (const void *address, size_t bytes))

HOOK(before_no_return, "__asan_handle_no_return", (void))
{
}

HOOK(on_misalignment, "__ubsan_handle_type_mismatch_v1", (void *source, const void *address))
{
    (void)source;
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access", address);
}

/* Last thread first, so that a kernel which leans on the order of its threads goes wrong. */
static void run_threads(const void *argument)
{
    for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;)
        for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;)
            running.kernel->run(argument);
}

CUresult kernel_run(const struct sim_kernel *kernel, const struct context *context, unsigned blocks,
                    unsigned threads, const void *argument)
{
    /* A kernel is right on any grid, and a small one walks memory in order. */
    gridDim.x = blocks < 2 ? blocks : 2;
    blockDim.x = threads < 2 ? threads : 2;
    running = (__typeof__(running)){.kernel = kernel,
                                    .context = context,
                                    .argument = {argument, kernel->argument_bytes},
                                    .stack_top = __builtin_frame_address(0)};
    if (setjmp(running.escape) == 0)
        run_threads(running.argument.at);
    if (running.opened_begin)
        mprotect(running.opened_begin, (size_t)(running.opened_end - running.opened_begin),
                 PROT_NONE);
    return running.fault;
}
