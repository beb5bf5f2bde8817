/* What gpumpi knows of the representation external32. */
#ifndef GPUMPI_IO_EXTERNAL_H
#define GPUMPI_IO_EXTERNAL_H

#include "datatype/datatype.h"

/* Whether every number of the type is known to be as long there as in memory. Hosts misreport the
 * lengths of the others, or abort when asked, and each places such data in its own way. */
int external_keeps_length(const struct datatype *type, bool *keeps);

#endif
