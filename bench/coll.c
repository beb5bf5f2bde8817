/* Measures on four ranks: collectives, their floors, and steps of solvers. */
#include "collective.h"
#include "stencil.h"
#include "steps.h"
#include "support/bench.h"
#include "support/floor.h"

/* A floor is one copy that reads and writes as many bytes in all as the collective must. */
static bool allreduce_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks);
}

static bool bcast_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks / 2);
}

static bool alltoall_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks * (size_t)point->ranks);
}

#define UP_TO(bytes) .ranks = 4, .smallest = 8, .largest = (bytes), .growth = 2
#define FLOOR_OF(name) .kinds = 1U << KIND_DEVICE, .floor_of = (name)

static const struct measure measures[] = {
    {"transpose", "Alltoallw that transposes a cube of doubles by subarrays", .ranks = 4,
     .smallest = 2 * MIB, .largest = 128 * MIB, .growth = 8, .run = steps_transpose},
    {"halos", "A kernel, then 26 halos each way, with faces", .ranks = 4, .smallest = 32 * KIB,
     .largest = 512 * KIB, .kinds = KINDS_FOR_KERNELS, .run = steps_halos},
    {"solver", "A kernel, an Allreduce of 8 bytes and a ring exchange", .ranks = 4,
     .smallest = 256 * KIB, .largest = 256 * KIB, .kinds = KINDS_FOR_KERNELS, .run = steps_solver},
    {"stencil", "A step of examples/stencil on a cube", .ranks = 4, .smallest = 2 * MIB,
     .largest = 16 * MIB, .growth = 8, .kinds = 1U << KIND_DEVICE, .run = stencil_run},
    {"allreduce-copy", "One device copy that touches as many bytes as Allreduce", UP_TO(64 * MIB),
     FLOOR_OF("allreduce"), .run = allreduce_copy},
    {"bcast-copy", "One device copy that touches as many bytes as Bcast", UP_TO(64 * MIB),
     FLOOR_OF("bcast"), .run = bcast_copy},
    {"alltoall-copy", "One device copy that touches as many bytes as Alltoall", UP_TO(16 * MIB),
     FLOOR_OF("alltoall"), .run = alltoall_copy},
};

int main(int argc, char **argv)
{
    collective_add_measures();
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
