/* The host MPI's own headers: what the generated tables are made from. */
#ifndef GPUMPI_CORE_HOST_HEADERS_H
#define GPUMPI_CORE_HOST_HEADERS_H

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h> /* Open MPI 4 has its persistent collectives here. */
#endif

/* gpumpi serves these on every host, so they are wrapped like the rest. */
#include "gpumpi_stream.h"

#endif
