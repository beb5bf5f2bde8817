/* The checks that gpumpi-check launches: plain MPI and CUDA, so they also run on a bare MPI. */
#ifndef GPUMPI_TOOLS_CHECKS_H
#define GPUMPI_TOOLS_CHECKS_H

#include <stdbool.h>

#include "../../bench/support/buffer.h"

/* Data flows round a ring of all ranks, from `left` and to `right`. */
struct trial {
    enum kind kind;
    int count; /* of ints; even */
    int rank, ranks, left, right;
};

struct check {
    const char *family; /* as in GPUMPI_STAGING */
    const char *name;
    /* Collective over MPI_COMM_WORLD. Returns whether this rank holds the right data. */
    bool (*run)(const struct trial *trial);
    int most_ints;
    bool always_staged; /* gpumpi handles this case itself even under passthrough */
};

/* Ends with an entry that has no name. */
extern const struct check checks[];

#endif
