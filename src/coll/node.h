/* Collectives whose ranks share a node, with the payload kept on the GPUs.
 *
 * Work from a different process than the last costs a GPU a switch of some 145 microseconds. So on
 * each GPU one rank, its worker, maps the others' buffers and does the work of them all.
 */
#ifndef GPUMPI_COLL_NODE_H
#define GPUMPI_COLL_NODE_H

#include "coll/transfer.h"

enum {
    /* Below this, copy engines and the host MPI finish sooner than one process switch. */
    NODE_MIN_BYTES = 64 << 10
};

/* Holds the team's vote for a rank whose bytes are all on the device, and does the call if all are
 * alike. `bytes` is the largest buffer of a regular call. Every rank gets the same verdict.
 * `*error` is set on the ranks where something failed. */
enum verdict node_run(struct transfer *transfer, size_t bytes, int *error);

#endif
