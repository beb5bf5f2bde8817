/* Makes a descriptor independent of the call that it describes, and checks it. */
#include <string.h>

#include "coll/collective.h"
#include "datatype/reduce.h"

static void fetch_array(struct call *call, const char *name, const void **array, size_t width,
                        int length, bool all)
{
    if (!name || !*array || length == 0)
        return;
    if (!memory_is_host(*array)) {
        call_array(call, (struct array_arg){name, (void **)array, width}, length, ACCESS_READ);
    } else if (all) {
        void *copy = call_scratch(call, NULL, length * width).at;
        if (copy)
            *array = memcpy(copy, *array, length * width);
    }
}

static void fetch_side(struct call *call, struct side *side, struct blocks *argument, bool all)
{
    const struct blocks_syntax *syntax = side->syntax;
    struct blocks *blocks = &side->blocks;
    if (!syntax || !side_varies(side))
        return;
    fetch_array(call, syntax->counts, &blocks->counts, syntax->count_width, side->length, all);
    fetch_array(call, syntax->displs, &blocks->displs, syntax->displ_width, side->length, all);
    fetch_array(call, syntax->types, (const void **)&blocks->types, sizeof(MPI_Datatype),
                side->length, all);
    argument->counts = blocks->counts;
    argument->displs = blocks->displs;
    argument->types = blocks->types;
}

void collective_fetch_arrays(struct collective *c, struct call *call, struct coll_args *args,
                             bool all)
{
    /* MPICH takes a call with one buffer for aliased only if it has one array of counts too. */
    bool one_array = args->send.counts == args->recv.counts;
    fetch_side(call, &c->recv, &args->recv, all);
    if (c->send.syntax == c->recv.syntax)
        c->send.blocks = c->recv.blocks;
    else
        fetch_side(call, &c->send, &args->send, all);
    if (one_array && c->pattern == PATTERN_ALLTOALL)
        args->send.counts = args->recv.counts;
}

static void imply_displacements(struct call *call, struct side *side)
{
    MPI_Count *starts = (MPI_Count *)call_scratch(call, NULL, side->length * sizeof *starts).at;
    MPI_Count total = 0;
    for (int block = 0; starts && block < side->length; block++) {
        starts[block] = total;
        total += side_count(side, block);
    }
    side->starts = starts;
}

/* The type of an empty block of a `w` form may be anything. */
static bool hold_each_type(struct call *call, struct side *side)
{
    size_t bytes = side->length * sizeof(struct datatype *);
    bool valid = true;
    if (!(side->types = (struct datatype **)call_scratch(call, NULL, bytes).at))
        return false;
    memset((void *)side->types, 0, bytes);
    for (int block = 0; block < side->length && !call->error; block++) {
        call->error = datatype_get(side->blocks.types[block], &side->types[block]);
        valid = valid && (side->types[block] || side_count(side, block) == 0);
    }
    return valid;
}

static bool is_well_formed(const struct side *side)
{
    const struct blocks_syntax *syntax = side->syntax;
    const struct blocks *blocks = &side->blocks;
    if (blocks->buffer == MPI_IN_PLACE || (syntax->counts && !blocks->counts) ||
        (syntax->displs && !blocks->displs) || (syntax->types && !blocks->types))
        return false;
    for (int block = 0; block < (side_varies(side) ? side->length : 1); block++)
        if (side_count(side, block) < 0)
            return false;
    return true;
}

static void release_types(struct side *side)
{
    for (int block = 0; side->types && block < side->length; block++)
        datatype_release(side->types[block]);
    datatype_release(side->type);
    side->types = NULL;
    side->type = NULL;
}

/* An invalid side is dropped, so that the host MPI gets it as it is. */
static bool own_side(struct call *call, struct side *side)
{
    if (side->length == 0)
        side->syntax = NULL;
    if (!side->syntax)
        return true;
    bool valid = !call->error && is_well_formed(side);
    if (valid && side->syntax->types) {
        valid = hold_each_type(call, side);
    } else if (valid) {
        call->error = datatype_get(side->blocks.type, &side->type);
        valid = side->type != NULL;
    }
    if (valid && side_varies(side) && !side->syntax->displs)
        imply_displacements(call, side);
    if (valid && !call->error)
        return true;
    release_types(side);
    side->syntax = NULL;
    side->length = 0;
    return false;
}

static bool root_is_valid(const struct collective *c)
{
    return (c->root >= 0 && c->root < c->comm->peer_count) ||
           (c->comm->inter && (c->root == MPI_ROOT || c->root == MPI_PROC_NULL));
}

static bool op_is_valid(const struct collective *c, MPI_Datatype type)
{
    struct reduction reduction;
    return reduction_find(c->op, type, &reduction) || op_is_user_defined(c->op) ||
           op_suits_host(c->op, type);
}

static bool begins_block(const struct side *side, int block, const char *at)
{
    return block < side->length && side_type(side, block) && side_address(side, block) == at;
}

/* One array for both sides is how halos are exchanged, and MPI_BOTTOM aliases nothing. */
static bool is_aliased(const struct collective *c, const struct coll_args *args)
{
    const struct side *send = &c->send, *recv = &c->recv;
    if (!send->syntax || !recv->syntax || c->in_place || collective_is_neighbourly(c) ||
        send->blocks.buffer == MPI_BOTTOM)
        return false;
    if (c->pattern == PATTERN_ALLTOALL)
        return send->blocks.buffer == recv->blocks.buffer && args->send.counts == args->recv.counts;
    return send->blocks.buffer == recv->blocks.buffer ||
           begins_block(recv, c->comm->rank, send->blocks.buffer) ||
           begins_block(send, c->comm->rank, recv->blocks.buffer);
}

void collective_own(struct collective *c, struct call *call, const struct coll_args *args)
{
    bool send_is_valid = own_side(call, &c->send), recv_is_valid = own_side(call, &c->recv);
    if (!call->error && collective_reduces(c))
        call->error = op_hold(c->op);
    c->holds_op = !call->error && collective_reduces(c);
    c->aliased = is_aliased(c, args);
    c->is_valid = send_is_valid && recv_is_valid && !c->aliased && root_is_valid(c) &&
                  (!collective_reduces(c) || op_is_valid(c, args->recv.type)) &&
                  (!collective_is_neighbourly(c) || c->comm->sources.ranks) &&
                  (!c->comm->inter || (!c->in_place && !collective_scans(c)));
}

void collective_disown(struct collective *c)
{
    if (c->holds_op)
        op_release(c->op);
    release_types(&c->send);
    release_types(&c->recv);
}
