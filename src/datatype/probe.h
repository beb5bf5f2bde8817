/* Chooses the few bytes of a type whose memory tells whether all of it is host memory. */
#ifndef GPUMPI_DATATYPE_PROBE_H
#define GPUMPI_DATATYPE_PROBE_H

#include "datatype/layout.h"

/* Sets `probes` and `probe_count` from the finished shape. */
int probes_choose(struct layout *layout);

#endif
