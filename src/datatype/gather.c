#include "datatype/gather.h"

#include "core/error.h"
#include "datatype/gather_kernel.h"
#include "datatype/moves.h"
#include "datatype/stretch.h"
#include "datatype/table.h"
#include "device/heap.h"

DEFINE_KERNEL(gather_kernel, "src/datatype/gather_kernel.fatbin", "gpumpi_gather");

enum {
    /* A copy engine moves rows this long to or from the host at full speed. */
    LONG_ROW_BYTES = 512,
    /* On a shared GPU a kernel costs a switch between processes and a copy engine does not. The
     * engine moves about this many short rows in that time. */
    ROWS_PER_SWITCH = 50000
};

static struct cursor transfer_cursor(const struct transfer *transfer)
{
    return cursor_at(view_layout(transfer->view), view_piece(transfer->view), transfer->offset,
                     transfer->bytes);
}

/* The driver takes neither rows that overlap or descend, nor rows in several allocations. */
static bool copy_at_once(const struct transfer *part, struct spot data, struct rows rows)
{
    if (rows.count == 1 || rows.pitch < (ptrdiff_t)rows.bytes || part->view->scattered)
        return false;
    size_t pitch = (size_t)rows.pitch;
    if (part->direction == PACK)
        return stream_copy_rows(part->stream, part->packed, rows.bytes, data, pitch, rows.bytes,
                                rows.count);
    return stream_copy_rows(part->stream, data, pitch, part->packed, rows.bytes, rows.bytes,
                            rows.count);
}

/* Needs neither a kernel nor memory, so it is also the last resort for any layout. */
static int by_copies(const struct transfer *transfer)
{
    struct cursor cursor = transfer_cursor(transfer);
    size_t done = 0;
    for (struct rows rows; cursor_next(&cursor, &rows); done += rows.bytes * rows.count) {
        struct spot data = {displace(transfer->view->base, rows.displacement), PLACE_DEVICE};
        struct transfer part = transfer_part(transfer, done, rows.bytes * rows.count);
        if (copy_at_once(&part, data, rows))
            continue;
        for (size_t row = 0; row < rows.count; row++) {
            struct transfer run = transfer_part(&part, row * rows.bytes, rows.bytes);
            TRY(transfer_copy(&run, data));
            data.at = displace(data.at, rows.pitch);
        }
    }
    return 0;
}

/* Judged on the whole view, because the switch is paid once for all of its chunks. */
static bool suits_copy_engine(const struct transfer *transfer)
{
    const struct layout *layout = view_layout(transfer->view);
    struct piece piece = view_piece(transfer->view);
    if (piece.node == NO_NODE || transfer->packed.place == PLACE_DEVICE ||
        transfer->view->scattered)
        return false;
    const struct layout_node *node = &layout->nodes[piece.node];
    if (node->runs > 1 || node->stride < (ptrdiff_t)node->size)
        return false;
    return node->size >= LONG_ROW_BYTES || (transfer->stream->context->gpu_is_shared &&
                                            piece_runs(layout, piece) <= ROWS_PER_SWITCH);
}

int view_place(const struct view *view, struct stream *stream, struct placement *placement,
               bool *placed)
{
    *placed = true;
    if (view->contiguous) {
        *placement = placement_of_run(view->contiguous);
        return 0;
    }
    const struct layout *layout = view_layout(view);
    struct piece piece = view_piece(view);
    struct table_address table = {0};
    *placement = placement_of_run(displace(view->base, piece.displacement));
    placement->grain = (unsigned)piece_grain(layout, piece);
    placement->node = piece.node;
    while (placement->node != NO_NODE && layout->nodes[placement->node].entry_count == 1 &&
           placement->dimension_count < PLACEMENT_DIMENSIONS) {
        const struct layout_node *node = &layout->nodes[placement->node];
        placement->dimensions[placement->dimension_count].size = node->size;
        placement->dimensions[placement->dimension_count++].stride = node->stride;
        placement->node = layout->entries[node->first_entry].piece.node;
    }
    if (placement->node != NO_NODE)
        TRY(table_get(&view->type->tables, layout, stream, &table));
    placement->nodes = table.nodes;
    placement->entries = table.entries;
    *placed = placement->node == NO_NODE || table.nodes;
    return 0;
}

int view_mark_placed(const struct view *view, struct mark *mark)
{
    *mark = (struct mark){0};
    if (view->contiguous || !view_on_device(view))
        return 0;
    return table_mark_upload(&view->type->tables, view->memory.context, mark);
}

static int launch(const struct transfer *transfer, void *shape)
{
    struct gather_args *args = shape;
    size_t grain = args->data.grain | args->data.origin | (uintptr_t)transfer->packed.at |
                   transfer->offset | transfer->bytes | PLACEMENT_WIDEST_UNIT;
    args->width = 1U << __builtin_ctzl(grain);
    args->packed = transfer->packed.at;
    args->offset = transfer->offset;
    args->units = transfer->bytes / args->width;
    return stream_launch(transfer->stream, &gather_kernel, args->units, args);
}

int transfer_via(const struct transfer *transfer, struct spot bounce,
                 int (*move)(const struct transfer *part, void *state), void *state)
{
    for (size_t done = 0; done < transfer->bytes; done += bounce_bytes(transfer)) {
        struct transfer outer = transfer_part(transfer, done, bounce_bytes(transfer));
        struct transfer inner = outer;
        inner.packed = bounce;
        if (transfer->direction == PACK)
            TRY(move(&inner, state));
        TRY(wait_after(transfer->stream, transfer_copy(&outer, bounce)));
        if (transfer->direction == UNPACK)
            TRY(move(&inner, state));
    }
    return 0;
}

/* A kernel cannot reach pageable memory. */
static int through_device_buffer(const struct transfer *transfer, struct gather_args *args)
{
    struct heap_block block;
    if (!heap_take(transfer->stream->context, bounce_bytes(transfer), &block))
        return by_copies(transfer);
    int error =
        wait_after(transfer->stream,
                   transfer_via(transfer, (struct spot){block.at, PLACE_DEVICE}, launch, args));
    heap_give(&block);
    return error;
}

int gather_on_device(const struct transfer *transfer)
{
    struct gather_args args = {.unpack = transfer->direction == UNPACK};
    bool ready = false;
    if (!suits_copy_engine(transfer) && kernel_is_usable(transfer->stream->context, &gather_kernel))
        TRY(view_place(transfer->view, transfer->stream, &args.data, &ready));
    if (!ready)
        return by_copies(transfer);
    if (transfer->packed.place == PLACE_PAGEABLE)
        return through_device_buffer(transfer, &args);
    return launch(transfer, &args);
}

bool gather_is_usable(struct context *context)
{
    return kernel_is_usable(context, &gather_kernel);
}

int gather_prepare(const struct transfer *transfer, struct gather_args *args, bool *ready)
{
    const struct view *view = transfer->view;
    *args = (struct gather_args){.packed = transfer->packed.at,
                                 .offset = transfer->offset,
                                 .unpack = transfer->direction == UNPACK};
    TRY(view_place(view, context_stream(view->memory.context, STREAM_UP, 0), &args->data, ready));
    args->width = 1U << __builtin_ctzl(args->data.grain | args->data.origin | args->offset |
                                       (uintptr_t)args->packed | PLACEMENT_WIDEST_UNIT);
    args->units = transfer->bytes / args->width;
    args->tail = transfer->bytes % args->width;
    /* The program's stream may be in a capture, and cannot then wait for one of gpumpi's. */
    struct mark placed;
    TRY(view_mark_placed(view, &placed));
    return mark_wait(&placed);
}

int gather_launch(struct stream *stream, struct gather_args args)
{
    args.gate = stream->gate;
    return stream_launch(stream, &gather_kernel, args.units ? args.units : args.tail, &args);
}
