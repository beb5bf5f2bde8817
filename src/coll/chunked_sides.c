/* Opens the buffers of a chunked collective, as the sides of its exchange. */
#include "coll/by_rail.h"
#include "coll/execution.h"
#include "coll/tails.h"
#include "core/sizes.h"
#include "datatype/reduce_pair.h"

int chunked_open_view(const struct execution *e, enum half half, struct view *view)
{
    const struct side *side = collective_side(&e->c, half);
    bool is_one = side->block != BLOCK_OF_PEER;
    return view_open_as(view, side->name, side_address(side, is_one ? side->block : 0),
                        side->blocks.count * (is_one ? 1 : side->length), side->type);
}

static const struct chunked_image *image_in_use(const struct execution *e, enum half half)
{
    return e->chunked.uses_images && e->chunked.images[half].at ? &e->chunked.images[half] : NULL;
}

static int open_image(const struct chunked_image *image, struct view *view)
{
    return view_open(view, "image", image->at, (MPI_Count)image->bytes, MPI_BYTE);
}

static int fail_mismatch(const struct side *side)
{
    return fail(MPI_ERR_TRUNCATE, "%s: its blocks are not as long as those that are sent",
                side->name);
}

static int open_regular(struct execution *e, enum half half, struct exchange_side *opened)
{
    struct view *view = &e->chunked.views[half];
    const struct chunked_image *image = image_in_use(e, half);
    TRY(image ? open_image(image, view) : chunked_open_view(e, half, view));
    if (view->bytes != opened->blocks * e->chunked.exchange.block_bytes)
        return fail_mismatch(collective_side(&e->c, half));
    opened->view = view;
    execution_follow(e, view);
    return 0;
}

/* The blocks have their lengths even if they cannot be opened. An image holds them end to end. */
static int open_irregular(struct execution *e, enum half half, struct exchange_side *opened)
{
    const struct side *side = collective_side(&e->c, half);
    const struct chunked_image *image = image_in_use(e, half);
    struct side_data *data = &e->chunked.sides[half];
    struct exchange_block *list = e->chunked.lists[half];
    int error = image ? open_image(image, &e->chunked.views[half])
                      : side_data_open(data, &e->c, side, &e->call);
    size_t total = 0;
    for (int index = 0; index < opened->blocks; index++) {
        int block = side->block != BLOCK_OF_PEER ? side->block : index;
        list[index] = (struct exchange_block){NULL, total, side_bytes(&e->c, side, block)};
        total += list[index].bytes;
        if (error || !list[index].bytes)
            continue;
        struct block_range range = side_data_block(data, block);
        const struct view *view = image ? &e->chunked.views[half] : &data->views[range.view];
        list[index].view = view;
        list[index].offset = image ? list[index].offset : range.offset;
        if (!opened->view || !view_on_device(opened->view))
            opened->view = view;
        execution_follow(e, view);
    }
    e->call.error = 0;
    opened->list = list;
    opened->blocks = total ? opened->blocks : 0;
    return error;
}

static void open_side(struct execution *e, enum half half, struct exchange_side *opened)
{
    const struct side *side = collective_side(&e->c, half);
    if (!side->syntax)
        return;
    opened->blocks = side->block != BLOCK_OF_PEER ? 1 : side->length;
    plan_note(&e->plan,
              (e->chunked.exchange.is_irregular ? open_irregular : open_regular)(e, half, opened));
}

/* The host gives every rank of an Allgatherv all the blocks, its own included. */
static void receive_own_block(struct execution *e)
{
    struct exchange *x = &e->chunked.exchange;
    struct exchange_block *own = &e->chunked.lists[RECEIVING][e->c.comm->rank];
    struct exchange_block *sent = &e->chunked.lists[SENDING][0];
    if (e->c.in_place && sent->bytes) {
        *own = *sent;
        x->recv.blocks = x->size;
        if (!e->plan.error && (!x->recv.view || !view_on_device(x->recv.view)))
            x->recv.view = sent->view;
    } else if (own->bytes != sent->bytes) {
        plan_note(&e->plan, fail_mismatch(&e->c.recv));
        *sent = (struct exchange_block){.bytes = own->bytes};
        x->send = (struct exchange_side){.blocks = own->bytes > 0, .list = sent};
    }
}

bool chunked_prepare_lists(struct execution *e)
{
    size_t sent = larger(e->c.send.length, 1), length = sent + e->c.recv.length;
    struct exchange_block **lists = e->chunked.lists;
    lists[SENDING] =
        (struct exchange_block *)call_scratch(&e->call, NULL, length * sizeof **lists).at;
    lists[RECEIVING] = lists[SENDING] ? lists[SENDING] + sent : NULL;
    bool is_ready = lists[SENDING] && (collective_has_common_sizes(&e->c) ||
                                       tails_list(&e->c, &e->order->tags, e->order->unsized_calls,
                                                  &e->call, &e->chunked.tails) == 0);
    e->call.error = 0;
    return is_ready;
}

/* The bytes that all ranks cut into chunks. A Reduce_scatter cuts every block at the width of its
 * longest, so that in place no result overwrites the input of a later chunk. */
static size_t bytes_to_cut(const struct execution *e, const struct side *side)
{
    size_t longest = 0;
    if (collective_is_regular(&e->c))
        return side->blocks.count * side->type->size;
    if (e->chunked.tails)
        return e->chunked.tails->head_bytes;
    if (!collective_reduces(&e->c))
        return e->chunked.most_bytes;
    for (int block = 0; block < side->length; block++)
        longest = larger(longest, side_bytes(&e->c, side, block));
    return longest;
}

void chunked_open(struct execution *e)
{
    const struct collective *c = &e->c;
    const struct side *side = c->send.syntax ? &c->send : &c->recv;
    struct exchange *x = &e->chunked.exchange;
    bool reduces = collective_reduces(c), is_regular = collective_is_regular(c);
    bool is_rooted = c->pattern == PATTERN_GATHER || c->pattern == PATTERN_SCATTER;
    *x = (struct exchange){
        .pattern = c->pattern,
        .comm = e->chunked.has_private_comm ? e->chunked.private_comm : c->comm->handle,
        .size = collective_is_neighbourly(c)
                    ? (int)larger(larger(c->comm->sources.count, c->comm->destinations.count), 1)
                    : c->comm->size,
        .root = c->root,
        .op = c->op,
        .element = reduces ? side->type->handle : MPI_BYTE,
        .element_bytes = reduces ? side->type->size : 1,
        .block_bytes = bytes_to_cut(e, side),
        .is_irregular = !is_regular,
        .tails = e->chunked.tails,
        .function = c->function,
        .in_place = e->chunked.tails && c->in_place && !e->chunked.has_private_comm,
        .is_blocking = e->call.form == CALL_BLOCKING,
        .omitted = &c->root,
        .omitted_count = is_regular && is_rooted && c->keeps_own,
        .overlaps = c->in_place || c->aliased,
        .origin = &e->call.origin,
    };
    plan_note(&e->plan, reduce_pair_stand_in(&x->op, &x->element));
    if (x->tails && e->chunked.has_private_comm)
        x->tails->comm = x->comm;
    x->hierarchy = x->is_blocking && by_rail_applies(c) ? hierarchy_find(c->comm) : NULL;
    open_side(e, SENDING, &x->send);
    open_side(e, RECEIVING, &x->recv);
    if (!is_regular && c->pattern == PATTERN_ALLGATHER)
        receive_own_block(e);
    exchange_open(x);
    e->chunked.is_open = true;
}

void chunked_close(struct execution *e)
{
    if (!e->chunked.is_open)
        return;
    e->plan.error = error_first(e->plan.error, exchange_close(&e->chunked.exchange));
    e->chunked.is_open = false;
    for (enum half half = 0; half < HALVES; half++) {
        view_close(&e->chunked.views[half]);
        side_data_close(&e->chunked.sides[half]);
    }
}

void chunked_report_detour(const struct execution *e)
{
    const struct exchange *x = &e->chunked.exchange;
    if (e->detour == DETOUR_STAGED_WHOLE)
        return;
    report_detour(&e->call.origin, e->detour, exchange_device_bytes(x, &x->send));
    report_detour(&e->call.origin, e->detour, exchange_device_bytes(x, &x->recv));
}
