/* The algorithms of a collective, each with its conditions and its cost. The choice is a function
 * of the facts alone, so ranks that have the same facts choose alike.
 */
#ifndef GPUMPI_COLL_ALGORITHM_H
#define GPUMPI_COLL_ALGORITHM_H

#include <stdbool.h>
#include <stddef.h>

struct hierarchy;

enum algorithm {
    ALGORITHM_WHOLE,   /* The host MPI does the call, on images of the device buffers. */
    ALGORITHM_MAPPED,  /* One rank of each GPU maps the others' buffers and does the work of all. */
    ALGORITHM_CHUNKED, /* The host MPI does the call a chunk at a time, while others are copied. */
    ALGORITHM_BY_NODE, /* Mapped within each node, and chunked between them: see coll/legs.h. */
    ALGORITHM_FOLDED,  /* The same for a reduction, which the GPUs do between the nodes too. */
    ALGORITHM_COUNT
};

/* What is known of a call on all of its ranks. */
struct coll_facts {
    size_t bytes; /* the most that one rank sends or receives */
    bool reduces;
    bool divisible; /* see collective_is_divisible */
    bool has_legs;  /* It spans nodes, and every rank is ready for ALGORITHM_BY_NODE. */
    bool can_fold;  /* and for ALGORITHM_FOLDED */
    bool by_rail;   /* see by_rail_applies */
    const struct hierarchy *hierarchy; /* of a blocking call, if it is known */
    bool is_leg; /* of such a call, whose data is better on the GPU at any size */
    bool on_node, all_on_device;
    bool mappable; /* Every rank has named its buffers, or relays for them, and the kernels load. */
    bool shares_gpu;
    int switches; /* between processes on one GPU, which filling and emptying relays would cost */
};

enum algorithm algorithm_choose(const struct coll_facts *facts);

/* Whether a call has the two chunks or more that ALGORITHM_CHUNKED needs. */
bool algorithm_fills_chunks(size_t bytes);

/* Whether a call across nodes is staged whole whatever the other facts are. */
bool algorithm_finds_small(size_t bytes);

bool algorithm_applies(enum algorithm algorithm, const struct coll_facts *facts);

/* The expected time of an algorithm that applies, in seconds. */
double algorithm_cost(enum algorithm algorithm, const struct coll_facts *facts);

#endif
