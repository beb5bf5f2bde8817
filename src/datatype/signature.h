/* What follows from a type's sequence of basic types, whatever its displacements. */
#ifndef GPUMPI_DATATYPE_SIGNATURE_H
#define GPUMPI_DATATYPE_SIGNATURE_H

#include "datatype/recipe.h"

/* See datatype_element. */
MPI_Datatype signature_element(const struct recipe *recipe);

/* See datatype_gapless. The caller frees the new type. `*gapless` is left alone after an error. */
int signature_gapless(const struct recipe *recipe, MPI_Datatype *gapless);

#endif
