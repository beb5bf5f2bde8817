#include "coll/survey.h"

bool walk_begin(struct walk *walk, const struct collective *c, const struct side *side)
{
    if (!side->blocks || side->length == 0 || c->call->error)
        return false;
    *walk = (struct walk){c, side->blocks, side->length, *side->blocks->pointer, .unit = 1};
    if (!side->blocks->type || (side->length == 1 && !blocks_vary(side->blocks)))
        return true;
    struct datatype *type = NULL;
    c->call->error = datatype_get(*side->blocks->type, &type);
    if (!type)
        return false;
    walk->unit = type->extent;
    datatype_release(type);
    return true;
}

unsigned walk_access(const struct walk *walk, int block)
{
    const struct collective *c = walk->collective;
    bool read = c->send.blocks == walk->blocks && side_uses(c, &c->send, block);
    bool written = c->recv.blocks == walk->blocks && side_uses(c, &c->recv, block);
    if (!read && !written && c->keeps_own)
        return ACCESS_KEPT;
    return (read ? ACCESS_READ : 0) | (written ? ACCESS_WRITE : 0);
}

struct run walk_block(const struct walk *walk, int block)
{
    return (struct run){block,
                        block + 1,
                        walk->base + blocks_displacement(walk->blocks, block) * walk->unit,
                        blocks_count(walk->blocks, block),
                        blocks_type(walk->blocks, block),
                        walk_access(walk, block)};
}

bool walk_next(struct walk *walk)
{
    struct run *run = &walk->run;
    do {
        if (run->end == walk->length)
            return false;
        *run = walk_block(walk, run->end);
    } while (!run->access || run->count <= 0);

    while (walk->blocks->type && run->end < walk->length) {
        struct run next = walk_block(walk, run->end);
        bool adjoins = next.access == run->access && next.at == run->at + run->count * walk->unit;
        if (next.count < 0 || (next.count > 0 && !adjoins))
            break;
        run->count += next.count;
        run->end++;
    }
    return true;
}

const struct side *survey_second_side(const struct collective *c)
{
    static const struct side none;
    return collective_in_place(c) ? &none : &c->recv;
}

static bool stage_array(struct call *call, struct array_arg array, int length)
{
    if (!array.pointer || length == 0)
        return true;
    call_array(call, array, length, ACCESS_READ);
    return *array.pointer && !call->error;
}

static bool stage_arrays(struct call *call, const struct side *side)
{
    return !side->blocks || (stage_array(call, side->blocks->counts, side->length) &&
                             stage_array(call, side->blocks->displs, side->length) &&
                             stage_array(call, side->blocks->types, side->length));
}

bool survey_stage_arrays(const struct collective *c)
{
    return stage_arrays(c->call, &c->send) && stage_arrays(c->call, survey_second_side(c));
}

static void survey_side(const struct collective *c, const struct side *side,
                        struct residence *residence)
{
    struct walk walk;
    if (!walk_begin(&walk, c, side))
        return;
    while (walk_next(&walk)) {
        if (view_would_be_host(walk.run.at, walk.run.count, walk.run.type))
            residence->host = true;
        else
            residence->device = true;
    }
}

struct residence survey_residence(const struct collective *c)
{
    struct residence residence = {false, false};
    survey_side(c, &c->send, &residence);
    survey_side(c, survey_second_side(c), &residence);
    return residence;
}
