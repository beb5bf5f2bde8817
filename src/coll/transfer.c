#include "coll/transfer.h"

static bool open_leg(struct leg *leg, const struct collective *c, const struct side *side)
{
    leg->side = side;
    const struct blocks *blocks = side->blocks;
    if (!blocks)
        return true;
    if (!blocks->type || *blocks->pointer == MPI_IN_PLACE)
        return false;

    MPI_Count end = 0;
    bool empty = true;
    for (int block = 0; block < side->length; block++) {
        MPI_Count count = blocks_count(blocks, block), at = blocks_displacement(blocks, block);
        if (count < 0)
            return false;
        if (count == 0 || !side_uses(c, side, block))
            continue;
        leg->lowest = empty || at < leg->lowest ? at : leg->lowest;
        end = empty || at + count > end ? at + count : end;
        empty = false;
    }

    struct datatype *type;
    if (datatype_get(*blocks->type, &type) || !type)
        return false;
    char *base = (char *)*blocks->pointer + leg->lowest * type->extent;
    int error = empty ? 0 : view_open_as(&leg->view, blocks->name, base, end - leg->lowest, type);
    datatype_release(type);
    return !error && !leg->view.mixed;
}

bool transfer_open(struct transfer *transfer, const struct collective *c)
{
    *transfer = (struct transfer){.collective = c, .reduction = REDUCTION_COPY};
    if (!open_leg(&transfer->send, c, &c->send) || !open_leg(&transfer->recv, c, &c->recv))
        return false;
    const struct view *send = &transfer->send.view, *recv = &transfer->recv.view;
    if (view_on_device(recv) || view_on_device(send))
        transfer->context = view_on_device(recv) ? recv->memory.context : send->memory.context;

    bool aliased = send->bytes && recv->bytes && !collective_in_place(c) &&
                   *c->send.blocks->pointer == *c->recv.blocks->pointer;
    if (aliased)
        return false;
    return !collective_reduces(c) ||
           (c->send.blocks && reduction_find(c->op, *c->send.blocks->type, &transfer->reduction));
}

static void close_leg(struct leg *leg)
{
    if (leg->relay.at)
        heap_give(&leg->relay);
    view_close(&leg->view);
}

void transfer_close(struct transfer *transfer)
{
    close_leg(&transfer->send);
    close_leg(&transfer->recv);
}

int transfer_await_user_work(const struct transfer *transfer)
{
    const struct context *awaited = NULL;
    TRY(view_await_user_work_once(&transfer->recv.view, &awaited));
    return view_await_user_work_once(&transfer->send.view, &awaited);
}

struct range leg_range(const struct transfer *transfer, const struct leg *leg, int block)
{
    if (block == NO_BLOCK || leg->view.bytes == 0 ||
        !side_uses(transfer->collective, leg->side, block))
        return (struct range){0, 0};
    const struct blocks *blocks = leg->side->blocks;
    size_t size = leg->view.type->size;
    return (struct range){(blocks_displacement(blocks, block) - leg->lowest) * size,
                          blocks_count(blocks, block) * size};
}

size_t leg_bytes(const struct transfer *transfer, const struct leg *leg)
{
    size_t bytes = 0;
    for (int block = 0; block < leg->side->length; block++)
        bytes += leg_range(transfer, leg, block).bytes;
    return bytes;
}
