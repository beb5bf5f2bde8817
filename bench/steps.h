/* Steps of real solvers, each the `run` of a measure. */
#ifndef BENCH_STEPS_H
#define BENCH_STEPS_H

#include "support/bench.h"

/* A kernel, a ring exchange of the point's size, and an Allreduce of one double. */
bool steps_solver(struct point *point);

/* A kernel, then a cube's 6 faces, 12 edges and 8 corners each way. The size is a face's. */
bool steps_halos(struct point *point);

/* The redistribution of a 3D FFT by slabs. The size is the whole cube's. */
bool steps_transpose(struct point *point);

#endif
