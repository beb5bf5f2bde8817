/* Stream handles, and the implicit order between the legacy stream and blocking streams. */
#ifndef GPUMPI_SIM_STREAM_H
#define GPUMPI_SIM_STREAM_H

#include "schedule.h"

/* Resolves a handle, the special ones too. Aborts on a stale one. */
CUresult stream_find(CUstream handle, struct stream **stream);

/* The same, before queueing work: also queues the waits that the legacy stream implies. */
CUresult stream_use(CUstream handle, struct stream **stream);

/* Waits for all that the stream holds now, and returns its context's fault. */
CUresult stream_finish(struct stream *stream);

/* Gives the point at which all that the context's streams hold now has been done. */
CUresult streams_join(struct context *context, struct point *point);

void streams_destroy(const struct context *context);

#endif
