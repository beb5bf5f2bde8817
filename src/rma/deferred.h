/* Accesses as operations of the engine, so that starting one does not wait for the GPU. One with a
 * request is deferred whenever it touches device memory. Any other is deferred only if it cannot be
 * issued promptly, and its operation ends once it has been. A window's are issued in order.
 */
#ifndef GPUMPI_RMA_DEFERRED_H
#define GPUMPI_RMA_DEFERRED_H

#include "rma/window.h"

/* For an access without a request: says whether to defer it. If not, it has waited for the mark of
 * the program's work, and for the window's deferred accesses to be issued. */
int deferred_choose(struct window *window, struct mark *user_work, bool *defers);

/* Each takes over the call or the record, and the mark, even if it fails. `handle` is NULL for an
 * access without a request. A direct call that has been started has no mark. */
int deferred_add_direct(struct window *window, const struct origin *origin,
                        struct direct_call *call, struct mark *user_work, MPI_Request *handle);
int deferred_add_staged(struct window *window, const struct origin *origin,
                        struct staged_access *record, MPI_Request *handle);

/* Whether any window, or this one, has one that has not been issued. */
bool deferred_any(void);
bool deferred_any_in(const struct window *window);

/* Waits until those added so far have been issued. */
void deferred_issue(struct window *window);

/* The same, for the calls that complete accesses. Raises the error of any that failed with no
 * request to report it, and returns the code. */
int deferred_finish(struct window *window);

#endif
