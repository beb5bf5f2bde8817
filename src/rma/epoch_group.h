/* The members of a group of MPI_Win_post or MPI_Win_start, as ranks of the window. */
#ifndef GPUMPI_RMA_EPOCH_GROUP_H
#define GPUMPI_RMA_EPOCH_GROUP_H

#include "core/host.h"

/* A zeroed one is empty. The owner frees `ranks`. */
struct epoch_group {
    int *ranks;
    int count, capacity;
};

int epoch_group_fill(struct epoch_group *list, MPI_Group group, MPI_Win win);

#endif
