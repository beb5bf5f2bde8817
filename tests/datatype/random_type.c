/* Random nested datatypes. Most do not overlap themselves, so that they can be received into. */
#include <stdlib.h>

#include "sample.h"

enum {
    MOST_BLOCKS = 12,
    MOST_DIMENSIONS = 3,
    LARGEST_EXTENT = 1 << 14 /* A type that has grown past this is not repeated again. */
};

/* Each constructor exists for int and for MPI_Count arguments. */
#if MPI_VERSION >= 4
#define EITHER(seed, name, small, large)                                                           \
    (random_between(seed, 0, 3) ? MPI_Type_##name small : MPI_Type_##name##_c large)
#else
#define EITHER(seed, name, small, large) (random_between(seed, 0, 3), (void)MPI_Type_##name small)
#endif

int random_between(uint64_t *seed, int low, int high)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return low + (int)((*seed >> 33) % (uint64_t)(high - low + 1));
}

static bool one_in(uint64_t *seed, int chances)
{
    return random_between(seed, 1, chances) == 1;
}

/* Distance at which two of the type cannot overlap. */
static MPI_Aint room_for(MPI_Datatype type)
{
    MPI_Aint bound = 0;
    MPI_Aint extent = 0;
    MPI_Aint true_extent = 0;
    MPI_Type_get_extent(type, &bound, &extent);
    MPI_Type_get_true_extent(type, &bound, &true_extent);
    return labs(extent) > true_extent ? labs(extent) : true_extent;
}

static MPI_Datatype random_predefined(uint64_t *seed)
{
    /* Open MPI 5.0.11 itself packs the wrong bytes of some types made of resized complex doubles.
     */
    MPI_Datatype wide = test_mpi_is("Open MPI 5") ? MPI_FLOAT : MPI_C_DOUBLE_COMPLEX;
    MPI_Datatype types[] = {MPI_CHAR,      MPI_SHORT,      MPI_INT,       MPI_DOUBLE,
                            MPI_DOUBLE,    wide,           MPI_FLOAT_INT, MPI_LONG_INT,
                            MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_2INT};
    return types[random_between(seed, 0, LENGTH(types) - 1)];
}

static MPI_Datatype random_vector(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int count = random_between(seed, 1, MOST_BLOCKS);
    int length = random_between(seed, 1, 4);
    int stride = length + random_between(seed, 0, 3);
    MPI_Aint bytes = length * room_for(part) + random_between(seed, 0, 9);
    /* Open MPI 4.1 and 5.0 take a stride of -1 byte to mean the type's own extent. */
    int sign = one_in(seed, 4) && stride > 1 && bytes > 1 ? -1 : 1;
    if (one_in(seed, 2))
        EITHER(seed, vector, (count, length, sign * stride, part, &type),
               (count, length, sign * stride, part, &type));
    else
        EITHER(seed, create_hvector, (count, length, sign * bytes, part, &type),
               (count, length, sign * bytes, part, &type));
    return type;
}

struct blocks {
    int count;
    int lengths[MOST_BLOCKS], places[MOST_BLOCKS];
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Count large_lengths[MOST_BLOCKS], large_places[MOST_BLOCKS];
    MPI_Count large_addresses[MOST_BLOCKS];
};

/* Blocks in slots of `room` bytes an element: in order or shuffled, evenly spaced or not. */
static struct blocks random_blocks(uint64_t *seed, int count, bool one_length, MPI_Aint room)
{
    struct blocks blocks = {.count = count};
    bool even = one_in(seed, 3);
    bool shuffled = one_in(seed, 3);
    int length = random_between(seed, 1, 3);
    int slot = length + random_between(seed, 0, 2);
    int period = random_between(seed, 2, 4);
    int place = random_between(seed, -5, 5);
    int places[MOST_BLOCKS];
    for (int i = 0; i < count; i++) {
        int other = shuffled ? random_between(seed, 0, i) : i;
        place += slot + (even ? i % period == 0 : random_between(seed, 0, 2));
        places[i] = place;
        places[i] = places[other];
        places[other] = place;
    }
    for (int i = 0; i < count; i++) {
        blocks.lengths[i] = one_length || even ? length : random_between(seed, i == 0, slot);
        blocks.places[i] = places[i];
        blocks.addresses[i] = places[i] * room;
        blocks.large_lengths[i] = blocks.lengths[i];
        blocks.large_places[i] = blocks.places[i];
        blocks.large_addresses[i] = blocks.addresses[i];
    }
    return blocks;
}

static MPI_Datatype random_indexed(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int form = random_between(seed, 0, 3);
    int count = random_between(seed, 1, MOST_BLOCKS);
    struct blocks b = random_blocks(seed, count, form >= 2, room_for(part) + form / 3);
    if (form == 0)
        EITHER(seed, indexed, (count, b.lengths, b.places, part, &type),
               (count, b.large_lengths, b.large_places, part, &type));
    else if (form == 1)
        EITHER(seed, create_hindexed, (count, b.lengths, b.addresses, part, &type),
               (count, b.large_lengths, b.large_addresses, part, &type));
    else if (form == 2)
        EITHER(seed, create_indexed_block, (count, b.lengths[0], b.places, part, &type),
               (count, b.lengths[0], b.large_places, part, &type));
    else
        EITHER(seed, create_hindexed_block, (count, b.lengths[0], b.addresses, part, &type),
               (count, b.lengths[0], b.large_addresses, part, &type));
    return type;
}

static MPI_Datatype random_struct(uint64_t *seed, const MPI_Datatype *choices, int choice_count)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Datatype parts[MOST_BLOCKS];
    int count = random_between(seed, 1, 5);
    MPI_Aint room = 0;
    for (int i = 0; i < count; i++) {
        parts[i] = choices[random_between(seed, 0, choice_count - 1)];
        room = room_for(parts[i]) > room ? room_for(parts[i]) : room;
    }
    struct blocks b = random_blocks(seed, count, false, room);
    for (int i = 0; i < count; i++) {
        MPI_Aint first = 0;
        MPI_Aint length = 0;
        int size = 0;
        MPI_Type_size(parts[i], &size);
        if (size)
            MPI_Type_get_true_extent(parts[i], &first, &length);
        b.large_addresses[i] = b.addresses[i] -= first;
    }
    EITHER(seed, create_struct, (count, b.lengths, b.addresses, parts, &type),
           (count, b.large_lengths, b.large_addresses, parts, &type));
    return type;
}

static MPI_Datatype random_subarray(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int dimensions = random_between(seed, 1, MOST_DIMENSIONS);
    int order = one_in(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int small[3][MOST_DIMENSIONS];
    MPI_Count large[3][MOST_DIMENSIONS];
    for (int i = 0; i < dimensions; i++) {
        large[0][i] = small[0][i] = random_between(seed, 1, 5);
        large[1][i] = small[1][i] = random_between(seed, 1, small[0][i]);
        large[2][i] = small[2][i] = random_between(seed, 0, small[0][i] - small[1][i]);
    }
    EITHER(seed, create_subarray, (dimensions, small[0], small[1], small[2], order, part, &type),
           (dimensions, large[0], large[1], large[2], order, part, &type));
    (void)large;
    return type;
}

static MPI_Datatype random_darray(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int dimensions = random_between(seed, 1, MOST_DIMENSIONS);
    int order = one_in(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[MOST_DIMENSIONS];
    int ways[MOST_DIMENSIONS];
    int lengths[MOST_DIMENSIONS];
    int grid[MOST_DIMENSIONS];
    MPI_Count large[MOST_DIMENSIONS];
    int ranks = 1;
    for (int i = 0; i < dimensions; i++) {
        int choices[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
        ways[i] = choices[random_between(seed, 0, 2)];
        grid[i] = ways[i] == MPI_DISTRIBUTE_NONE ? 1 : random_between(seed, 1, 3);
        lengths[i] = random_between(seed, 1, 3);
        /* Every rank gets some of the array. */
        large[i] = sizes[i] = (grid[i] - 1) * lengths[i] + random_between(seed, 1, lengths[i]) +
                              (ways[i] == MPI_DISTRIBUTE_CYCLIC ? random_between(seed, 0, 9) : 0);
        if (one_in(seed, 3))
            lengths[i] = MPI_DISTRIBUTE_DFLT_DARG;
        ranks *= grid[i];
    }
    int rank = random_between(seed, 0, ranks - 1);
    EITHER(seed, create_darray,
           (ranks, rank, dimensions, sizes, ways, lengths, grid, order, part, &type),
           (ranks, rank, dimensions, large, ways, lengths, grid, order, part, &type));
    (void)large;
    return type;
}

static MPI_Datatype random_resized(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Aint bound = random_between(seed, -16, 16);
    MPI_Aint extent = room_for(part) + random_between(seed, 0, 16);
    if (one_in(seed, 6))
        extent = random_between(seed, 1, 16); /* interleaves, or overlaps */
    EITHER(seed, create_resized, (part, bound, extent, &type), (part, bound, extent, &type));
    return type;
}

static MPI_Datatype random_layer(uint64_t *seed, const MPI_Datatype *made, int made_count)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Datatype part = made[made_count - 1];
    int count = random_between(seed, 1, 4);
    switch (random_between(seed, 0, room_for(part) > LARGEST_EXTENT ? 1 : 10)) {
    case 0:
        MPI_Type_dup(part, &type);
        return type;
    case 1:
        return random_resized(seed, part);
    case 2:
        EITHER(seed, contiguous, (count, part, &type), (count, part, &type));
        return type;
    case 3:
    case 4:
        return random_vector(seed, part);
    case 5:
    case 6:
        return random_indexed(seed, part);
    case 7:
        return random_subarray(seed, part);
    case 8:
        return random_darray(seed, part);
    default:
        return random_struct(seed, made, made_count);
    }
}

static MPI_Datatype random_empty(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int way = random_between(seed, 0, 5);
    if (way == 0)
        MPI_Type_contiguous(0, part, &type);
    else if (way <= 2)
        MPI_Type_vector(way == 1 ? 0 : 3, way == 1 ? 3 : 0, 4, part, &type);
    else if (way == 3)
        MPI_Type_indexed(2, (int[]){0, 0}, (int[]){7, -2}, part, &type);
    else if (way == 4)
        MPI_Type_create_struct(0, (int[]){1}, (MPI_Aint[]){8}, &part, &type);
    else /* The last of three ranks gets nothing of two elements. */
        MPI_Type_create_darray(3, 2, 1, (int[]){2}, (int[]){MPI_DISTRIBUTE_BLOCK},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){3}, MPI_ORDER_C, MPI_INT,
                               &type);
    return type;
}

/* An empty type with an extent, repeated, far to one side of `part`. */
static MPI_Datatype beside_nothing(uint64_t *seed, MPI_Datatype part)
{
    MPI_Datatype empty = random_empty(seed, part), wide, several, type;
    MPI_Type_create_resized(empty, 0, 4, &wide);
    MPI_Type_vector(3, 1, 1, wide, &several);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){random_between(seed, -900, 900), 0},
                           (MPI_Datatype[]){one_in(seed, 2) ? empty : several, part}, &type);
    MPI_Type_free(&empty);
    MPI_Type_free(&wide);
    MPI_Type_free(&several);
    return type;
}

static MPI_Datatype degenerate_layer(uint64_t *seed, const MPI_Datatype *made, int made_count)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Datatype part = made[made_count - 1];
    switch (random_between(seed, 0, 11)) {
    case 0:
        return random_empty(seed, part);
    case 1:
    case 2:
        return beside_nothing(seed, part);
    case 3:
        MPI_Type_create_resized(part, 0, 0, &type);
        return type;
    case 4:
        MPI_Type_create_resized(part, 0, -room_for(part) - 2, &type);
        return type;
    case 5:
        MPI_Type_create_hvector(2, 1, 0, part, &type);
        return type;
    case 6:
    case 7:
        return random_struct(seed, made, made_count);
    case 8:
        return random_indexed(seed, part);
    case 9:
        return random_resized(seed, part);
    default:
        return random_vector(seed, part);
    }
}

static MPI_Datatype stack_layers(uint64_t *seed, int depth, MPI_Datatype element,
                                 MPI_Datatype (*layer)(uint64_t *, const MPI_Datatype *, int))
{
    enum {
        ELEMENTS = 2
    };
    int count = ELEMENTS + random_between(seed, 1, depth);
    MPI_Datatype *made = test_alloc((size_t)count * sizeof(MPI_Datatype));
    for (int i = 0; i < count; i++)
        made[i] = i >= ELEMENTS                  ? layer(seed, made, i)
                  : element == MPI_DATATYPE_NULL ? random_predefined(seed)
                                                 : element;
    MPI_Datatype type = made[count - 1];
    MPI_Type_commit(&type);
    for (int i = ELEMENTS; i < count - 1; i++)
        MPI_Type_free(&made[i]);
    free((void *)made);
    return type;
}

MPI_Datatype random_type(uint64_t *seed, int depth, MPI_Datatype element)
{
    return stack_layers(seed, depth, element, random_layer);
}

MPI_Datatype random_degenerate_type(uint64_t *seed, int depth)
{
    return stack_layers(seed, depth, MPI_INT, degenerate_layer);
}

MPI_Datatype nested_type(int depth)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_INT, &type);
    for (int level = 1; level <= depth; level++) {
        MPI_Datatype inner = type;
        MPI_Type_create_struct(2, (int[]){1, 1 + level % 2}, (MPI_Aint[]){0, (MPI_Aint)16 * level},
                               (MPI_Datatype[]){inner, MPI_INT}, &type);
        MPI_Type_free(&inner);
    }
    return type;
}
