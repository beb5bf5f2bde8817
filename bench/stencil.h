/* The solver of examples/stencil as a measure. A point's size is that of the whole cube. */
#ifndef BENCH_STENCIL_H
#define BENCH_STENCIL_H

#include "support/bench.h"

bool stencil_run(struct point *point);

#endif
