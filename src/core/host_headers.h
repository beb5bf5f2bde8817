/* The host MPI's own headers: what the generated tables are made from. */
#ifndef GPUMPI_CORE_HOST_HEADERS_H
#define GPUMPI_CORE_HOST_HEADERS_H

#include <mpi.h>

/* gpumpi serves these on every host, so they are wrapped like the rest. They come before
 * mpi-ext.h, which would make them weak. */
#include "gpumpi_stream.h"
#ifdef OPEN_MPI
#include <mpi-ext.h> /* Open MPI 4 has its persistent collectives here. */
#endif

#endif
