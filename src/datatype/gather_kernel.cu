/* Each thread moves one unit, so neighbouring threads touch neighbouring packed bytes: that side
 * may be host memory, where only coalesced accesses are fast. */
#include "datatype/gather_kernel.h"
#include "device/kernel.h"

namespace
{

struct alignas(16) sixteen_bytes {
    uint64_t halves[2];
};

SHAPE_FUNCTION uintptr_t locate(const gather_args &args, size_t offset)
{
    uintptr_t address = args.origin;
    for (unsigned i = 0; i < args.dimension_count; i++) {
        size_t copy = shape_divide(offset, args.dimensions[i].size);
        offset -= copy * args.dimensions[i].size;
        address += copy * args.dimensions[i].stride;
    }
    for (size_t index = args.node; index != NO_NODE;) {
        const node *list = &args.nodes[index];
        size_t copy = shape_divide(offset, list->size);
        offset -= copy * list->size;
        const entry *found = node_find(list, args.entries, offset);
        offset -= found->start;
        address += copy * list->stride + found->piece.displacement;
        index = found->piece.node;
    }
    return address + offset;
}

template <typename Unit> SHAPE_FUNCTION void move(const gather_args &args)
{
    FOR_EACH_ITEM(index, args.units)
    {
        Unit *data = reinterpret_cast<Unit *>(locate(args, args.offset + index * sizeof(Unit)));
        Unit *packed = reinterpret_cast<Unit *>(args.packed) + index;
        if (args.unpack)
            *data = *packed;
        else
            *packed = *data;
    }
}

} // namespace

GPUMPI_KERNEL(gpumpi_gather, gather_args)
{
    switch (args.width) {
    case 16:
        return move<sixteen_bytes>(args);
    case 8:
        return move<uint64_t>(args);
    case 4:
        return move<uint32_t>(args);
    case 2:
        return move<uint16_t>(args);
    default:
        return move<uint8_t>(args);
    }
}
