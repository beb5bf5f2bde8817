/* Shared memory between ranks of a node. The file is private to the user and unlinked before
 * segment_open returns, so nothing is left behind when a rank dies.
 */
#ifndef GPUMPI_STAGING_SEGMENT_H
#define GPUMPI_STAGING_SEGMENT_H

#include <stdbool.h>
#include <stddef.h>

#include "core/host.h"

struct segment {
    char *at;
    size_t bytes;
    int file;
};

/* Collective over `comm`, whose ranks share a node and pass the same sizes. Maps `bytes` of zeroes,
 * the first `committed` of them backed by memory. Returns the same on every rank: false if any rank
 * cannot see the file or tmpfs is full. It blocks in the host MPI, so drain first. */
bool segment_open(struct segment *segment, MPI_Comm comm, size_t bytes, size_t committed);

/* Backs a further range. Touching a range that is not backed could raise SIGBUS. */
bool segment_commit(const struct segment *segment, size_t offset, size_t bytes);

/* Local. Release any pins on it first. */
void segment_close(struct segment *segment);

#endif
