#include <cmath>

#include "../examples/heat.h"
#undef CUDA /* The benchmarks have their own. */

extern "C" {
#include "stencil.h"
}

static void step(void *part)
{
    static_cast<solver *>(part)->step();
}

bool stencil_run(struct point *point)
{
    solver part(MPI_COMM_WORLD, (int)std::lround(std::cbrt(point->bytes / sizeof(double))));
    bench_time(point, step, &part, 1);
    return finish_and_compare(part) == 0;
}
