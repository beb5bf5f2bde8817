/* Loads modules and kernels into a context on first use, and launches them. */
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/map.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/stream.h"

enum {
    THREADS_PER_BLOCK = 256,
    MAX_BLOCKS = 4096
};

/* Keyed on the address of the struct kernel_module or struct kernel. */
struct loaded_code {
    struct map modules;
    struct map kernels;
};

/* Stands in either map for what would not load, so that it is tried only once. */
static char unusable;

static void *load_module(struct context *context, const struct kernel_module *module)
{
    if (settings.kernels == KERNELS_OFF ||
        (!context->code && !(context->code = calloc(1, sizeof *context->code))))
        return &unusable;
    struct map *modules = &context->code->modules;
    void *found = map_get(modules, MAP_KEY(module));
    if (found || map_reserve(modules) != 0)
        return found ? found : &unusable;
    CUmodule handle = NULL;
    bool loaded = IN_CONTEXT(context, driver.cuModuleLoadData(&handle, module->image)) == 0;
    found = loaded ? (void *)handle : &unusable;
    map_put(modules, MAP_KEY(module), found);
    return found;
}

static void *load_kernel(struct context *context, const struct kernel *kernel)
{
    void *module = load_module(context, kernel->module);
    if (module == &unusable)
        return &unusable;
    struct map *kernels = &context->code->kernels;
    void *found = map_get(kernels, MAP_KEY(kernel));
    if (found || map_reserve(kernels) != 0)
        return found ? found : &unusable;
    CUfunction handle = NULL;
    bool loaded =
        IN_CONTEXT(context, driver.cuModuleGetFunction(&handle, module, kernel->name)) == 0;
    found = loaded ? (void *)handle : &unusable;
    map_put(kernels, MAP_KEY(kernel), found);
    return found;
}

/* The linker's bounds of the section that KERNEL_MODULE fills. */
extern const struct kernel_module first_module[] __asm__("__start_gpumpi_modules")
    __attribute__((visibility("hidden")));
extern const struct kernel_module modules_end[] __asm__("__stop_gpumpi_modules")
    __attribute__((visibility("hidden")));

void kernel_load_all(struct context *context)
{
    job_lock();
    for (const struct kernel_module *module = first_module; module < modules_end; module++)
        load_module(context, module);
    job_unlock();
}

static CUfunction function_of(struct context *context, const struct kernel *kernel)
{
    job_lock();
    void *function = load_kernel(context, kernel);
    job_unlock();
    return function == &unusable ? NULL : function;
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

static void unload(void *module)
{
    if (module != &unusable)
        driver.cuModuleUnload(module);
}

void kernel_close(struct context *context)
{
    if (!context->code)
        return;
    map_clear(&context->code->kernels, NULL);
    map_clear(&context->code->modules, unload);
    free(context->code);
    context->code = NULL;
}
