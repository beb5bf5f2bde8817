/* Types of bytes with the layout of another type. */
#include <limits.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "datatype/record.h"

/* Hosts pack these member by member, or leave out their padding. */
static bool carries_any_bytes(MPI_Datatype element)
{
    const MPI_Datatype unfit[] = {
        MPI_DATATYPE_NULL,
        MPI_LONG_DOUBLE,
        MPI_C_LONG_DOUBLE_COMPLEX,
        MPI_CXX_LONG_DOUBLE_COMPLEX,
        MPI_FLOAT_INT,
        MPI_DOUBLE_INT,
        MPI_LONG_INT,
        MPI_SHORT_INT,
        MPI_LONG_DOUBLE_INT,
    };
    for (size_t index = 0; index < sizeof unfit / sizeof(MPI_Datatype); index++)
        if (element == unfit[index])
            return false;
    return true;
}

/* The members of a struct type under construction. A piece takes two if its count is no int. */
struct byte_members {
    int count;
    int *lengths;
    MPI_Aint *displacements;
    MPI_Datatype *types;
    bool *owned;
};

static void add_member(struct byte_members *members, MPI_Datatype type, size_t copies,
                       ptrdiff_t displacement, bool owned)
{
    members->lengths[members->count] = (int)copies;
    members->displacements[members->count] = displacement;
    members->owned[members->count] = owned;
    members->types[members->count++] = type;
}

/* `nodes` has the type of each node so far, whose extent is the node's stride. */
static int add_piece(struct byte_members *members, const struct layout *layout,
                     const MPI_Datatype *nodes, struct piece piece)
{
    bool is_run = piece.node == NO_NODE;
    MPI_Datatype unit = is_run ? MPI_BYTE : nodes[piece.node];
    size_t copies = is_run ? piece.bytes : piece.bytes / layout->nodes[piece.node].size;
    ptrdiff_t stride = is_run ? 1 : layout->nodes[piece.node].stride;
    size_t rest = copies % INT_MAX;
    if (copies >= INT_MAX) {
        MPI_Datatype many;
        TRY(host.Type_contiguous(INT_MAX, unit, &many));
        add_member(members, many, copies / INT_MAX, piece.displacement, true);
    }
    add_member(members, unit, rest, piece.displacement + (ptrdiff_t)(copies - rest) * stride,
               false);
    return 0;
}

static int join(struct byte_members *members, MPI_Aint lower_bound, MPI_Aint extent,
                MPI_Datatype *type)
{
    MPI_Datatype joined;
    TRY(host.Type_create_struct(members->count, members->lengths, members->displacements,
                                members->types, &joined));
    int error = host.Type_create_resized(joined, lower_bound, extent, type);
    host.Type_free(&joined);
    return error;
}

static int make_type(const struct layout *layout, const MPI_Datatype *nodes,
                     const struct entry *entries, size_t count, struct span bounds,
                     MPI_Datatype *type)
{
    struct byte_members members = {.lengths = calloc(2 * count, sizeof(int)),
                                   .displacements = calloc(2 * count, sizeof(MPI_Aint)),
                                   .types = calloc(2 * count, sizeof(MPI_Datatype)),
                                   .owned = calloc(2 * count, sizeof(bool))};
    int error = count < INT_MAX / 2 && members.lengths && members.displacements && members.types &&
                        members.owned
                    ? 0
                    : fail_no_memory();
    for (size_t index = 0; index < count && !error; index++)
        error = add_piece(&members, layout, nodes, entries[index].piece);
    if (!error)
        error = join(&members, bounds.low, bounds.high - bounds.low, type);
    for (int index = 0; index < members.count; index++)
        if (members.owned[index])
            host.Type_free(&members.types[index]);
    free(members.lengths);
    free(members.displacements);
    free((void *)members.types);
    free(members.owned);
    return error;
}

/* A node comes after those that it is made of. */
static int make_bytewise(const struct datatype *type, const struct layout *layout,
                         MPI_Datatype *bytewise)
{
    MPI_Datatype *nodes = calloc(layout->node_count + 1, sizeof(MPI_Datatype));
    size_t made = 0;
    int error = nodes ? 0 : fail_no_memory();
    for (; !error && made < layout->node_count; made += !error) {
        const struct layout_node *node = &layout->nodes[made];
        error = make_type(layout, nodes, &layout->entries[node->first_entry], node->entry_count,
                          (struct span){0, node->stride}, &nodes[made]);
    }
    if (!error)
        error =
            make_type(layout, nodes, &(struct entry){.piece = layout->one}, 1,
                      (struct span){type->lower_bound, type->lower_bound + type->extent}, bytewise);
    while (made)
        host.Type_free(&nodes[--made]);
    free((void *)nodes);
    return error ? error : host.Type_commit(bytewise);
}

MPI_Datatype datatype_learn_bytewise(struct datatype *type)
{
    MPI_Datatype element, bytewise = type->handle;
    const struct layout *layout;
    job_lock();
    if (type->bytewise == MPI_DATATYPE_NULL) {
        if (type->size && datatype_element(type, &element) == 0 && !carries_any_bytes(element) &&
            (datatype_layout(type, &layout) != 0 || make_bytewise(type, layout, &bytewise) != 0))
            bytewise = type->handle;
        type->bytewise = bytewise;
    }
    job_unlock();
    return type->bytewise;
}
