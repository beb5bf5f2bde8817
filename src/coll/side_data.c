#include "coll/side_data.h"

#include <string.h>

static int open_one(struct side_data *data)
{
    const struct side *side = data->side;
    MPI_Count end = 0;
    int first = NO_BLOCK;
    for (int block = 0; block < side->length; block++) {
        if (!side_has_data(data->c, data->side, block))
            continue;
        MPI_Count at = side_displacement(side, block), after = at + side_count(side, block);
        end = first == NO_BLOCK || after > end ? after : end;
        if (first == NO_BLOCK || at < data->lowest) {
            data->lowest = at;
            first = block;
        }
    }
    data->views = &data->one;
    data->view_count = first != NO_BLOCK;
    return first == NO_BLOCK ? 0
                             : view_open_as(&data->one, side->name, side_address(side, first),
                                            end - data->lowest, side->type);
}

static int open_each(struct side_data *data, struct call *call)
{
    const struct side *side = data->side;
    size_t bytes = side->length * sizeof *data->many;
    side_data_close(data);
    if (!data->many && !(data->many = (struct view *)call_scratch(call, NULL, bytes).at))
        return fail_no_memory();
    data->views = memset(data->many, 0, bytes);
    data->view_count = side->length;
    for (int block = 0; block < side->length; block++)
        if (side_has_data(data->c, side, block))
            TRY(view_open_as(&data->views[block], side->name, side_address(side, block),
                             side_count(side, block), side_type(side, block)));
    return 0;
}

/* Displacements can lead from one allocation or kind of memory into another. */
int side_data_open(struct side_data *data, const struct collective *c, const struct side *side,
                   struct call *call)
{
    *data = (struct side_data){.c = c, .side = side, .many = data->many};
    if (!side->syntax)
        return 0;
    if (!side->syntax->displs)
        TRY(open_one(data));
    else if (side->types || (c->on_host && c->on_device) || open_one(data) != 0 || data->one.mixed)
        TRY(open_each(data, call));
    for (int block = 0; block < side->length; block++)
        data->bytes += side_data_block(data, block).bytes;
    return 0;
}

void side_data_close(struct side_data *data)
{
    while (data->view_count)
        view_close(&data->views[--data->view_count]);
}

struct block_range side_data_block(const struct side_data *data, int block)
{
    if (block == NO_BLOCK || data->view_count == 0 || !side_has_data(data->c, data->side, block))
        return (struct block_range){0};
    if (data->views != &data->one)
        return (struct block_range){block, 0, data->views[block].bytes};
    size_t size = data->side->type->size;
    return (struct block_range){0, (side_displacement(data->side, block) - data->lowest) * size,
                                side_count(data->side, block) * size};
}

bool side_data_is_current(const struct side_data *data)
{
    for (int index = 0; index < data->view_count; index++) {
        const struct memory *then = &data->views[index].memory;
        struct memory now;
        if (then->kind != MEMORY_HOST && then->allocation.bytes &&
            (memory_query(then->allocation.base, &now) != 0 || now.kind == MEMORY_HOST ||
             now.allocation.id != then->allocation.id))
            return false;
    }
    return true;
}

/* Blocks that adjoin take one copy. */
static int copy_blocks(const struct side_data *data, struct spot packed, struct stream *stream,
                       __typeof__(view_read) *copy)
{
    for (int block = 0; block < data->side->length;) {
        struct block_range run = side_data_block(data, block++);
        for (; run.bytes && block < data->side->length; block++) {
            struct block_range next = side_data_block(data, block);
            if (next.bytes && (next.view != run.view || next.offset != run.offset + run.bytes))
                break;
            run.bytes += next.bytes;
        }
        if (run.bytes)
            TRY(copy(&data->views[run.view], run.offset, run.bytes, packed, stream));
        packed = spot_plus(packed, run.bytes);
    }
    return 0;
}

int side_data_pack(const struct side_data *data, struct spot packed, struct stream *stream)
{
    return copy_blocks(data, packed, stream, view_read);
}

int side_data_unpack(const struct side_data *data, struct spot packed, struct stream *stream)
{
    return copy_blocks(data, packed, stream, view_write);
}
