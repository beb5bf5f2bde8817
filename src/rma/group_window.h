/* A dynamic host window of gpumpi's own, in which every rank has a passive-target epoch on all. The
 * program's windows of one group share it, since each window takes one of the host's communicators.
 * It has no handler to run. MPI_Finalize frees those that are still open. Thread-safe.
 */
#ifndef GPUMPI_RMA_GROUP_WINDOW_H
#define GPUMPI_RMA_GROUP_WINDOW_H

#include "topology/communicator.h"

enum {
    GROUP_WINDOW_PAGE = 16 << 10
};

struct group_window;

/* A word that is attached to all of them, for other ranks to set. It starts as 0. */
extern _Atomic int64_t group_window_flag;

/* Collective, and blocks in the host MPI. Every rank must already be in the call that it serves.
 * `*group` is left NULL on every rank unless all can have one. */
int group_window_open(const struct communicator *comm, struct group_window **group);

/* Collective if it is the last use. NULL is allowed. */
void group_window_close(struct group_window *group);

MPI_Win group_window_handle(const struct group_window *group);

/* Zeroed memory that is attached to it, or NULL. */
void *group_window_take_page(struct group_window *group);

/* It stays attached, and other ranks may still add to its first word. */
void group_window_give_page(struct group_window *group, void *page);

#endif
