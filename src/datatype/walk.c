#include "core/sizes.h"
#include "datatype/layout.h"

#include <string.h>

struct span piece_span(const struct layout *layout, struct piece piece)
{
    if (piece.node == NO_NODE)
        return (struct span){piece.displacement, piece.displacement + (ptrdiff_t)piece.bytes};
    const struct layout_node *node = &layout->nodes[piece.node];
    ptrdiff_t last = (ptrdiff_t)(shape_divide(piece.bytes, node->size) - 1) * node->stride;
    return (struct span){piece.displacement + node->low + (last < 0 ? last : 0),
                         piece.displacement + node->high + (last > 0 ? last : 0)};
}

size_t piece_runs(const struct layout *layout, struct piece piece)
{
    if (piece.node == NO_NODE)
        return 1;
    const struct layout_node *node = &layout->nodes[piece.node];
    return shape_divide(piece.bytes, node->size) * node->runs;
}

size_t piece_grain(const struct layout *layout, struct piece piece)
{
    if (piece.node == NO_NODE)
        return piece.bytes;
    const struct layout_node *node = &layout->nodes[piece.node];
    return node->grain | (size_t)node->stride;
}

/* One level of a descent: a piece with its displacement from the root's origin, an offset in it,
 * and how it was reached. */
struct level {
    struct piece piece;
    size_t offset;
    const struct layout_node *parent;
    const struct entry *entry;
    size_t parent_left; /* packed bytes from the offset to the end of the parent's last copy */
};

static void descend(const struct layout *layout, struct level *level)
{
    const struct layout_node *node = &layout->nodes[level->piece.node];
    size_t copy = shape_divide(level->offset, node->size);
    size_t within = level->offset - copy * node->size;
    ptrdiff_t origin = level->piece.displacement + (ptrdiff_t)copy * node->stride;
    level->parent = node;
    level->parent_left = level->piece.bytes - level->offset;
    level->entry = node_find(node, layout->entries, within);
    level->offset = within - level->entry->start;
    level->piece = level->entry->piece;
    level->piece.displacement += origin;
}

size_t piece_reach(const struct layout *layout, struct piece piece, size_t offset, struct span span)
{
    for (struct level level = {.piece = piece, .offset = offset};; descend(layout, &level)) {
        struct span hull = piece_span(layout, level.piece);
        if (level.piece.node == NO_NODE)
            hull.low += (ptrdiff_t)level.offset;
        if (hull.low >= span.low && hull.high <= span.high)
            return level.piece.bytes - level.offset;
        if (level.piece.node == NO_NODE)
            return 0;
    }
}

static inline void pass_entry(struct cursor *cursor)
{
    const struct entry *first = &cursor->layout->entries[cursor->list->first_entry];
    if (++cursor->entry == first + cursor->list->entry_count) {
        cursor->entry = first;
        cursor->origin += cursor->list->stride;
    }
}

/* Finds the run from the root, and notes its list so that the runs after it need no search. */
static struct rows seek(struct cursor *cursor)
{
    struct level level = {.piece = cursor->root, .offset = cursor->offset};
    while (level.piece.node != NO_NODE)
        descend(cursor->layout, &level);
    size_t wanted = cursor->end - cursor->offset;
    struct rows rows = {.displacement = level.piece.displacement + (ptrdiff_t)level.offset,
                        .bytes = smaller(level.piece.bytes - level.offset, wanted),
                        .count = 1};
    cursor->list_end = 0;
    if (level.parent && level.parent->entry_count > 1) {
        cursor->list = level.parent;
        cursor->entry = level.entry;
        cursor->origin = level.piece.displacement - level.entry->piece.displacement;
        cursor->list_end = cursor->offset + level.parent_left;
        pass_entry(cursor);
    } else if (level.parent && rows.bytes == level.piece.bytes) {
        rows.count = shape_divide(smaller(level.parent_left, wanted), rows.bytes);
        rows.pitch = level.parent->stride;
    }
    return rows;
}

static inline bool step(struct cursor *cursor, struct rows *rows)
{
    if (cursor->offset == cursor->end)
        return false;
    if (cursor->offset < cursor->list_end && cursor->entry->piece.node == NO_NODE) {
        struct piece run = cursor->entry->piece;
        *rows = (struct rows){.displacement = cursor->origin + run.displacement,
                              .bytes = smaller(run.bytes, cursor->end - cursor->offset),
                              .count = 1};
        pass_entry(cursor);
    } else {
        *rows = seek(cursor);
    }
    cursor->offset += rows->bytes * rows->count;
    return true;
}

bool cursor_next(struct cursor *cursor, struct rows *rows)
{
    return step(cursor, rows);
}

static inline void copy_rows(char *to, ptrdiff_t to_pitch, const char *from, ptrdiff_t from_pitch,
                             size_t bytes, size_t count)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)count; row++)
        memcpy(to + row * to_pitch, from + row * from_pitch, bytes);
}

void cursor_copy(struct cursor *cursor, enum direction direction, char *base, char *packed)
{
    for (struct rows rows; step(cursor, &rows); packed += rows.bytes * rows.count) {
        char *data = displace(base, rows.displacement);
        char *to = direction == PACK ? packed : data;
        const char *from = direction == PACK ? data : packed;
        ptrdiff_t to_pitch = direction == PACK ? (ptrdiff_t)rows.bytes : rows.pitch;
        ptrdiff_t from_pitch = direction == PACK ? rows.pitch : (ptrdiff_t)rows.bytes;
        /* A constant length turns the call to memcpy into one move. */
        switch (rows.bytes) {
        case 4:
            copy_rows(to, to_pitch, from, from_pitch, 4, rows.count);
            break;
        case 8:
            copy_rows(to, to_pitch, from, from_pitch, 8, rows.count);
            break;
        case 16:
            copy_rows(to, to_pitch, from, from_pitch, 16, rows.count);
            break;
        default:
            copy_rows(to, to_pitch, from, from_pitch, rows.bytes, rows.count);
        }
    }
}
