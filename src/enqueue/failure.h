/* Errors of enqueued work. They are found on a proxy thread, after the call has returned, and kept
 * for the program's next call on that communicator or stream. A fatal handler ends the job at once.
 * Thread-safe.
 */
#ifndef GPUMPI_ENQUEUE_FAILURE_H
#define GPUMPI_ENQUEUE_FAILURE_H

#include <stdatomic.h>

#include "core/error.h"
#include "topology/communicator.h"

/* MPI_Comm_create_errhandler. The handler that it makes does nothing on a proxy thread. */
int failure_create_handler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handler);

/* MPICH 5.0 returns success from a failed call once the program's handler has run. Between these
 * two, the code that a handler was given on this thread stands in for such a result. */
void failure_watch(void);
int failure_seen(int result);

/* Tells this module that the calling thread is a proxy. */
void failure_enter_proxy(void);

/* For a proxy: keeps an error of any sign. `communicator` may be NULL if it is not known, and
 * `stream` only tells streams apart. */
void failure_keep(const struct origin *origin, struct communicator *communicator,
                  const void *stream, int error);

extern atomic_int failures_kept;

/* Runs the handlers of the errors kept for `comm` or for `stream`, either of which may be null.
 * Returns the code of the first, or MPI_SUCCESS. */
int failure_raise(MPI_Comm comm, const void *stream) __attribute__((cold));

/* Raises every error that is still kept. */
void failure_raise_all(void);

/* Gives the return value of a call that has been carried out with the result `code`. */
static inline int failure_or(int code, MPI_Comm comm, const void *stream)
{
    if (!atomic_load_explicit(&failures_kept, memory_order_relaxed))
        return code;
    return error_first(code, failure_raise(comm, stream));
}

#endif
