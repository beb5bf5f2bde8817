/* Where a datatype's packed bytes lie. The CPU and the pack kernel read the same structures.
 *
 * A piece is either one run of adjacent bytes, or evenly spaced copies of a node. A node is a
 * sequence of pieces, its entries. So contiguous data is a run, each strided dimension is a node
 * with one entry, and a block list is a node with many.
 */
#ifndef GPUMPI_DATATYPE_SHAPE_H
#define GPUMPI_DATATYPE_SHAPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHAPE_FUNCTION static inline __device__
#else
#define SHAPE_FUNCTION static inline
#endif

#define NO_NODE SIZE_MAX

struct piece {
    ptrdiff_t displacement; /* of the run, or of the origin of the first copy */
    size_t bytes;           /* packed; a multiple of the node's size */
    size_t node;            /* an index, or NO_NODE for a run */
};

struct entry {
    size_t start; /* packed bytes before it in the node */
    struct piece piece;
};

struct layout_node {
    size_t size;      /* packed bytes in one copy */
    ptrdiff_t stride; /* from one copy to the next */
    size_t first_entry, entry_count;
    size_t entry_bytes;  /* what every entry holds, or 0 if they differ */
    ptrdiff_t low, high; /* One copy's bytes lie in [low, high) from its origin. */
    size_t runs;         /* in one copy */
    size_t grain;        /* the bitwise or of every length and distance within one copy */
};

/* GPUs and many CPUs divide 32-bit numbers several times faster. */
SHAPE_FUNCTION size_t shape_divide(size_t dividend, size_t divisor)
{
    return (dividend | divisor) >> 32 ? dividend / divisor : (uint32_t)dividend / (uint32_t)divisor;
}

/* The entry that holds packed byte `offset` of one copy of the node. */
SHAPE_FUNCTION const struct entry *node_find(const struct layout_node *node,
                                             const struct entry *entries, size_t offset)
{
    const struct entry *entry = &entries[node->first_entry];
    if (node->entry_bytes)
        return entry + shape_divide(offset, node->entry_bytes);
    for (size_t candidates = node->entry_count; candidates > 1;) {
        size_t half = candidates / 2;
        if (entry[half].start <= offset)
            entry += half;
        candidates -= half;
    }
    return entry;
}

#endif
