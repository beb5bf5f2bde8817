/* Each thread moves one unit, so neighbouring threads touch neighbouring packed bytes: that side
 * may be host memory, where only coalesced accesses are fast. */
#include "datatype/gather_kernel.h"
#include "device/kernel.h"

namespace
{

struct alignas(16) sixteen_bytes {
    uint64_t halves[2];
};

template <typename Unit>
SHAPE_FUNCTION void move(const gather_args &args, size_t skip, size_t units)
{
    FOR_EACH_ITEM(index, units)
    {
        Unit *data = reinterpret_cast<Unit *>(
            placement_locate(&args.data, args.offset + skip + index * sizeof(Unit)));
        Unit *packed = reinterpret_cast<Unit *>(args.packed + skip) + index;
        if (args.unpack)
            *data = *packed;
        else
            *packed = *data;
    }
}

} // namespace

GPUMPI_KERNEL(gpumpi_gather, gather_args)
{
    RETURN_IF_SHUT(args.gate);
    size_t bytes = args.late_bytes ? *args.late_bytes : args.units * args.width + args.tail;
    size_t tail = bytes & (args.width - 1);
    move<uint8_t>(args, bytes - tail, tail);
    switch (args.width) {
    case 16:
        return move<sixteen_bytes>(args, 0, bytes / 16);
    case 8:
        return move<uint64_t>(args, 0, bytes / 8);
    case 4:
        return move<uint32_t>(args, 0, bytes / 4);
    case 2:
        return move<uint16_t>(args, 0, bytes / 2);
    default:
        return move<uint8_t>(args, 0, bytes);
    }
}
