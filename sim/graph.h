/* Graphs. One is the list of work that a capture recorded from one stream, and a launch queues that
 * work again. An executable graph is another reference to the same list.
 */
#ifndef GPUMPI_SIM_GRAPH_H
#define GPUMPI_SIM_GRAPH_H

#include <stddef.h>

#include "call.h"

struct graph;

/* An empty graph with one reference. */
CUresult graph_create(struct graph **graph);

/* With the last reference, the graph's user objects are released. */
void graph_release(struct graph *graph);

/* Never 0, and never reused. */
uint64_t graph_id(const struct graph *graph);

/* Appends what schedule_work or schedule_host_function was given; with neither, does nothing. */
CUresult graph_record(struct graph *graph, CUresult (*run)(const void *data), CUhostFn function,
                      void *argument, const void *data, size_t bytes);

#endif
