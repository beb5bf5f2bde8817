/* The members of a group of MPI_Win_post or MPI_Win_start, as ranks of the window. */
#ifndef GPUMPI_RMA_RANKS_H
#define GPUMPI_RMA_RANKS_H

#include "core/host.h"

/* A zeroed list is empty. The owner frees `ranks`. */
struct rank_list {
    int *ranks;
    int count, capacity;
};

int rank_list_fill(struct rank_list *list, MPI_Group group, MPI_Win win);

#endif
