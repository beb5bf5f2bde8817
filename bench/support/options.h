/* The command line of a benchmark program. */
#ifndef BENCH_SUPPORT_OPTIONS_H
#define BENCH_SUPPORT_OPTIONS_H

#include "bench.h"

enum {
    MOST_SIZES = 64,
    MOST_SERIES = 256
};

struct sizes {
    size_t bytes[MOST_SIZES];
    size_t count;
};

struct series {
    const struct measure *measure;
    enum kind kind;
    struct sizes sizes;
};

struct options {
    double seconds;
    struct sizes sizes; /* none: each measure's own */
    struct series series[MOST_SERIES];
    size_t series_count;
};

/* Exits after --help, --list or a bad argument. Needs neither MPI nor a GPU. */
void options_parse(struct options *options, int argc, char **argv, const struct measure *measures,
                   size_t count);

#endif
