/* The collectives, in every form. A point's size is that of one block.
 *
 * A measure is named for its call, such as `allreduce`, `iallreduce` or `allreduce-init`. Those
 * that do not reduce also have a twin such as `alltoall-rows`, whose datatype has gaps.
 */
#ifndef BENCH_COLLECTIVE_H
#define BENCH_COLLECTIVE_H

void collective_add_measures(void);

#endif
