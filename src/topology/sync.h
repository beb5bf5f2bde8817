/* The info key gpumpi_sync, which replaces GPUMPI_SYNC for calls on one communicator. Like any
 * hint, it does not pass to communicators made from that one. Local and thread-safe.
 */
#ifndef GPUMPI_TOPOLOGY_SYNC_H
#define GPUMPI_TOPOLOGY_SYNC_H

#include "core/error.h"
#include "core/job.h"
#include "device/stream.h"
#include "topology/communicator.h"

/* Takes the key from `info`, if it is there. Raises its own error, and returns the call's code. */
int sync_take_hint(const struct origin *origin, MPI_Comm comm, MPI_Info info);

/* Adds the key to what MPI_Comm_get_info returns, if the communicator has it. */
int sync_add_hint(MPI_Comm comm, MPI_Info info);

/* Set once any communicator has been given the key. */
extern atomic_bool sync_is_hinted;

/* Whether a call always waits for the work that earlier ones have waited for. */
static inline bool sync_is_uniform(void)
{
    return !sync_is_hinted && !(settings.sync == SYNC_NARROW && job.threaded);
}

struct sync_scope {
    bool is_open;
    enum sync_mode outer;
};

/* Each is SYNC_UNSET without a hint. */
enum sync_mode sync_of_record(const struct communicator *record);
enum sync_mode sync_of_origin(const struct origin *origin);

static inline void sync_scope_close(const struct sync_scope *scope)
{
    if (scope->is_open)
        user_work_choose_for_call(scope->outer);
}

/* Makes the rest of the enclosing block follow `mode`, which is evaluated only if there are hints.
 */
#define SYNC_AS(mode)                                                                              \
    __attribute__((cleanup(sync_scope_close))) const struct sync_scope sync_scope =                \
        atomic_load_explicit(&sync_is_hinted, memory_order_relaxed)                                \
            ? (struct sync_scope){true, user_work_choose_for_call(mode)}                           \
            : (struct sync_scope)                                                                  \
    {                                                                                              \
        0                                                                                          \
    }

#endif
