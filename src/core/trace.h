/* Follows each MPI call for the report, the watchdog and NVTX. With all three off, a call pays two
 * tests of a flag. Calls made from inside another call count as part of it.
 */
#ifndef GPUMPI_CORE_TRACE_H
#define GPUMPI_CORE_TRACE_H

#include "core/tally.h"
#include "core/watchdog.h"

/* Lives on the wrapper's stack. Only `open` is set unless the call is followed. */
struct trace {
    bool open;
    bool in_range; /* An NVTX range is open. */
    struct tally_call tallied;
    struct watch watch;
};

extern bool tracing;

/* Call once, after job_start and before anything else registers with job_on_finalize. */
void trace_start(void);

void trace_open(struct trace *trace, const struct subject *subject) __attribute__((cold));
void trace_close(struct trace *trace) __attribute__((cold));

static inline void trace_end(struct trace *trace)
{
    if (trace->open)
        trace_close(trace);
}

/* Follows the rest of the enclosing function. The arguments initialise a struct subject. */
#define TRACE_CALL(...)                                                                            \
    __attribute__((cleanup(trace_end))) struct trace trace;                                        \
    trace.open = false;                                                                            \
    if (tracing)                                                                                   \
    trace_open(&trace, &(const struct subject){__VA_ARGS__})

/* While `tracing`: this thread's call has met a device buffer; any thread has ended a transfer. */
void trace_device_buffer(void);
void trace_transfer(const struct origin *origin, enum route route, size_t bytes);

#endif
