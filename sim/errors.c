#include "errors.h"

#include "call.h"

static CUresult describe(CUresult error, bool by_name, const char **words)
{
#define DESCRIBE(driver, runtime, text) {driver, #driver, text},
    static const struct {
        CUresult code;
        const char *name, *text;
    } known[] = {SIM_ERRORS(DESCRIBE)};
    *words = NULL;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].code == error)
            *words = by_name ? known[i].name : known[i].text;
    return *words ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    DRIVER_CALL(NEEDS_NOTHING);
    return describe(error, true, pStr);
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    DRIVER_CALL(NEEDS_NOTHING);
    return describe(error, false, pStr);
}
