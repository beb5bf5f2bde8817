/* The GPU work that measures put between their MPI calls. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#ifdef __cplusplus
extern "C" {
#endif

/* On the default stream: out[i] = in[i] + 1, and *scalar = the first of those. */
void launch_relaxation(const double *in, double *out, int count, double *scalar);

/* Runs a kernel and waits for it. That takes a shared GPU from the other ranks, as any would. */
void run_empty_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
