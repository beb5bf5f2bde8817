/* Contexts, and each thread's stack of them. A record is never freed, so a stale handle is
 * recognised. As on hardware, a primary context keeps its handle across a reset and gets a new id.
 */
#ifndef GPUMPI_SIM_CONTEXT_H
#define GPUMPI_SIM_CONTEXT_H

#include "call.h"

struct context {
    unsigned long long id; /* 0 while destroyed or inactive */
    int device;
    int retains;
    unsigned peers; /* a bit for each device whose memory its kernels may use */
    CUresult fault; /* Once set, every later use of the context returns it. */
    struct context *next;
};

/* Held by whatever dies with its context. */
struct owner {
    struct context *context;
    unsigned long long id;
};

static inline struct owner owned_by(struct context *context)
{
    return (struct owner){context, context->id};
}

static inline bool owner_is_alive(struct owner owner)
{
    return owner.context && owner.context->id == owner.id;
}

CUresult context_current(struct context **context);

/* Aborts on a context that cuCtxDestroy has freed, as hardware may. */
struct context *context_of_handle(CUcontext handle);

struct context *context_primary(int device);
void context_retain_primary(int device);

CUresult device_check(CUdevice device);

#endif
