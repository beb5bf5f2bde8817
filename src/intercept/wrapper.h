/* What the generated wrappers are made of. The macros use the wrapper's `origin` and `call`. */
#ifndef GPUMPI_INTERCEPT_WRAPPER_H
#define GPUMPI_INTERCEPT_WRAPPER_H

#include "core/job.h"
#include "core/trace.h"
#include "enqueue/failure.h"
#include "pipeline/call.h"
#include "ptrquery/memory.h"
#include "staging/upkeep.h"
#include "topology/sync.h"

#define EXPORTED __attribute__((visibility("default")))

/* Each wrapper is defined as PMPI_Name, which Fortran bindings and profilers call. */
#define ALSO_EXPORTED_AS(symbol)                                                                   \
    EXPORTED __typeof__(P##symbol)(symbol) __attribute__((alias("P" #symbol)))

static inline bool wrapper_only_forwards(void)
{
    if (__builtin_expect(job.active, true))
        return false;
    host_resolve();
    return true;
}

/* progress_block and progress_unblock, out of line because hundreds of wrappers use them. */
void wrapper_block(void);
void wrapper_unblock(void);

void wrapper_end_with_device(void);

/* Ends a call that can move data or wait. It costs one test until device data has moved. */
static inline void wrapper_end(void)
{
    if (upkeep_may_be_due())
        wrapper_end_with_device();
}

/* For a pointer that is not plain host memory, where only the host MPI would follow it. Raises an
 * error and returns its code, or returns 0 if the pointer may be forwarded after all. */
int wrapper_refuse(const struct origin *origin, enum family family, const char *name,
                   const void *pointer) __attribute__((cold));

#define REQUIRE_HOST(pointer, family, is_used)                                                     \
    if (!memory_is_host((const void *)(pointer)) && (is_used))                                     \
    TRY(wrapper_refuse(&origin, family, #pointer, (const void *)(pointer)))

/* The length is worked out only for a device array. The host MPI reports a negative one. */
#define STAGE_ARRAY(array, length, access)                                                         \
    if (!memory_is_host(array) && !call.error)                                                     \
    call_array(&call, ARRAY_ARG(array), wrapper_length(length), access)

static inline size_t wrapper_length(MPI_Count length)
{
    return length > 0 ? (size_t)length : 0;
}

#endif
