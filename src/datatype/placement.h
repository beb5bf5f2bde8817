/* Where the packed bytes of a device buffer lie, in the form that kernels read. It is plain data:
 * with its addresses translated, another process's kernel can use it.
 */
#ifndef GPUMPI_DATATYPE_PLACEMENT_H
#define GPUMPI_DATATYPE_PLACEMENT_H

#include "datatype/shape.h"

enum {
    PLACEMENT_DIMENSIONS = 6,
    PLACEMENT_WIDEST_UNIT = 16
};

/* Contiguous bytes have no dimensions, and NO_NODE. */
struct placement {
    uintptr_t origin;
    unsigned grain; /* A power of two that divides it divides every length and distance. */
    /* The outer strided dimensions, outermost first. Most types have nothing else. */
    unsigned dimension_count;
    struct {
        size_t size;
        ptrdiff_t stride;
    } dimensions[PLACEMENT_DIMENSIONS];
    /* What lies within them: NO_NODE, or a node of a table in device memory. */
    size_t node;
    const struct layout_node *nodes;
    const struct entry *entries;
};

/* The address of packed byte `offset`. */
SHAPE_FUNCTION uintptr_t placement_locate(const struct placement *placement, size_t offset)
{
    uintptr_t address = placement->origin;
    for (unsigned i = 0; i < placement->dimension_count; i++) {
        size_t copy = shape_divide(offset, placement->dimensions[i].size);
        offset -= copy * placement->dimensions[i].size;
        address += copy * placement->dimensions[i].stride;
    }
    for (size_t index = placement->node; index != NO_NODE;) {
        const struct layout_node *list = &placement->nodes[index];
        size_t copy = shape_divide(offset, list->size);
        offset -= copy * list->size;
        const struct entry *found = node_find(list, placement->entries, offset);
        offset -= found->start;
        address += copy * list->stride + found->piece.displacement;
        index = found->piece.node;
    }
    return address + offset;
}

#endif
