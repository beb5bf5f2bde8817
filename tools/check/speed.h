/* The timings behind gpumpi-check --speed: plain MPI and CUDA, under whatever settings it gave. */
#ifndef GPUMPI_TOOLS_SPEED_H
#define GPUMPI_TOOLS_SPEED_H

#include <stdbool.h>
#include <stddef.h>

struct timing {
    bool right;        /* Every rank got the right data. */
    const char *route; /* that moved the most bytes, over all ranks */
    double seconds;    /* for one call, on the slowest rank; 0 on the simulated driver */
};

/* Collective over MPI_COMM_WORLD. `name` is send, bcast, alltoall or allreduce; `bytes` is the size
 * of each rank's buffer. */
struct timing speed_measure(const char *name, size_t bytes);

#endif
