/* Regular collectives through host memory, in chunks. While the host MPI's own collective carries
 * one chunk, the next is downloaded and the last uploaded, so four chunks of memory are enough.
 *
 * Both functions are collective and give every rank the same verdict. They set `*error` on the
 * ranks where something failed.
 */
#ifndef GPUMPI_COLL_CHUNKED_H
#define GPUMPI_COLL_CHUNKED_H

#include "coll/transfer.h"

/* Every rank moves its own data, which may be in host memory. */
enum verdict chunked_run(struct transfer *transfer, int *error);

/* Device data, on a usable hierarchy. Each node's leader combines, copies and hands out its ranks'
 * data on the GPU, and only the leaders talk. In an Alltoall a leader holds its ranks' chunks. */
enum verdict chunked_run_by_node(struct transfer *transfer, int *error);

#endif
