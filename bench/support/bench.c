#include "bench.h"

#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "options.h"

enum {
    MOST_MEASURES = 256,
    WARM_UP_STEPS = 4,
    FEWEST_SAMPLES = 3,
    MOST_SAMPLES = 21
};

static const double SLOW_STEP_SECONDS = 0.25;

int bench_thread_level = MPI_THREAD_SINGLE;

static struct options options;
static struct measure known[MOST_MEASURES];
static size_t known_count;

void bench_add(struct measure measure, size_t variant_bytes)
{
    if (known_count == MOST_MEASURES)
        errx(1, "more than %d measures", MOST_MEASURES);
    char *name = bench_text("%s", measure.name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower(*letter));
    measure.name = name;
    if (variant_bytes)
        measure.variant = memcpy(bench_allocate(variant_bytes), measure.variant, variant_bytes);
    known[known_count++] = measure;
}

char *bench_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        errx(1, "no memory for a measure's name");
    return text;
}

void *bench_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (!memory)
        errx(1, "no memory for %zu bytes", bytes);
    return memory;
}

/* MPI_Wtime has only microseconds on some MPIs. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Returns the slowest rank's seconds for one step. */
static double time_batch(void (*step)(void *), void *state, long steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    for (long i = 0; i < steps; i++)
        step(state);
    double seconds = (now() - start) / (double)steps;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

long bench_time(struct point *point, void (*step)(void *state), void *state, int operations)
{
    /* The first steps pay for connections, pinning, kernels and mappings. */
    double estimate = 0;
    long total = 0;
    while (total < WARM_UP_STEPS && (total < 2 || estimate <= SLOW_STEP_SECONDS)) {
        estimate = time_batch(step, state, 1);
        total++;
    }

    /* Growing the batch until it fills a sample's time also completes the warm-up. */
    long batch = 1;
    while (estimate * MOST_SAMPLES * 1.5 < options.seconds) {
        batch *= 2;
        estimate = time_batch(step, state, batch) * (double)batch;
        total += batch;
    }

    double samples[MOST_SAMPLES];
    int count = 0;
    int fewest = FEWEST_SAMPLES;
    double spent = 0;
    if (batch == 1 && estimate > SLOW_STEP_SECONDS) {
        samples[count++] = spent = estimate;
        fewest = 1;
    }
    for (; count < MOST_SAMPLES && (count < fewest || spent < options.seconds); count++) {
        samples[count] = time_batch(step, state, batch);
        spent += samples[count] * (double)batch;
        total += batch;
    }
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    point->low = samples[count / 4] / operations;
    point->median = (samples[(count - 1) / 2] + samples[count / 2]) / 2 / operations;
    point->high = samples[count - 1 - count / 4] / operations;
    point->samples = count;
    return total;
}

static bool run_point(const struct measure *measure, struct point point)
{
    const char *kind_name = kind_names[point.kind];
    if (point.kind == KIND_MIXED)
        point.kind = point.rank % 2 ? KIND_HOST : KIND_DEVICE;
    point.variant = measure->variant;
    int right = measure->run(&point);
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    buffer_recycle_all();
    if (point.rank == 0) {
        printf("{\"measure\": \"%s\", \"kind\": \"%s\", \"ranks\": %d, \"bytes\": %zu, "
               "\"median_us\": %.4f, \"low_us\": %.4f, \"high_us\": %.4f, \"samples\": %d, "
               "\"result\": \"%s\"}\n",
               measure->name, kind_name, point.ranks, point.bytes, point.median * 1e6,
               point.low * 1e6, point.high * 1e6, point.samples, right ? "ok" : "wrong data");
        fflush(stdout);
    }
    return right;
}

static int run_all(void)
{
    struct point point = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &point.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &point.ranks);

    int status = 0;
    for (size_t i = 0; i < options.series_count; i++) {
        const struct measure *measure = options.series[i].measure;
        if (point.ranks < measure->ranks) {
            if (point.rank == 0)
                warnx("%s needs %d ranks", measure->name, measure->ranks);
            status = 2;
            continue;
        }
        point.kind = options.series[i].kind;
        const struct sizes *sizes = &options.series[i].sizes;
        for (size_t j = 0; j < sizes->count; j++) {
            point.bytes = sizes->bytes[j];
            if (!run_point(measure, point))
                status = 1;
        }
    }
    return status;
}

int bench_main(int argc, char **argv, const struct measure *measures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bench_add(measures[i], 0);
    options_parse(&options, argc, argv, known, known_count);
    cuda_select_device();
    MPI_Init_thread(NULL, NULL, bench_thread_level, &(int){0});
    int status = run_all();
    MPI_Finalize();
    return status;
}
