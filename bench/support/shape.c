#include "shape.h"

enum {
    ROWS = 32
};

const struct shape_words shape_words[SHAPE_COUNT] = {
    [SHAPE_BYTES] = {"", "", 8},
    [SHAPE_ROWS] = {"-rows", " of 32 rows with gaps", 256},
    [SHAPE_STRUCT] = {"-struct", " of structs of ints and doubles", 16},
    [SHAPE_PAIR] = {"-pair", " of MPI_FLOAT_INT", 8},
    [SHAPE_PACKED] = {"-packed", " of MPI_PACKED", 8},
    [SHAPE_FLOATS] = {"", "", 8},
};

static struct shape without_gaps(enum shape_kind kind, MPI_Datatype type, size_t bytes)
{
    int size;
    MPI_Type_size(type, &size);
    size_t count = (bytes + size - 1) / size;
    return (struct shape){type, (int)count, count * size, count * size, kind};
}

static struct shape make_rows(size_t bytes)
{
    int floats = (int)((bytes + ROWS * sizeof(float) - 1) / (ROWS * sizeof(float)));
    struct shape shape = {.count = 1, .row = floats * sizeof(float), .kind = SHAPE_ROWS};
    shape.span = shape.row * 2 * ROWS;
    MPI_Datatype vector;
    MPI_Type_vector(ROWS, floats, 2 * floats, MPI_FLOAT, &vector);
    MPI_Type_create_resized(vector, 0, (MPI_Aint)shape.span, &shape.type);
    MPI_Type_free(&vector);
    MPI_Type_commit(&shape.type);
    return shape;
}

static MPI_Datatype make_struct(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 2 * sizeof(int)},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    return type;
}

struct shape shape_make(enum shape_kind kind, size_t bytes)
{
    switch (kind) {
    case SHAPE_ROWS:
        return make_rows(bytes);
    case SHAPE_STRUCT:
        return without_gaps(kind, make_struct(), bytes);
    case SHAPE_PAIR:
        return without_gaps(kind, MPI_FLOAT_INT, bytes);
    case SHAPE_PACKED:
        return without_gaps(kind, MPI_PACKED, bytes);
    case SHAPE_FLOATS:
        return without_gaps(kind, MPI_FLOAT, bytes);
    default:
        return without_gaps(kind, MPI_BYTE, bytes);
    }
}

void shape_free(struct shape *shape)
{
    if (shape->kind == SHAPE_ROWS || shape->kind == SHAPE_STRUCT)
        MPI_Type_free(&shape->type);
}
