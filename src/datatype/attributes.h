/* On a host with the quirk `dying_types_are_opaque`, a type cannot be analysed inside its own
 * delete callbacks, whichever call runs them. So one that has attributes keeps its record after
 * MPI_Type_free. An attribute of gpumpi's, older than the program's and so deleted last, ends it.
 */
#ifndef GPUMPI_DATATYPE_ATTRIBUTES_H
#define GPUMPI_DATATYPE_ATTRIBUTES_H

#include <stdbool.h>

#include "core/host.h"

void attributes_start(void);

/* Call before the program sets an attribute on the type. */
void attributes_expect(MPI_Datatype handle);

/* Whether the type has gpumpi's attribute. */
bool attributes_keep_record(MPI_Datatype handle);

#endif
