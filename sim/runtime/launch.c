/* What code from nvcc calls, so that such a program starts and runs up to its first launch. */
#include <stdio.h>
#include <unistd.h>

static void **accept_binary(void)
{
    static void *handle;
    return &handle;
}

static void ignore(void)
{
}

/* An error code would not do: few programs look at a launch's, and the rest would compute garbage.
 */
static _Noreturn void refuse_launch(void)
{
    (void)fputs("gpumpi-sim: this program launches a kernel of its own, which the simulated driver "
                "cannot run; run it on a GPU\n",
                stderr);
    _exit(2);
}

/* The three look at no argument, so one definition serves any prototype. */
#define EXPORT(name, body)                                                                         \
    extern __typeof__(body) export_##name __asm__(#name) __attribute__((alias(#body)))

EXPORT(__cudaRegisterFatBinary, accept_binary);
EXPORT(__cudaRegisterFatBinaryEnd, ignore);
EXPORT(__cudaUnregisterFatBinary, ignore);
EXPORT(__cudaRegisterFunction, ignore);
EXPORT(__cudaRegisterVar, ignore);
EXPORT(__cudaInitModule, refuse_launch);
EXPORT(__cudaPushCallConfiguration, refuse_launch);
EXPORT(__cudaPopCallConfiguration, refuse_launch);
EXPORT(__cudaGetKernel, refuse_launch);
EXPORT(__cudaLaunchKernel, refuse_launch);
EXPORT(cudaLaunchKernel, refuse_launch);
