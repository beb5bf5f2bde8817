/* Modules and launches. A module's image is only checked for being a fat binary: a kernel's name
 * finds the copy of it that was compiled into this library.
 */
#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"
#include "stream.h"

static const uint32_t FATBIN_MAGIC = 0xba55ed50;

enum {
    MAX_ARGUMENT_BYTES = 4096,
    MAX_THREADS = 1024
};

/* Neither is ever freed, so that a stale handle is recognised. */
struct module {
    struct owner owner; /* zeroed once unloaded */
    struct function *functions;
    struct module *next;
};

struct function {
    struct module *module;
    const struct sim_kernel *kernel;
    struct function *next;
};

struct launch {
    const struct sim_kernel *kernel;
    const struct context *context;
    unsigned blocks, threads;
    alignas(max_align_t) char argument[MAX_ARGUMENT_BYTES];
};

static struct module *modules;

static CUresult check_module(const struct module *module)
{
    if (module && !owner_is_alive(module->owner))
        misuse("the module was unloaded, or its context was destroyed or reset");
    return module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    if (memcmp(image, &FATBIN_MAGIC, sizeof FATBIN_MAGIC) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    /* Hardware, too, lets every stream of the context end first. */
    schedule_wait_context(call.context);
    struct module *loaded = malloc(sizeof *loaded);
    if (!loaded)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *loaded = (struct module){.owner = owned_by(call.context), .next = modules};
    modules = loaded;
    *module = (CUmodule)loaded;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct module *module = (struct module *)hmod;
    TRY(check_module(module));
    schedule_wait_context(module->owner.context);
    module->owner = (struct owner){0};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct module *module = (struct module *)hmod;
    TRY(check_module(module));
    const struct sim_kernel *kernel = sim_kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    if (!kernel)
        return CUDA_ERROR_NOT_FOUND;
    struct function *function = module->functions;
    while (function && function->kernel != kernel)
        function = function->next;
    if (!function) {
        function = malloc(sizeof *function);
        if (!function)
            return CUDA_ERROR_OUT_OF_MEMORY;
        *function = (struct function){module, kernel, module->functions};
        module->functions = function;
    }
    *hfunc = (CUfunction)function;
    return CUDA_SUCCESS;
}

static CUresult run_launch(const void *data)
{
    const char *argument = (const char *)data + offsetof(struct launch, argument);
    const struct launch *launch = data;
    return kernel_run(launch->kernel, launch->context, launch->blocks, launch->threads, argument);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct function *function = (struct function *)f;
    struct stream *stream;
    TRY(check_module(function ? function->module : NULL));
    TRY(stream_use(hStream, &stream));
    if (function->module->owner.context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    size_t bytes = function->kernel->argument_bytes;
    if (!gridDimX || gridDimX > INT_MAX || !blockDimX || blockDimX > MAX_THREADS ||
        bytes > MAX_ARGUMENT_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    if (gridDimY != 1 || gridDimZ != 1 || blockDimY != 1 || blockDimZ != 1 || sharedMemBytes ||
        extra || !kernelParams)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct launch launch = {.kernel = function->kernel,
                            .context = stream->context,
                            .blocks = gridDimX,
                            .threads = blockDimX};
    memcpy(launch.argument, kernelParams[0], bytes);
    return schedule_work(stream, run_launch, &launch, offsetof(struct launch, argument) + bytes);
}
