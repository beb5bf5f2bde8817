/* A datatype's shape (shape.h) in normal form, and the CPU's ways through it. A layout's memory
 * grows with the type's description, not with the number of its elements.
 */
#ifndef GPUMPI_DATATYPE_LAYOUT_H
#define GPUMPI_DATATYPE_LAYOUT_H

#include "datatype/recipe.h"
#include "datatype/shape.h"

struct layout {
    struct layout_node *nodes;
    struct entry *entries;
    size_t node_count, entry_count;
    struct piece one;     /* one of the type */
    struct piece several; /* two of it; more only raise `bytes` */
    MPI_Datatype element; /* see datatype_element */
    /* Whether a constructor took a list of addresses, which may lie in different allocations. */
    bool addressed;
    /* Displacements of bytes of one of the type. If these are in host memory, all of it is. */
    ptrdiff_t *probes;
    size_t probe_count;
    /* Private to the builder. */
    size_t node_capacity, entry_capacity;
};

int layout_build(const struct recipe *recipe, struct layout **layout);
void layout_free(struct layout *layout); /* NULL is allowed */

/* The piece for a buffer of the type that holds `bytes` packed bytes. */
static inline struct piece layout_piece(const struct layout *layout, size_t bytes)
{
    struct piece piece = bytes == layout->one.bytes ? layout->one : layout->several;
    piece.bytes = bytes;
    return piece;
}

/* Displacements [low, high). */
struct span {
    ptrdiff_t low, high;
};

/* The smallest span that holds the piece. */
struct span piece_span(const struct layout *layout, struct piece piece);

size_t piece_runs(const struct layout *layout, struct piece piece);

/* A number that every power of two divides which divides all lengths and distances in the piece,
 * leaving aside its own displacement. */
size_t piece_grain(const struct layout *layout, struct piece piece);

/* How many packed bytes from `offset` on are known to lie within `span`; 0 if the run at `offset`
 * does not. */
size_t piece_reach(const struct layout *layout, struct piece piece, size_t offset,
                   struct span span);

/* Evenly spaced runs of one length. */
struct rows {
    ptrdiff_t displacement;
    size_t bytes;
    size_t count;
    ptrdiff_t pitch;
};

/* A walk over a range of a piece's packed bytes. Its size does not depend on the depth of nesting.
 */
struct cursor {
    const struct layout *layout;
    struct piece root;
    size_t offset, end;
    /* The list being walked: the next entry, the origin of the current copy, and the offset at
     * which the last copy ends. */
    const struct layout_node *list;
    const struct entry *entry;
    ptrdiff_t origin;
    size_t list_end;
};

static inline struct cursor cursor_at(const struct layout *layout, struct piece piece,
                                      size_t offset, size_t bytes)
{
    return (struct cursor){
        .layout = layout, .root = piece, .offset = offset, .end = offset + bytes};
}

/* Returns false at the end of the range. */
bool cursor_next(struct cursor *cursor, struct rows *rows);

enum direction {
    PACK,
    UNPACK
};

/* Copies the rest of the cursor's range between `base` and `packed`, both in host memory. */
void cursor_copy(struct cursor *cursor, enum direction direction, char *base, char *packed);

/* `base` may be MPI_BOTTOM, a null pointer, on which C allows no arithmetic. */
static inline char *displace(const void *base, ptrdiff_t displacement)
{
    return (char *)((uintptr_t)base + (uintptr_t)displacement);
}

#endif
