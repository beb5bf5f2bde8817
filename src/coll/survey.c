/* Finds where the blocks of a collective are. With describe.c, this is all that a host-only call
 * runs. */
#include "coll/collective.h"
#include "coll/slices.h"
#include "core/quirks.h"
#include "datatype/reduce.h"
#include "datatype/reduce_pair.h"

static bool arrays_are_host(const struct side *side)
{
    return !side->syntax || !side_varies(side) || side->length == 0 ||
           (memory_is_host(side->blocks.counts) && memory_is_host(side->blocks.displs) &&
            memory_is_host(side->blocks.types));
}

bool collective_arrays_are_host(const struct collective *c)
{
    return arrays_are_host(&c->send) && arrays_are_host(&c->recv);
}

static void note(struct collective *c, const void *at, MPI_Count count, MPI_Datatype type)
{
    if (count <= 0)
        return;
    if (view_would_be_host(at, count, type))
        c->on_host = true;
    else
        c->on_device = true;
}

/* A block that stays in place counts too: host MPIs read it and write it back. */
static bool is_touched(const struct side *side, int block)
{
    return side_count(side, block) > 0 &&
           (!side->neighbours || side->neighbours[block] != MPI_PROC_NULL);
}

static const char *address_of(const struct side *side, int block, MPI_Count unit)
{
    return (char *)((uintptr_t)side->blocks.buffer +
                    (uintptr_t)side_displacement(side, block) * (uintptr_t)unit);
}

/* Displacements may lead anywhere, so only blocks that adjoin share a question to the driver. */
static void survey_displaced(struct collective *c, const struct side *side)
{
    struct datatype *type;
    if (datatype_get(side->blocks.type, &type))
        c->on_host = c->on_device = true; /* Without the type's record, they could be anywhere. */
    if (!type)
        return;
    int first = 0;
    MPI_Count count = 0;
    for (int block = 0; block < side->length; block++) {
        if (!is_touched(side, block))
            continue;
        if (side_displacement(side, block) != side_displacement(side, first) + count) {
            note(c, address_of(side, first, type->extent), count, side->blocks.type);
            first = block;
            count = 0;
        }
        count += side_count(side, block);
    }
    note(c, address_of(side, first, type->extent), count, side->blocks.type);
    datatype_release(type);
}

/* The host MPI complains of an array that is a null pointer. */
static void survey_side(struct collective *c, const struct side *side)
{
    const struct blocks *blocks = &side->blocks;
    if (!side->syntax || side->length == 0)
        return;
    if (!side_varies(side)) {
        note(c, blocks->buffer, blocks->count * side->length, blocks->type);
    } else if (!blocks->counts || (side->syntax->displs && !blocks->displs)) {
        return;
    } else if (side->syntax->types) {
        for (int block = 0; blocks->types && block < side->length; block++)
            if (is_touched(side, block))
                note(c, address_of(side, block, 1), side_count(side, block), blocks->types[block]);
    } else if (side->syntax->displs) {
        survey_displaced(c, side);
    } else {
        MPI_Count total = 0;
        for (int block = 0; block < side->length; block++)
            total += side_count(side, block);
        note(c, blocks->buffer, total, blocks->type);
    }
}

void collective_survey(struct collective *c)
{
    if (c->pattern == PATTERN_REDUCE_SCATTER && side_varies(&c->send) && c->send.blocks.counts)
        c->recv.blocks.count = side_count(&c->send, c->comm->rank);
    survey_side(c, &c->send);
    if (!c->in_place)
        survey_side(c, &c->recv);
}

/* Negative for counts that are invalid. */
static MPI_Count total_count(const struct collective *c, const struct side *side)
{
    MPI_Count total = 0;
    if (!side_varies(side))
        return __builtin_mul_overflow(side->blocks.count,
                                      collective_has_one_block(c) ? 1 : c->comm->size, &total)
                   ? -1
                   : total;
    for (int block = 0; side->blocks.counts && block < side->length; block++)
        if (side_count(side, block) < 0 ||
            __builtin_add_overflow(total, side_count(side, block), &total))
            return -1;
    return total;
}

size_t collective_common_bytes(const struct collective *c)
{
    const struct side *side =
        !c->send.syntax || (c->pattern == PATTERN_ALLGATHER && side_varies(&c->recv)) ? &c->recv
                                                                                      : &c->send;
    struct datatype *type;
    size_t bytes;
    MPI_Count count = side->syntax && collective_has_common_sizes(c) && arrays_are_host(side)
                          ? total_count(c, side)
                          : 0;
    if (count <= 0 || datatype_get(side->blocks.type, &type) || !type)
        return 0;
    bool overflows = __builtin_mul_overflow(type->size, count, &bytes);
    datatype_release(type);
    return overflows ? 0 : bytes;
}

size_t collective_own_bytes(const struct collective *c)
{
    size_t totals[HALVES] = {0};
    for (enum half half = 0; half < HALVES; half++)
        for (int block = 0; block < collective_side(c, half)->length; block++)
            totals[half] += side_bytes(c, collective_side(c, half), block);
    return larger(totals[SENDING], totals[RECEIVING]);
}

bool collective_mispairs_repeats(const struct collective *c)
{
    return c->pattern == PATTERN_NEIGHBOR_ALLTOALL &&
           (quirks.repeated_neighbours_misordered ||
            (quirks.nonblocking_grid_neighbours_misordered && c->comm->is_cartesian &&
             c->function->form != CALL_BLOCKING));
}

bool collective_lacks_kernel(const struct collective *c)
{
    struct reduction reduction;
    return collective_reduces(c) &&
           !(c->send.syntax && reduction_find(c->op, c->send.blocks.type, &reduction));
}

bool collective_reduces_padded_pairs(const struct collective *c)
{
    return collective_reduces(c) && c->send.syntax &&
           reduce_pair_applies(c->op, c->send.blocks.type);
}

bool collective_is_divisible(const struct collective *c)
{
    struct datatype *type;
    if (c->root < 0 || c->root >= c->comm->size)
        return false;
    if (!collective_reduces(c))
        return true;
    if (!c->send.syntax || op_is_user_defined(c->op) || datatype_get(c->send.blocks.type, &type) ||
        !type)
        return false;
    bool is_plain = type->predefined && type->size && SLICE_GRAIN % type->size == 0 &&
                    (MPI_Count)type->size == type->extent;
    datatype_release(type);
    is_plain = is_plain || collective_reduces_padded_pairs(c);
    return is_plain && (!collective_lacks_kernel(c) || op_suits_host(c->op, c->send.blocks.type));
}
