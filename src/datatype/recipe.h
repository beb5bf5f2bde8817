/* A datatype's constructor calls, read back from the host MPI and listed with every type after
 * those it is made from. Whatever follows from a type's structure is one loop over that list, so
 * deep nesting needs no deep stack.
 */
#ifndef GPUMPI_DATATYPE_RECIPE_H
#define GPUMPI_DATATYPE_RECIPE_H

#include <stdbool.h>
#include <stddef.h>

#include "core/host.h"

struct recipe_step {
    MPI_Datatype handle;
    int combiner; /* MPI_COMBINER_NAMED for every predefined type */
    MPI_Count size, extent;
    /* The constructor's integer and address arguments, in the order of its parameters. A type that
     * is predefined or has no data has none, and no parts. */
    MPI_Count *arguments;
    size_t *parts; /* its datatype arguments, as indices of earlier steps */
    size_t part_count;
};

struct recipe {
    struct recipe_step *steps; /* The last is the type itself. */
    size_t count;
    /* Private to recipe.c. */
    size_t capacity;
};

/* Whether the type is one that a program cannot free. */
int recipe_is_predefined(MPI_Datatype handle, bool *predefined);

/* The handles in the steps are valid until recipe_free. Nothing is left to free after an error. */
int recipe_read(MPI_Datatype handle, struct recipe *recipe);
void recipe_free(struct recipe *recipe);

#endif
