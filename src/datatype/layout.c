/* Gives each of MPI's type constructors its meaning as repetitions and sequences. */
#include "datatype/layout.h"

#include "datatype/grow.h"
#include "datatype/normal.h"
#include "datatype/probe.h"

struct builder {
    const struct recipe *recipe;
    struct layout *layout;
    struct piece *pieces; /* of the steps so far */
    struct piece_sequence sequence;
};

static MPI_Count part_extent(const struct builder *builder, const struct recipe_step *step,
                             size_t part)
{
    return builder->recipe->steps[step->parts[part]].extent;
}

/* `length` of the step's part, side by side. */
static int build_block(struct builder *builder, const struct recipe_step *step, size_t part,
                       MPI_Count length, struct piece *block)
{
    *block = builder->pieces[step->parts[part]];
    return piece_repeat(builder->layout, block, length, part_extent(builder, step, part));
}

static int add_at(struct builder *builder, struct piece piece, MPI_Count displacement)
{
    piece.displacement += displacement;
    return piece_sequence_add(builder->layout, &builder->sequence, piece);
}

/* Of the predefined types, only a pair whose value is narrower than its index has a gap inside. */
static int build_predefined(struct builder *builder, const struct recipe_step *step,
                            struct piece *piece)
{
    *piece = (struct piece){0, (size_t)step->size, NO_NODE};
    if (step->handle != MPI_SHORT_INT)
        return 0;
    TRY(add_at(builder, (struct piece){0, sizeof(short), NO_NODE}, 0));
    TRY(add_at(builder, (struct piece){0, sizeof(int), NO_NODE}, _Alignof(int)));
    return piece_sequence_join(builder->layout, &builder->sequence, piece);
}

/* Arguments: count, block length, stride. */
static int build_vector(struct builder *builder, const struct recipe_step *step, MPI_Count unit,
                        struct piece *piece)
{
    TRY(build_block(builder, step, 0, step->arguments[1], piece));
    return piece_repeat(builder->layout, piece, step->arguments[0], step->arguments[2] * unit);
}

/* Arguments: count, one block length or `count` of them, displacements. */
static int build_list(struct builder *builder, const struct recipe_step *step, struct piece *piece)
{
    int combiner = step->combiner;
    bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_bytes = combiner != MPI_COMBINER_INDEXED && combiner != MPI_COMBINER_INDEXED_BLOCK;
    size_t count = (size_t)step->arguments[0];
    const MPI_Count *lengths = step->arguments + 1;
    const MPI_Count *displacements = lengths + (one_length ? 1 : count);
    MPI_Count unit = in_bytes ? 1 : part_extent(builder, step, 0);
    builder->layout->addressed |= in_bytes;
    for (size_t i = 0; i < count; i++) {
        struct piece block;
        TRY(build_block(builder, step, combiner == MPI_COMBINER_STRUCT ? i : 0,
                        lengths[one_length ? 0 : i], &block));
        TRY(add_at(builder, block, displacements[i] * unit));
    }
    return piece_sequence_join(builder->layout, &builder->sequence, piece);
}

/* The dimension that varies `rank`th fastest. */
static MPI_Count dimension_at(MPI_Count rank, MPI_Count dimensions, MPI_Count order)
{
    return order == MPI_ORDER_C ? dimensions - 1 - rank : rank;
}

/* Arguments: dimensions, sizes, subsizes, starts, order. */
static int build_subarray(struct builder *builder, const struct recipe_step *step,
                          struct piece *piece)
{
    MPI_Count dimensions = step->arguments[0];
    const MPI_Count *sizes = step->arguments + 1;
    const MPI_Count *subsizes = sizes + dimensions;
    const MPI_Count *starts = subsizes + dimensions;
    MPI_Count stride = part_extent(builder, step, 0);
    *piece = builder->pieces[step->parts[0]];
    for (MPI_Count i = 0; i < dimensions; i++) {
        MPI_Count dimension = dimension_at(i, dimensions, starts[dimensions]);
        TRY(piece_repeat(builder->layout, piece, subsizes[dimension], stride));
        piece->displacement += starts[dimension] * stride;
        stride *= sizes[dimension];
    }
    return 0;
}

/* One dimension of a distributed array: blocks of `length` dealt out to `processes` in turn. */
struct deal {
    MPI_Count size, length, processes, coordinate, stride;
};

static int build_deal(struct builder *builder, struct deal deal, struct piece *piece)
{
    MPI_Count first = deal.coordinate * deal.length;
    MPI_Count round = deal.processes * deal.length;
    MPI_Count left = deal.size > first ? deal.size - first : 0;
    MPI_Count whole_blocks = (left + round - deal.length) / round;
    MPI_Count rest = left > whole_blocks * round ? left - whole_blocks * round : 0;
    struct piece blocks = *piece;
    struct piece last = *piece;
    TRY(piece_repeat(builder->layout, &blocks, deal.length, deal.stride));
    TRY(piece_repeat(builder->layout, &blocks, whole_blocks, round * deal.stride));
    TRY(piece_repeat(builder->layout, &last, rest, deal.stride));
    TRY(add_at(builder, blocks, first * deal.stride));
    TRY(add_at(builder, last, (first + whole_blocks * round) * deal.stride));
    return piece_sequence_join(builder->layout, &builder->sequence, piece);
}

/* Arguments: processes, rank, dimensions, sizes, distributions, block lengths, grid, order. */
static int build_darray(struct builder *builder, const struct recipe_step *step,
                        struct piece *piece)
{
    MPI_Count dimensions = step->arguments[2];
    const MPI_Count *sizes = step->arguments + 3;
    const MPI_Count *distributions = sizes + dimensions;
    const MPI_Count *lengths = distributions + dimensions;
    const MPI_Count *grid = lengths + dimensions;
    MPI_Count stride = part_extent(builder, step, 0);
    *piece = builder->pieces[step->parts[0]];
    for (MPI_Count i = 0; i < dimensions; i++) {
        MPI_Count dimension = dimension_at(i, dimensions, grid[dimensions]);
        MPI_Count rank = step->arguments[1];
        for (MPI_Count later = dimension + 1; later < dimensions; later++)
            rank /= grid[later]; /* The process grid is row-major in either order. */
        struct deal deal = {sizes[dimension], lengths[dimension], grid[dimension],
                            rank % grid[dimension], stride};
        if (distributions[dimension] == MPI_DISTRIBUTE_NONE)
            deal = (struct deal){deal.size, deal.size, 1, 0, stride};
        else if (deal.length == MPI_DISTRIBUTE_DFLT_DARG)
            deal.length = distributions[dimension] == MPI_DISTRIBUTE_CYCLIC
                              ? 1
                              : (deal.size + deal.processes - 1) / deal.processes;
        TRY(build_deal(builder, deal, piece));
        stride *= deal.size;
    }
    return 0;
}

static int build_step(struct builder *builder, const struct recipe_step *step, struct piece *piece)
{
    *piece = EMPTY_PIECE;
    if (step->size == 0)
        return 0;
    switch (step->combiner) {
    case MPI_COMBINER_NAMED:
        return build_predefined(builder, step, piece);
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return build_block(builder, step, 0, 1, piece);
    case MPI_COMBINER_CONTIGUOUS:
        return build_block(builder, step, 0, step->arguments[0], piece);
    case MPI_COMBINER_VECTOR:
        return build_vector(builder, step, part_extent(builder, step, 0), piece);
    case MPI_COMBINER_HVECTOR:
        return build_vector(builder, step, 1, piece);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return build_list(builder, step, piece);
    case MPI_COMBINER_SUBARRAY:
        return build_subarray(builder, step, piece);
    case MPI_COMBINER_DARRAY:
        return build_darray(builder, step, piece);
    default:
        return fail(MPI_ERR_TYPE,
                    "datatype: its constructor (combiner %d) is unknown to gpumpi; describe the "
                    "data with a standard constructor",
                    step->combiner);
    }
}

static int build(struct builder *builder)
{
    const struct recipe *recipe = builder->recipe;
    struct layout *layout = builder->layout;
    for (size_t i = 0; i < recipe->count; i++) {
        const struct recipe_step *step = &recipe->steps[i];
        TRY(build_step(builder, step, &builder->pieces[i]));
        if (builder->pieces[i].bytes != (size_t)step->size)
            return fail(MPI_ERR_TYPE,
                        "datatype: the host MPI gives a size of %lld bytes to a constructor whose "
                        "arguments describe %zu; describe the data with another constructor",
                        (long long)step->size, builder->pieces[i].bytes);
    }
    layout->one = layout->several = builder->pieces[recipe->count - 1];
    TRY(piece_repeat(layout, &layout->several, 2, recipe->steps[recipe->count - 1].extent));
    return probes_choose(layout);
}

int layout_build(const struct recipe *recipe, struct layout **layout)
{
    struct layout *made = calloc(1, sizeof *made);
    struct piece *pieces = calloc(recipe->count, sizeof *pieces);
    struct builder builder = {.recipe = recipe, .layout = made, .pieces = pieces};
    int error = made && pieces ? build(&builder) : fail_no_memory();
    if (error)
        layout_free(made);
    else
        *layout = made;
    free(pieces);
    free(builder.sequence.pieces);
    return error;
}

void layout_free(struct layout *layout)
{
    if (!layout)
        return;
    free(layout->nodes);
    free(layout->entries);
    free(layout->probes);
    free(layout);
}
