/* The GPU work that measures put between their MPI calls. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* On the default stream: out[i] = in[i] + 1, and *scalar = the first of those. */
void launch_relaxation(const double *in, double *out, int count, double *scalar);

/* Runs a kernel that reads and writes back every word, and waits for it. As in a program that
 * computes what it sends, that takes a shared GPU from the other ranks and moves managed pages. */
void run_rewrite(void *data, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
