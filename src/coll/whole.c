#include "coll/whole.h"

#include <limits.h>
#include <string.h>

#include "coll/shaped.h"
#include "staging/admit.h"

/* A buffer that is far too short for its count suggests a count that the peers do not share. */
#define LARGEST_DOUBTFUL_STAND_IN ((size_t)1 << 30)

/* One buffer argument: a side, or in place or aliased both. */
struct staged_argument {
    const struct collective *c;
    struct call *call;
    const struct side *sides[2];
    int side_count;
    struct coll_args *args;
    /* The block that was looked at first, which is often all that there is to bind. */
    struct view *opened;
};

/* Consecutive blocks that adjoin in memory and are treated alike, so that one view covers them. */
struct block_run {
    int first, end;
    MPI_Count count;
};

/* Moves on to the next run that the call touches. Start with a zeroed one. False at the end. */
static bool next_run(const struct collective *c, const struct side *side, struct block_run *run)
{
    int first = run->end;
    while (first < side->length && !side_has_data(c, side, first))
        first++;
    if (first >= side->length)
        return false;
    *run = (struct block_run){first, first + 1, side_count(side, first)};
    for (; !side->types && run->end < side->length; run->end++) {
        MPI_Count count = side_count(side, run->end);
        if (count > 0 &&
            (!side_uses(c, side, run->end) ||
             side_displacement(side, run->end) != side_displacement(side, first) + run->count))
            break;
        run->count += count;
    }
    return true;
}

static int open_blocks(const struct side *side, int first, MPI_Count count, struct view *view)
{
    return view_open_as(view, side->name, side_address(side, first), count, side_type(side, first));
}

static struct blocks *argument_of(const struct staged_argument *staged, const struct side *side)
{
    return side->in_recv ? &staged->args->recv : &staged->args->send;
}

static enum access access_of(const struct staged_argument *staged, const struct side *side)
{
    return side == &staged->c->send ? ACCESS_READ : ACCESS_WRITE;
}

/* Sets `*context` to that of the first block which the policy wants staged, if there is one. A
 * block that stays in place counts: host MPIs read it and write it back. */
static int find_staged_context(const struct staged_argument *staged, const struct side *side,
                               struct context **context)
{
    struct call *call = staged->call;
    for (int block = 0; !*context && block < side->length; block++) {
        if (side_count(side, block) == 0 ||
            (side->neighbours && !side_uses(staged->c, side, block)))
            continue;
        struct view view;
        bool stage = false;
        TRY(open_blocks(side, block, side_count(side, block), &view));
        int error = admit(&call->origin, call->family, side->name, &view, &stage);
        if (stage)
            *context = view.memory.context;
        /* Each start of a request must still follow the program's work on a buffer passed through.
         */
        if (!stage && !error && view_on_device(&view) && call->form == CALL_PERSISTENT &&
            settings.staging[call->family] == POLICY_AUTO)
            call_bind(call, &view, call_scratch(call, NULL, 1), ACCESS_NONE);
        if (stage)
            *staged->opened = view;
        else
            view_close(&view);
        TRY(error_first(error, call->error));
    }
    return 0;
}

/* Where the blocks of an argument lie in its packed image, and the arguments that say so. */
struct packing {
    size_t *offsets; /* NULL for blocks of one length */
    size_t bytes;
    void *displs;
    MPI_Datatype *types; /* one for each block in a `w` form, and otherwise one */
};

static int set_displacement(const struct side *side, void *displs, int block, size_t value)
{
    if (side->syntax->displ_width != sizeof(int))
        ((MPI_Aint *)displs)[block] = (MPI_Aint)value;
    else if (value <= INT_MAX)
        ((int *)displs)[block] = (int)value;
    else
        return fail(MPI_ERR_COUNT,
                    "%s: laid end to end, the blocks need a displacement of %zu, which is more "
                    "than an int holds; use the large-count form or several calls",
                    side->name, value);
    return 0;
}

/* Moves a `w` form's displacement into the block's type, where it need not fit an int. */
static int displace_type(struct call *call, MPI_Datatype *type, size_t *displacement)
{
    MPI_Aint offset = (MPI_Aint)*displacement;
    MPI_Datatype displaced;
    TRY(host.Type_create_hindexed_block(1, 1, &offset, *type, &displaced));
    TRY(host.Type_commit(&displaced));
    call_keep_type(call, displaced);
    *type = displaced;
    *displacement = 0;
    return call->error;
}

static int fail_overflow(const struct side *side)
{
    return fail(MPI_ERR_COUNT, "%s: the counts add up to more bytes than memory can hold",
                side->name);
}

static int pack_equal_blocks(const struct side *side, struct packing *packing)
{
    size_t each;
    if (__builtin_mul_overflow(side->blocks.count, side->type->size, &each) ||
        __builtin_mul_overflow(each, side->length, &packing->bytes) || packing->bytes > LLONG_MAX)
        return fail_overflow(side);
    return datatype_gapless(side->type, packing->types);
}

static size_t packed_offset(const struct packing *packing, const struct side *side, int block)
{
    return packing->offsets ? packing->offsets[block] : packing->bytes / side->length * block;
}

static int pack_varied_blocks(struct call *call, const struct side *side, struct packing *packing)
{
    enum {
        TYPE_ALIGNMENT = 16
    };
    size_t elements = 0, length = side->length;
    size_t entry = sizeof(size_t) + sizeof(MPI_Aint) + sizeof(MPI_Datatype);
    packing->offsets = (size_t *)call_scratch(call, NULL, length * entry).at;
    TRY(call->error);
    packing->displs = packing->offsets + length;
    packing->types = (MPI_Datatype *)((MPI_Aint *)packing->displs + length);
    if (!side->types)
        TRY(datatype_gapless(side->type, &packing->types[0]));
    for (int block = 0; block < side->length; block++) {
        MPI_Count count = side_count(side, block);
        if (side->types) {
            packing->types[block] = side->blocks.types[block];
            if (side->types[block])
                TRY(datatype_gapless(side->types[block], &packing->types[block]));
            packing->bytes += -packing->bytes % TYPE_ALIGNMENT;
        }
        packing->offsets[block] = packing->bytes;
        size_t displacement = side->types ? packing->bytes : elements;
        if (side->types && count > 0 && displacement > INT_MAX)
            TRY(displace_type(call, &packing->types[block], &displacement));
        TRY(set_displacement(side, packing->displs, block, count > 0 ? displacement : 0));
        size_t bytes = 0;
        if (count > 0 && (__builtin_mul_overflow(count, side_type(side, block)->size, &bytes) ||
                          __builtin_add_overflow(packing->bytes, bytes, &packing->bytes) ||
                          packing->bytes > LLONG_MAX))
            return fail_overflow(side);
        elements += count;
    }
    return 0;
}

/* An image is packed as `packing` says from `at` on, or without one is shaped around base `at`. */
struct destination {
    const struct packing *packing;
    struct spot at;
};

static int bind_blocks(const struct staged_argument *staged, const struct side *side, int first,
                       MPI_Count count, struct destination to)
{
    struct view view = *staged->opened;
    enum access access = access_of(staged, side);
    if (view.type == side_type(side, first) && view.base == side_address(side, first) &&
        view.count == count)
        *staged->opened = (struct view){0};
    else
        TRY(open_blocks(side, first, count, &view));
    if (to.packing)
        call_bind(staged->call, &view, spot_plus(to.at, packed_offset(to.packing, side, first)),
                  access);
    else
        call_bind_shaped(staged->call, &view,
                         shaped_translate(to.at.at, side->blocks.buffer, view.base), access);
    return staged->call->error;
}

static int bind_side(const struct staged_argument *staged, const struct side *side,
                     struct destination to)
{
    for (struct block_run run = {0}; next_run(staged->c, side, &run);) {
        int error = bind_blocks(staged, side, run.first, run.count, to);
        if (error != -MPI_ERR_BUFFER || !side_varies(side)) {
            TRY(error);
            continue;
        }
        /* Displacements can lead from one allocation into another that happens to adjoin it. */
        for (int block = run.first; block < run.end; block++)
            if (side_count(side, block) > 0)
                TRY(bind_blocks(staged, side, block, side_count(side, block), to));
    }
    return 0;
}

static int stage_packed(const struct staged_argument *staged, struct context *context)
{
    struct call *call = staged->call;
    const struct side *side = staged->sides[0];
    MPI_Datatype type;
    struct packing packing = {.types = &type};
    TRY(side_varies(side) ? pack_varied_blocks(call, side, &packing)
                          : pack_equal_blocks(side, &packing));

    struct destination to = {&packing, call_scratch(call, context, packing.bytes)};
    TRY(call->error);
    for (int index = 0; index < staged->side_count; index++)
        TRY(bind_side(staged, staged->sides[index], to));

    struct blocks *argument = argument_of(staged, side);
    argument->buffer = to.at.at;
    if (side_varies(side))
        argument->displs = packing.displs;
    if (side->types)
        argument->types = packing.types;
    else
        argument->type = packing.types[0];
    return 0;
}

/* Takes memory that has room for every block in its own layout, and returns what stands there for
 * the first side's buffer. */
static char *take_shaped(const struct staged_argument *staged, struct context *context, size_t most,
                         bool fill)
{
    struct extent extent = {0};
    const char *buffer = staged->sides[0]->blocks.buffer;
    for (int index = 0; index < staged->side_count; index++) {
        const struct side *side = staged->sides[index];
        for (int block = 0; block < side->length; block++)
            if (side_count(side, block) > 0)
                extent_add(&extent, side_address(side, block) - buffer, side_count(side, block),
                           side_type(side, block));
    }
    return extent_bytes(&extent) > most ? NULL : shaped_take(staged->call, context, &extent, fill);
}

/* One pointer for both arguments stays one, so that a host MPI which refuses that still does. */
static void point_at_shaped(const struct staged_argument *staged, char *base)
{
    struct coll_args *args = staged->args;
    const char *buffer = staged->sides[0]->blocks.buffer;
    bool same = args->send.buffer == args->recv.buffer && collective_reduces(staged->c);
    for (int index = 0; index < staged->side_count; index++) {
        const struct side *side = staged->sides[index];
        argument_of(staged, side)->buffer = shaped_translate(base, buffer, side->blocks.buffer);
    }
    if (same && buffer != MPI_BOTTOM)
        args->send.buffer = args->recv.buffer = base;
}

static int stage_shaped(const struct staged_argument *staged, struct context *context)
{
    const struct side *first = staged->sides[0];
    bool is_packed = first->type && (MPI_Count)first->type->size == first->type->extent;
    char *base = take_shaped(staged, is_packed ? context : NULL, SIZE_MAX, false);
    TRY(staged->call->error);
    for (int index = 0; index < staged->side_count; index++) {
        const struct side *side = staged->sides[index];
        struct spot at = {.at = shaped_translate(base, first->blocks.buffer, side->blocks.buffer)};
        TRY(bind_side(staged, side, (struct destination){NULL, at}));
    }
    point_at_shaped(staged, base);
    return 0;
}

static int stage(const struct staged_argument *staged)
{
    struct context *context = NULL;
    TRY(find_staged_context(staged, staged->sides[0], &context));
    if (staged->c->aliased && staged->side_count > 1)
        TRY(find_staged_context(staged, staged->sides[1], &context));
    if (!context)
        return 0;
    return collective_reduces(staged->c) || staged->c->aliased ? stage_shaped(staged, context)
                                                               : stage_packed(staged, context);
}

/* After a failure this rank still takes part, or the others would wait for it. */
static enum loss stage_or_stand_in(const struct staged_argument *staged, int *first_error)
{
    struct call *call = staged->call;
    int error = staged->side_count ? stage(staged) : 0;
    if (staged->opened->type)
        view_close(staged->opened);
    if (!error)
        return LOSS_NONE;
    error_keep(&call->origin, first_error, error);
    call->error = 0;
    bool is_input = staged->sides[0] == &staged->c->send;
    size_t most = error == -MPI_ERR_BUFFER ? LARGEST_DOUBTFUL_STAND_IN : SIZE_MAX;
    char *base = error == -MPI_ERR_COUNT ? NULL : take_shaped(staged, NULL, most, is_input);
    call->error = 0;
    if (!base)
        return LOSS_CALL;
    point_at_shaped(staged, base);
    return is_input ? LOSS_INPUT : LOSS_OUTPUT;
}

enum loss whole_lay_out(const struct collective *c, struct call *call, struct coll_args *args)
{
    struct view opened = {0};
    struct staged_argument first = {.c = c, .call = call, .args = args, .opened = &opened};
    struct staged_argument second = first;
    struct staged_argument *with_recv = c->in_place || c->aliased ? &first : &second;
    if (c->send.syntax)
        first.sides[first.side_count++] = &c->send;
    if (c->recv.syntax)
        with_recv->sides[with_recv->side_count++] = &c->recv;

    int error = 0;
    enum loss input = stage_or_stand_in(&first, &error);
    enum loss output = stage_or_stand_in(&second, &error);
    call->error = error;
    return input > output ? input : output;
}
