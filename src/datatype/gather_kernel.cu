/* Each thread moves one unit, so neighbouring threads touch neighbouring packed bytes: that side
 * may be host memory, where only coalesced accesses are fast. */
#include "datatype/gather_kernel.h"
#include "device/kernel.h"

namespace
{

struct alignas(16) sixteen_bytes {
    uint64_t halves[2];
};

template <typename Unit> SHAPE_FUNCTION void move(const gather_args &args)
{
    FOR_EACH_ITEM(index, args.units)
    {
        Unit *data = reinterpret_cast<Unit *>(
            placement_locate(&args.data, args.offset + index * sizeof(Unit)));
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
