/* The rules of graph capture: which calls spoil a capture in progress. Each check spoils it and
 * returns the error, as the call would on hardware.
 */
#ifndef GPUMPI_SIM_CAPTURE_H
#define GPUMPI_SIM_CAPTURE_H

#include "stream.h"

/* Before a call that only relaxed capture mode allows. */
CUresult capture_check_unsafe_call(void);

/* Before queueing work on the stream. */
CUresult capture_check_use(struct stream *stream);

/* Before asking about or waiting for one stream, or all of a context's. */
CUresult capture_check_wait(struct stream *stream);
CUresult capture_check_device_wait(const struct context *context);

#endif
