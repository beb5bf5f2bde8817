/* Shared by the files of src/device only. */
#ifndef GPUMPI_DEVICE_INTERNAL_H
#define GPUMPI_DEVICE_INTERNAL_H

#include "device/context.h"
#include "device/driver.h"
#include "device/lock.h"

/* Evaluates a driver call with `context` current, and gives its CUresult. */
#define IN_CONTEXT(context, call)                                                                  \
    ({                                                                                             \
        struct context_visit in_context_visit;                                                     \
        CUresult in_context_result = context_push((context), &in_context_visit);                   \
        if (in_context_result == CUDA_SUCCESS) {                                                   \
            in_context_result = (call);                                                            \
            context_leave(&in_context_visit);                                                      \
        }                                                                                          \
        in_context_result;                                                                         \
    })

CUresult context_push(const struct context *context, struct context_visit *visit);

/* cuMemAlloc in the current context. */
CUresult allocation_make(size_t bytes, struct allocation *allocation);

/* Whether using one of the program's default streams would spoil a graph that is being captured. */
bool stream_is_off_limits(const struct stream *stream);

/* stream_check, but it asks the driver every time. */
int stream_check_now(struct stream *stream);

/* At MPI_Finalize, with the live context current, each module frees what it holds there. */
void idle_close(struct context *context);
void mark_close(struct context *context);
void kernel_close(struct context *context);
void heap_close(struct context *context);

/* Each forgets what it held in a context that was reset. */
void mark_abandon(struct context *context);
void heap_abandon(struct context *context);

#endif
