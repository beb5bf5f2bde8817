/* Errors. Every fallible function returns an int:
 *
 *   0         success
 *   positive  an error code from the host MPI, which has already run the error handler
 *   negative  gpumpi's own error, made by fail() and not raised yet
 *
 * Whoever detects an error words it; the outermost function passes it to error_raise.
 */
#ifndef GPUMPI_CORE_ERROR_H
#define GPUMPI_CORE_ERROR_H

#include "core/host.h"

/* The program's MPI call on whose behalf work is done, and the object that handles its errors. */
struct origin {
    const char *call;
    enum {
        ORIGIN_NONE,
        ORIGIN_COMM,
        ORIGIN_WIN,
        ORIGIN_FILE,
        ORIGIN_SESSION
    } kind;
    union {
        MPI_Comm comm;
        MPI_Win win;
        MPI_File file;
#ifdef HOST_HAS_Session_init
        MPI_Session session;
#endif
    };
};

/* Returns from the calling function unless the expression succeeds. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        int try_result = (expression);                                                             \
        if (try_result != 0)                                                                       \
            return try_result;                                                                     \
    } while (0)

/* For steps that must all be taken even if one fails: `error = error_first(error, step())`. */
static inline int error_first(int earlier, int later)
{
    return earlier ? earlier : later;
}

/* Remembers, for this thread, a message of the form "argument: cause; remedy". */
void error_describe(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Describes an error and evaluates to its result value. */
#define fail(error_class, ...) (error_describe(__VA_ARGS__), -(error_class))

#define fail_no_memory() fail(MPI_ERR_NO_MEM, "out of host memory")

/* Words the result of a host call on an object of gpumpi's own, for which no handler has run, as an
 * error of gpumpi's with the same class. 0 for MPI_SUCCESS. */
int error_of_host(int result, const char *what);

/* Prints this thread's remembered message with the rank and call, if `error` is negative. For an
 * error found ahead of the call that must return it; follow it there with error_deliver. */
void error_print(const struct origin *origin, int error);

/* For an operation that goes on after a failure: prints and keeps the first error it meets. */
static inline void error_keep(const struct origin *origin, int *kept, int error)
{
    if (*kept || !error)
        return;
    error_print(origin, error);
    *kept = error;
}

/* Runs the origin's error handler for a negative `error`, after a backtrace if the handler is
 * fatal. Returns the MPI error code for the program. Hold no lock: handlers are the user's code. */
int error_deliver(const struct origin *origin, int error);

/* error_print, then error_deliver. */
static inline int error_raise(const struct origin *origin, int error)
{
    if (error >= 0)
        return error;
    error_print(origin, error);
    return error_deliver(origin, error);
}

/* Whether the communicator's handler is MPI_ERRORS_ARE_FATAL. False for MPI_COMM_NULL. */
bool error_is_fatal_on(MPI_Comm comm);

/* Prints one line and carries on. */
void error_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints one line and ends the job: for start-up faults, which have no handler yet. */
_Noreturn void error_stop(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
