/* The parameter of the kernel sim_gather, which sets to[i] = *sources[i] for each i. */
#ifndef GPUMPI_SIM_GATHER_H
#define GPUMPI_SIM_GATHER_H

#include <stddef.h>

struct gather_arguments {
    int *to;
    const int *const *sources;
    size_t count;
};

#endif
