/* The command line of a benchmark program. */
#ifndef BENCH_SUPPORT_OPTIONS_H
#define BENCH_SUPPORT_OPTIONS_H

#include "bench.h"

enum {
    MOST_SIZES = 64,
    MOST_SERIES = 256
};

struct series {
    const struct measure *measure;
    enum kind kind;
};

struct options {
    double seconds;
    size_t sizes[MOST_SIZES];
    size_t size_count; /* 0: each measure's own sizes */
    struct series series[MOST_SERIES];
    size_t series_count;
};

/* Exits after --help, --list or a bad argument. Needs neither MPI nor a GPU. */
void options_parse(struct options *options, int argc, char **argv, const struct measure *measures,
                   size_t count);

/* Writes the sizes at which to take the measure, and returns how many there are. */
size_t options_sizes(const struct options *options, const struct measure *measure,
                     size_t sizes[MOST_SIZES]);

#endif
