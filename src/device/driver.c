#include "device/driver.h"

#include <dlfcn.h>

#include "core/error.h"
#include "device/version.h"

struct driver driver;

static void *resolve(void *library, const char *symbol)
{
    void *function = dlsym(library, symbol);
    if (!function)
        error_stop("the CUDA driver has no %s; gpumpi needs a driver for CUDA 12.0 or later, or "
                   "GPUMPI_STAGING=off",
                   symbol);
    return function;
}

void driver_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return;
#define RESOLVE(name, version, suffix)                                                             \
    driver.name = (PFN_##name##_v##version)resolve(library, #name suffix);
    DRIVER_FUNCTIONS(RESOLVE)
#undef RESOLVE
    /* The toolkit's link-time stub has every symbol, and no device behind it. */
    int version = 0;
    driver.loaded = driver.cuDriverGetVersion(&version) != CUDA_ERROR_STUB_LIBRARY;
    if (version >= 12050)
        driver.cuCtxRecordEvent =
            (__typeof__(driver.cuCtxRecordEvent))dlsym(library, "cuCtxRecordEvent");
}

int version_of_toolkit(void)
{
    return CUDA_VERSION;
}

bool version_of_driver(int *version, const char **file)
{
    Dl_info library = {.dli_fname = "?"};
    if (!driver.loaded)
        driver_load();
    if (!driver.loaded)
        return false;
    driver.cuDriverGetVersion(version);
    dladdr((void *)driver.cuDriverGetVersion, &library);
    *file = library.dli_fname;
    return true;
}

int driver_check(CUresult result, const char *what)
{
    if (result == CUDA_SUCCESS)
        return 0;
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                "%s failed with %s (%d); check the buffer, and the program's earlier GPU work, "
                "for example with compute-sanitizer",
                what, name ? name : "an unknown error", (int)result);
}
