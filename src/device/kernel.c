/* Loads kernels into a context at its first idle moment after one is needed, and launches them. */
#include <stdlib.h>

#include "config.h"
#include "core/error.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/stream.h"

enum {
    THREADS_PER_BLOCK = 256,
    MAX_BLOCKS = 4096,
    PATIENT_REQUESTS = 8,        /* so that a context which is never idle stops costing time */
    KERNEL_ARGUMENT_LIMIT = 4096 /* CUDA's, in bytes */
};

enum code_state {
    CODE_WANTED,
    CODE_LOADING,
    CODE_LOADED
};

/* A null function means that it would not load, which is tried only once. */
struct loaded_kernel {
    CUmodule module;
    CUfunction function;
};

struct loaded_code {
    _Atomic enum code_state state;
    atomic_uint requests;
    struct loaded_kernel kernels[];
};

atomic_bool kernel_is_wanted;

/* The linker's bounds of the section that DEFINE_KERNEL fills. */
extern const struct kernel kernels[] __asm__("__start_gpumpi_kernels")
    __attribute__((visibility("hidden")));
extern const struct kernel kernels_end[] __asm__("__stop_gpumpi_kernels")
    __attribute__((visibility("hidden")));

static CUresult load(struct loaded_kernel *code, const struct kernel *kernel)
{
    CUmodule module;
    CUfunction function;
    CUresult result = driver.cuModuleLoadData(&module, kernel->image);
    if (result != CUDA_SUCCESS)
        return result;
    code->module = module;
    result = driver.cuModuleGetFunction(&function, module, kernel->name);
    code->function = result == CUDA_SUCCESS ? function : NULL;
    return result;
}

static void warn_if_refused(CUresult result)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (result == CUDA_SUCCESS || atomic_flag_test_and_set(&warned))
        return;
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    error_warn("the driver did not load gpumpi's kernels: %s (%d). Packing and reductions will be "
               "slow. They were built with CUDA %d for GPUs %s; build gpumpi with a toolkit that "
               "suits this driver, and --with-cuda-arch for this GPU",
               name ? name : "an unknown error", (int)result, CUDA_VERSION / 1000,
               CUDA_ARCHITECTURES);
}

static struct loaded_code *code_of(struct context *context)
{
    if (context->code || settings.kernels == KERNELS_OFF)
        return context->code;
    size_t count = (size_t)(kernels_end - kernels);
    device_lock();
    if (!context->code)
        context->code =
            calloc(1, sizeof(struct loaded_code) + count * sizeof(struct loaded_kernel));
    device_unlock();
    return context->code;
}

static CUfunction function_of(const struct context *context, const struct kernel *kernel)
{
    return context->code->kernels[kernel - kernels].function;
}

static int load_and_launch(struct context *context)
{
    static const uint64_t no_work[KERNEL_ARGUMENT_LIMIT / sizeof(uint64_t)];
    struct stream *stream = &context->streams[STREAM_LOCAL];
    for (const struct kernel *kernel = kernels; kernel < kernels_end; kernel++)
        warn_if_refused(
            IN_CONTEXT(context, load(&context->code->kernels[kernel - kernels], kernel)));
    for (const struct kernel *kernel = kernels; kernel < kernels_end; kernel++)
        if (function_of(context, kernel))
            TRY(stream_launch(stream, kernel, 1, no_work));
    return stream_wait(stream);
}

int kernel_load_all(struct context *context)
{
    struct loaded_code *code = code_of(context);
    enum code_state state = CODE_WANTED;
    int error = 0;
    if (!code)
        return 0;
    bool paused = job_pause();
    if (atomic_compare_exchange_strong(&code->state, &state, CODE_LOADING)) {
        error = load_and_launch(context);
        code->state = CODE_LOADED;
    }
    while (code->state != CODE_LOADED)
        sched_yield();
    job_resume(paused);
    return error;
}

/* A fault that the trial launches meet is left for real work to meet again and report. */
static void load_if_idle(struct context *context, enum patience patience)
{
    if (!context_is_idle(context, patience)) {
        kernel_is_wanted = true;
        return;
    }
    double start = job_clock();
    (void)kernel_load_all(context);
    if (!driver.cuCtxRecordEvent)
        report_gpu_wait(GPU_WAIT_KERNEL_LOAD, job_clock() - start);
}

void kernel_load_wanted(void)
{
    if (!atomic_exchange(&kernel_is_wanted, false))
        return;
    for (struct context *context = context_next(NULL); context; context = context_next(context))
        if (context->code && context->code->state == CODE_WANTED)
            load_if_idle(context, PATIENCE_NONE);
}

bool kernel_is_decided(const struct context *context)
{
    return settings.kernels == KERNELS_OFF ||
           (context->code && context->code->state == CODE_LOADED);
}

bool kernel_is_usable(struct context *context, const struct kernel *kernel)
{
    struct loaded_code *code = code_of(context);
    if (code && code->state != CODE_LOADED)
        load_if_idle(context, code->requests++ < PATIENT_REQUESTS ? PATIENCE_BRIEF : PATIENCE_NONE);
    if (code && code->state == CODE_LOADED && function_of(context, kernel))
        return true;
    report_fallback(FALLBACK_NO_KERNELS);
    return false;
}

int stream_launch(struct stream *stream, const struct kernel *kernel, size_t items,
                  const void *arguments)
{
    if (items == 0)
        return 0;
    CUfunction function = function_of(stream->context, kernel);
    size_t wanted = (items - 1) / THREADS_PER_BLOCK + 1;
    unsigned blocks = wanted < MAX_BLOCKS ? (unsigned)wanted : MAX_BLOCKS;
    void *parameters[] = {(void *)arguments};
    return driver_check(IN_CONTEXT(stream->context, driver.cuLaunchKernel(
                                                        function, blocks, 1, 1, THREADS_PER_BLOCK,
                                                        1, 1, 0, stream->handle, parameters, NULL)),
                        kernel->name);
}

void kernel_close(struct context *context)
{
    for (ptrdiff_t index = 0; context->code && index < kernels_end - kernels; index++)
        if (context->code->kernels[index].module)
            driver.cuModuleUnload(context->code->kernels[index].module);
    free(context->code);
    context->code = NULL;
}
