#include "intercept/wrapper.h"

#include "pipeline/progress.h"
#include "staging/admit.h"

void wrapper_block(void)
{
    progress_block();
}

void wrapper_unblock(void)
{
    progress_unblock();
}

void wrapper_end_with_device(void)
{
    admit_end_call();
    upkeep_if_due();
}

static int check_cpu_can_follow(const char *name, const void *pointer)
{
    struct memory memory;
    TRY(memory_query(pointer, &memory));
    /* Some compilers put the whole heap in managed memory, and plain MPI copes with that. */
    if (memory.kind != MEMORY_DEVICE)
        return 0;
    return fail(MPI_ERR_ARG,
                "%s: %p is device memory, which this argument cannot be; pass host memory", name,
                pointer);
}

int wrapper_refuse(const struct origin *origin, enum family family, const char *name,
                   const void *pointer)
{
    if (settings.staging[family] == POLICY_OFF)
        return 0;
    return error_raise(origin, check_cpu_can_follow(name, pointer));
}
