/* Loads kernels into a context on first use, and launches them. */
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/stream.h"

enum {
    THREADS_PER_BLOCK = 256,
    MAX_BLOCKS = 4096,
    KERNEL_ARGUMENT_LIMIT = 4096 /* CUDA's, in bytes */
};

/* A null function means that it would not load, which is tried only once. */
struct loaded_code {
    bool tried;
    CUmodule module;
    CUfunction function;
};

/* The linker's bounds of the section that DEFINE_KERNEL fills. */
extern const struct kernel kernels[] __asm__("__start_gpumpi_kernels")
    __attribute__((visibility("hidden")));
extern const struct kernel kernels_end[] __asm__("__stop_gpumpi_kernels")
    __attribute__((visibility("hidden")));

static CUresult load(struct loaded_code *code, const struct kernel *kernel)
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

static CUfunction function_of(struct context *context, const struct kernel *kernel)
{
    if (settings.kernels == KERNELS_OFF)
        return NULL;
    job_lock();
    if (!context->code)
        context->code = calloc((size_t)(kernels_end - kernels), sizeof *context->code);
    struct loaded_code *code = context->code ? &context->code[kernel - kernels] : NULL;
    if (code && !code->tried) {
        code->tried = true;
        (void)IN_CONTEXT(context, load(code, kernel));
    }
    CUfunction function = code ? code->function : NULL;
    job_unlock();
    return function;
}

bool kernel_is_usable(struct context *context, const struct kernel *kernel)
{
    if (function_of(context, kernel))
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

int kernel_load_all(struct context *context)
{
    static const uint64_t no_work[KERNEL_ARGUMENT_LIMIT / sizeof(uint64_t)];
    struct stream *stream = &context->streams[STREAM_LOCAL];
    for (const struct kernel *kernel = kernels; kernel < kernels_end; kernel++)
        if (function_of(context, kernel))
            TRY(stream_launch(stream, kernel, 1, no_work));
    return stream_wait(stream);
}

void kernel_close(struct context *context)
{
    for (ptrdiff_t index = 0; context->code && index < kernels_end - kernels; index++)
        if (context->code[index].module)
            driver.cuModuleUnload(context->code[index].module);
    free(context->code);
    context->code = NULL;
}
