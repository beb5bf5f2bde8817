/* The GPU work of the solver step. */
#ifndef BENCH_COLL_KERNELS_H
#define BENCH_COLL_KERNELS_H

#ifdef __cplusplus
extern "C" {
#endif

/* On the default stream: out[i] = in[i] + 1, and *scalar = the first of those. */
void launch_relaxation(const double *in, double *out, int count, double *scalar);

#ifdef __cplusplus
}
#endif

#endif
