/* Gives the ranks of a node one open file, which therefore needs no name. */
#ifndef GPUMPI_TOPOLOGY_NODE_DESCRIPTOR_H
#define GPUMPI_TOPOLOGY_NODE_DESCRIPTOR_H

/* Collective over job.node. Takes over its first rank's `descriptor`; the others pass -1. Returns
 * a descriptor of that file on every rank, or else -1 on every rank, as when they are in different
 * network namespaces. */
int node_share_descriptor(int descriptor);

#endif
