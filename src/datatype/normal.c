#include "datatype/normal.h"

#include "datatype/grow.h"

/* A piece of at most this many runs is written out in a list, which saves a level on every access
 * and keeps the list within a constant factor of the description. */
enum {
    INLINE_RUNS = 8
};

static bool same_shape(struct piece a, struct piece b)
{
    return a.bytes == b.bytes && a.node == b.node;
}

static bool same_node(const struct layout *layout, const struct layout_node *a,
                      const struct layout_node *b)
{
    if (a->stride != b->stride || a->entry_count != b->entry_count)
        return false;
    return a->first_entry == b->first_entry ||
           (a->entry_count == 1 && same_shape(layout->entries[a->first_entry].piece,
                                              layout->entries[b->first_entry].piece));
}

/* The blocks of an indexed type ask for the same node again and again. */
static int add_node(struct layout *layout, struct layout_node node, size_t *index)
{
    if (layout->node_count && same_node(layout, &layout->nodes[layout->node_count - 1], &node)) {
        *index = layout->node_count - 1;
        return 0;
    }
    TRY(grow((void *)&layout->nodes, &layout->node_capacity, layout->node_count, sizeof node));
    *index = layout->node_count++;
    layout->nodes[*index] = node;
    return 0;
}

/* Makes `*copy` one copy of a new node, whose origin is that of the first piece. */
static int make_node(struct layout *layout, const struct piece *pieces, size_t count,
                     ptrdiff_t stride, struct piece *copy)
{
    ptrdiff_t origin = pieces[0].displacement;
    struct layout_node node = {.stride = stride,
                               .first_entry = layout->entry_count,
                               .entry_count = count,
                               .entry_bytes = pieces[0].bytes,
                               .low = PTRDIFF_MAX,
                               .high = PTRDIFF_MIN};
    for (size_t i = 0; i < count; i++) {
        struct piece piece = pieces[i];
        piece.displacement -= origin;
        TRY(grow((void *)&layout->entries, &layout->entry_capacity, layout->entry_count,
                 sizeof *layout->entries));
        layout->entries[layout->entry_count++] = (struct entry){node.size, piece};
        struct span span = piece_span(layout, piece);
        node.low = span.low < node.low ? span.low : node.low;
        node.high = span.high > node.high ? span.high : node.high;
        node.size += piece.bytes;
        node.runs += piece_runs(layout, piece);
        node.grain |= piece_grain(layout, piece) | (size_t)piece.displacement;
        if (piece.bytes != node.entry_bytes)
            node.entry_bytes = 0;
    }
    *copy = (struct piece){.displacement = origin, .bytes = node.size};
    TRY(add_node(layout, node, &copy->node));
    if (layout->nodes[copy->node].first_entry != node.first_entry)
        layout->entry_count = node.first_entry;
    return 0;
}

/* Where a copy of the piece would have to lie to continue it. */
static ptrdiff_t natural_stride(const struct layout *layout, struct piece piece)
{
    if (piece.node == NO_NODE)
        return (ptrdiff_t)piece.bytes;
    const struct layout_node *node = &layout->nodes[piece.node];
    return (ptrdiff_t)(piece.bytes / node->size) * node->stride;
}

int piece_repeat(struct layout *layout, struct piece *piece, MPI_Count count, MPI_Count stride)
{
    if (count == 0 || piece->bytes == 0) {
        *piece = EMPTY_PIECE;
        return 0;
    }
    if (count > 1 && stride != natural_stride(layout, *piece)) {
        if (piece->node != NO_NODE && piece->bytes == layout->nodes[piece->node].size) {
            struct layout_node respaced = layout->nodes[piece->node];
            respaced.stride = stride;
            TRY(add_node(layout, respaced, &piece->node));
        } else {
            TRY(make_node(layout, piece, 1, stride, piece));
        }
    }
    piece->bytes *= (size_t)count;
    return 0;
}

static int append(struct piece_sequence *sequence, struct piece piece)
{
    if (sequence->count && piece.node == NO_NODE) {
        struct piece *last = &sequence->pieces[sequence->count - 1];
        if (last->node == NO_NODE &&
            last->displacement + (ptrdiff_t)last->bytes == piece.displacement) {
            last->bytes += piece.bytes;
            return 0;
        }
    }
    TRY(grow((void *)&sequence->pieces, &sequence->capacity, sequence->count, sizeof piece));
    sequence->pieces[sequence->count++] = piece;
    return 0;
}

int piece_sequence_add(const struct layout *layout, struct piece_sequence *sequence,
                       struct piece piece)
{
    if (piece_runs(layout, piece) > INLINE_RUNS)
        return append(sequence, piece);
    struct cursor cursor = cursor_at(layout, piece, 0, piece.bytes);
    for (struct rows rows; cursor_next(&cursor, &rows);)
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++)
            TRY(append(sequence,
                       (struct piece){rows.displacement + row * rows.pitch, rows.bytes, NO_NODE}));
    return 0;
}

/* Looks at every `step`th piece. If those fall into equal groups that are evenly spaced within,
 * returns how many make a group; else 0. */
static size_t find_period(const struct piece *pieces, size_t count, size_t step)
{
    ptrdiff_t stride = pieces[step].displacement - pieces[0].displacement;
    size_t period = 0;
    for (size_t i = 2; i < count / step; i++) {
        bool follows =
            pieces[i * step].displacement - pieces[(i - 1) * step].displacement == stride;
        if (!follows && !period)
            period = i;
        else if (!follows && i % period)
            return 0;
    }
    if (!period)
        return count / step;
    return count / step % period ? 0 : period;
}

/* Whether the pieces are alike and spell out the points of an array of some dimension. */
static bool is_grid(const struct piece *pieces, size_t count)
{
    size_t step = 1;
    for (size_t i = 1; i < count; i++)
        if (!same_shape(pieces[i], pieces[0]))
            return false;
    while (step && step < count)
        step *= find_period(pieces, count, step);
    return step != 0;
}

int piece_sequence_join(struct layout *layout, struct piece_sequence *sequence,
                        struct piece *joined)
{
    const struct piece *pieces = sequence->pieces;
    size_t count = sequence->count;
    sequence->count = 0;
    if (!is_grid(pieces, count))
        return make_node(layout, pieces, count, 0, joined);
    *joined = count ? pieces[0] : EMPTY_PIECE;
    for (size_t step = 1, period = 0; step < count; step *= period) {
        period = find_period(pieces, count, step);
        TRY(piece_repeat(layout, joined, (MPI_Count)period,
                         pieces[step].displacement - pieces[0].displacement));
    }
    return 0;
}
