/* Request-based accesses that touch device memory, as operations of the engine. Starting one waits
 * neither for the GPU nor for a download. A window's are issued in the order of their starts.
 */
#ifndef GPUMPI_RMA_REQUEST_H
#define GPUMPI_RMA_REQUEST_H

#include "rma/window.h"

/* Each takes over the call or the record, even if it fails. */
int rma_request_direct(struct window *window, const struct origin *origin, struct direct_call *call,
                       MPI_Request *handle);
int rma_request_staged(struct window *window, const struct origin *origin,
                       struct staged_access *record, MPI_Request *handle);

/* Whether any window, or this one, has one that has not been issued. */
bool rma_requests_exist(void);
bool rma_requests_await_issue(const struct window *window);

/* Waits until those started so far have been issued. Call before completing accesses, and before
 * an accumulate or an atomic, which MPI orders after them. */
void rma_requests_issue(struct window *window);

#endif
