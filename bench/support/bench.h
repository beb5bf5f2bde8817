/* The frame of a benchmark program: options, timing and output.
 *
 * A program lists its measures and calls bench_main. Each argument names a series, MEASURE:KIND,
 * and each size of a series is one point and one line of JSON from rank 0. Only plain MPI and CUDA
 * are used, so the same source runs on any MPI. MPI and CUDA errors end the job.
 */
#ifndef BENCH_SUPPORT_BENCH_H
#define BENCH_SUPPORT_BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include "buffer.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Open MPI 5 has MPI 4's persistent collectives and partitioned messages, but says it is 3.1. */
#if MPI_VERSION >= 4 || (defined OMPI_MAJOR_VERSION && OMPI_MAJOR_VERSION >= 5)
#define BENCH_MPI_4 1
#else
#define BENCH_MPI_4 0
#endif

struct point {
    size_t bytes;
    enum kind kind;      /* this rank's, so never KIND_MIXED */
    const void *variant; /* the measure's */
    int rank;            /* in MPI_COMM_WORLD */
    int ranks;
    /* Set by bench_time: seconds an operation at the quartiles, and the number of samples. */
    double low, median, high;
    int samples;
};

struct measure {
    const char *name;    /* unique among all programs; letters, digits and '-' */
    const char *summary; /* what the time is of; holds no '"' or '\' */
    int ranks;           /* what bench/run launches; at least this many are needed */
    size_t smallest, largest;
    unsigned growth;      /* the factor between default sizes; 0 means 4 */
    unsigned kinds;       /* those it can use, as 1 << kind; 0 means all */
    const char *floor_of; /* for a hardware limit, the measure that it bounds */
    /* Every rank calls it. It calls bench_time once and returns whether its data is right. */
    bool (*run)(struct point *point);
    const void *variant; /* for measures that share a `run`, what tells them apart */
};

/* Adds a measure that is put together at run time. Call it before bench_main. A name such as
 * Send_init becomes send-init, and `variant_bytes` of its variant are copied. */
void bench_add(struct measure measure, size_t variant_bytes);

/* Formats text that lasts as long as the program, for such a measure. */
char *bench_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed host memory, for the caller to free. */
void *bench_allocate(size_t bytes);

/* Collective. Warms up, then times batches of step(state) after a barrier each, for about the
 * time that --seconds allows. A sample is the slowest rank's time for one of the `operations` in a
 * step. There are at least three, unless a step takes over a quarter of a second. Every rank takes
 * the same number of steps, which is returned. */
long bench_time(struct point *point, void (*step)(void *state), void *state, int operations);

/* What bench_main asks of MPI: MPI_THREAD_SINGLE unless the program has changed it. */
extern int bench_thread_level;

/* Runs these measures and those added. Returns the exit status: 0, 1 if any data was wrong, 2 for
 * bad arguments. */
int bench_main(int argc, char **argv, const struct measure *measures, size_t count);

#endif
