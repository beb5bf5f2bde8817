#include "coll/whole.h"

#include <limits.h>

#include "coll/survey.h"
#include "staging/admit.h"

/* Sets `*context` to that of the first block which the policy wants staged, if there is one. */
static int find_staged_context(struct walk walk, struct context **context)
{
    struct call *call = walk.collective->call;
    while (!*context && walk_next(&walk)) {
        struct run block = walk_block(&walk, walk.run.first);
        struct view view;
        bool stage = false;
        TRY(view_open(&view, walk.blocks->name, block.at, block.count, block.type));
        int error = admit(&call->origin, call->family, walk.blocks->name, &view, &stage);
        if (stage)
            *context = view.memory.context;
        view_close(&view);
        TRY(error);
    }
    return 0;
}

/* Where the blocks of an argument lie in its image, and the arguments that say so. */
struct image {
    size_t *offsets;
    size_t bytes;
    void *displs;
    MPI_Datatype *types; /* one for each block in a `w` form, and otherwise one */
};

/* The gapless type outlives the record's reference: the program or a bound view holds another. */
static int learn_type(MPI_Datatype handle, size_t *size, MPI_Datatype *gapless)
{
    struct datatype *type;
    *size = 0;
    *gapless = handle;
    TRY(datatype_get(handle, &type));
    if (!type)
        return 0;
    *size = type->size;
    int error = datatype_gapless(type, gapless);
    datatype_release(type);
    return error;
}

static int set_displacement(const struct blocks *blocks, void *displs, int block, size_t value)
{
    if (blocks->displs.width != sizeof(int))
        ((MPI_Aint *)displs)[block] = (MPI_Aint)value;
    else if (value <= INT_MAX)
        ((int *)displs)[block] = (int)value;
    else
        return fail(MPI_ERR_COUNT,
                    "%s: laid end to end, the blocks need a displacement of %zu, which is more "
                    "than an int holds; use the large-count form or several calls",
                    blocks->name, value);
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

static int lay_out(const struct walk *walk, struct image *image)
{
    enum {
        TYPE_ALIGNMENT = 16
    };
    const struct blocks *blocks = walk->blocks;
    size_t size = 0, elements = 0;
    if (blocks->type)
        TRY(learn_type(*blocks->type, &size, &image->types[0]));
    for (int block = 0; block < walk->length; block++) {
        MPI_Count count = blocks_count(blocks, block);
        if (!blocks->type) {
            image->types[block] = blocks_type(blocks, block);
            if (count > 0)
                TRY(learn_type(image->types[block], &size, &image->types[block]));
            image->bytes += -image->bytes % TYPE_ALIGNMENT;
        }
        image->offsets[block] = image->bytes;
        if (blocks_vary(blocks)) {
            size_t displacement = blocks->type ? elements : image->bytes;
            if (!blocks->type && count > 0 && displacement > INT_MAX)
                TRY(displace_type(walk->collective->call, &image->types[block], &displacement));
            TRY(set_displacement(blocks, image->displs, block, count > 0 ? displacement : 0));
        }
        if (count <= 0)
            continue;
        size_t bytes;
        if (__builtin_mul_overflow(count, size, &bytes) ||
            __builtin_add_overflow(image->bytes, bytes, &image->bytes) || image->bytes > LLONG_MAX)
            return fail(MPI_ERR_COUNT, "%s: the counts add up to more bytes than memory can hold",
                        blocks->name);
        elements += count;
    }
    return 0;
}

static int bind_run(const struct walk *walk, const struct run *run, struct spot at)
{
    struct view view;
    TRY(view_open(&view, walk->blocks->name, run->at, run->count, run->type));
    call_bind(walk->collective->call, &view, at, run->access);
    return walk->collective->call->error;
}

static int bind_runs(struct walk walk, const struct image *image, struct spot memory)
{
    while (walk_next(&walk)) {
        if (walk.run.access == ACCESS_KEPT)
            continue;
        int error = bind_run(&walk, &walk.run, spot_plus(memory, image->offsets[walk.run.first]));
        if (error != -MPI_ERR_BUFFER || !blocks_vary(walk.blocks)) {
            TRY(error);
            continue;
        }
        /* Displacements can lead from one allocation into another that happens to adjoin it. */
        for (int index = walk.run.first; index < walk.run.end; index++) {
            struct run block = walk_block(&walk, index);
            if (block.count > 0)
                TRY(bind_run(&walk, &block, spot_plus(memory, image->offsets[index])));
        }
    }
    return 0;
}

static int stage_blocks(const struct walk *walk)
{
    struct call *call = walk->collective->call;
    struct blocks *blocks = walk->blocks;
    struct context *context = NULL;
    TRY(find_staged_context(*walk, &context));
    if (!context)
        return 0;

    size_t length = walk->length;
    size_t entry = sizeof(size_t) + sizeof(MPI_Aint) + sizeof(MPI_Datatype);
    struct image image = {.offsets = (size_t *)call_scratch(call, NULL, length * entry).at};
    TRY(call->error);
    image.displs = image.offsets + length;
    image.types = (MPI_Datatype *)((MPI_Aint *)image.displs + length);
    TRY(lay_out(walk, &image));

    struct spot memory = call_scratch(call, context, image.bytes);
    TRY(call->error);
    TRY(bind_runs(*walk, &image, memory));

    *blocks->pointer = memory.at;
    if (blocks_vary(blocks))
        *blocks->displs.pointer = image.displs;
    if (blocks->type)
        *blocks->type = image.types[0];
    else
        *blocks->types.pointer = image.types;
    return 0;
}

static void stage_side(const struct collective *c, const struct side *side)
{
    struct walk walk;
    if (!walk_begin(&walk, c, side))
        return;
    struct blocks *blocks = side->blocks;
    if (side->block == 0 && side->length == 1 && !blocks_vary(blocks)) {
        struct buffer_arg buffer = {blocks->name, blocks->pointer, blocks->count, blocks->type};
        call_buffer(c->call, buffer, walk_access(&walk, 0));
    } else {
        c->call->error = stage_blocks(&walk);
    }
}

void whole_stage(const struct collective *c)
{
    stage_side(c, &c->send);
    stage_side(c, survey_second_side(c));
}
