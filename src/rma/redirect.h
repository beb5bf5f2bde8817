/* The program names a target in a dynamic window by its device address, and the host MPI knows only
 * the shadows. */
#ifndef GPUMPI_RMA_REDIRECT_H
#define GPUMPI_RMA_REDIRECT_H

#include "rma/window.h"

struct redirected {
    struct rma_access access;
    /* Set if the target spans several regions. They keep the access's new types alive. */
    struct datatype *target_type, *result_type;
    bool must_split; /* It spans several, and the host MPI cannot be given it as one call. */
};

/* Changes the access if its target has shadows. Call redirected_close whatever this returns. */
int redirect(const struct window *window, struct redirected *redirected);

void redirected_close(struct redirected *redirected);

#endif
