/* Preloaded under MPICH, which never gives up its core while it waits: with more ranks than cores
 * every message would cost a whole time slice. MPICH's waits poll this function of UCX. */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

enum {
    IDLE_POLLS_PER_YIELD = 8
};

unsigned ucp_worker_progress(void *worker)
{
    static _Atomic(unsigned (*)(void *)) next;
    static _Thread_local unsigned idle_polls;
    /* Not RTLD_NEXT: an interpreter may have loaded MPI, and so UCX, with RTLD_LOCAL. */
    if (!next)
        next = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
    unsigned events = next(worker);
    /* MPICH holds its lock here, so threads that all yielded would starve each other. */
    if (events == 0 && ++idle_polls % IDLE_POLLS_PER_YIELD == 0 && gettid() == getpid())
        sched_yield();
    return events;
}
