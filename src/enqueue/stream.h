/* MPIX_Stream handles, and the communicators made for them. Thread-safe. */
#ifndef GPUMPI_ENQUEUE_STREAM_H
#define GPUMPI_ENQUEUE_STREAM_H

#include "enqueue/proxy.h"

/* Each finds the proxy of a CUDA stream, which lasts while the program keeps the argument. The
 * second locates it too. */
int proxy_of_stream(MPIX_Stream handle, struct proxy **proxy);
int proxy_of_comm(MPI_Comm comm, struct proxy **proxy, struct bounce_place *place);

#endif
