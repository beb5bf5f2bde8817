#include "io/external.h"

#include "core/error.h"
#include "datatype/recipe.h"

/* The lengths are those of the MPI standard. */
static bool number_keeps_length(MPI_Datatype number, size_t size)
{
    const struct {
        size_t bytes;
        MPI_Datatype numbers[8]; /* up to the first that is zeroed */
    } lengths[] = {
        {1,
         {MPI_BYTE, MPI_CHAR, MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_INT8_T, MPI_UINT8_T,
          MPI_CHARACTER}},
        {2, {MPI_SHORT, MPI_UNSIGNED_SHORT, MPI_INT16_T, MPI_UINT16_T}},
        {4, {MPI_INT, MPI_UNSIGNED, MPI_INT32_T, MPI_UINT32_T, MPI_INTEGER, MPI_LOGICAL}},
        {4, {MPI_FLOAT, MPI_REAL}},
        {8,
         {MPI_LONG_LONG, MPI_UNSIGNED_LONG_LONG, MPI_INT64_T, MPI_UINT64_T, MPI_AINT, MPI_OFFSET,
          MPI_COUNT}},
        {8, {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_C_FLOAT_COMPLEX, MPI_COMPLEX}},
        {16, {MPI_C_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX}},
    };
    for (size_t row = 0; row < sizeof lengths / sizeof *lengths; row++)
        for (const MPI_Datatype *each = lengths[row].numbers; *each; each++)
            if (*each == number)
                return lengths[row].bytes == size;
    return false;
}

int external_keeps_length(const struct datatype *type, bool *keeps)
{
    struct recipe recipe;
    *keeps = !type->predefined || number_keeps_length(type->handle, type->size);
    if (type->predefined)
        return 0;
    TRY(recipe_read(type->handle, &recipe));
    for (const struct recipe_step *step = recipe.steps; step < recipe.steps + recipe.count; step++)
        if (step->combiner == MPI_COMBINER_NAMED && step->size)
            *keeps &= number_keeps_length(step->handle, (size_t)step->size);
    recipe_free(&recipe);
    return 0;
}
