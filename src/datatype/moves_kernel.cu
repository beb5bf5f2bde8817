#include <stdint.h>

#include "datatype/moves_kernel.h"
#include "device/kernel.h"

template <typename T>
static __device__ inline void copy_as(char *to, const char *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(T); i++)
        ((T *)to)[i] = ((const T *)from)[i];
}

GPUMPI_KERNEL(gpumpi_plain_moves, plain_moves)
{
    RETURN_IF_SHUT(args.gate);
    FOR_EACH_ITEM(item, args.count * args.longest)
    {
        const plain_move &copy = args.list[item / args.longest];
        size_t offset = item % args.longest * PLAIN_ITEM_BYTES;
        if (offset >= copy.bytes)
            continue;
        char *to = copy.to + offset;
        const char *from = copy.from + offset;
        size_t bytes = min(copy.bytes - offset, (size_t)PLAIN_ITEM_BYTES);
        uintptr_t bits = (uintptr_t)to | (uintptr_t)from | bytes;
        if (bits % sizeof(uint4) == 0)
            *(uint4 *)to = *(const uint4 *)from;
        else if (bits % sizeof(uint32_t) == 0)
            copy_as<uint32_t>(to, from, bytes);
        else
            copy_as<char>(to, from, bytes);
    }
}

template <typename Unit> static __device__ inline void move_units(const placed_move &move)
{
    FOR_EACH_ITEM(index, move.units)
    {
        size_t offset = index * sizeof(Unit);
        size_t row = move.row_units ? shape_divide(index, move.row_units) : 0;
        *(Unit *)placement_locate(&move.to, move.to_offset + offset + row * move.to_skip) =
            *(const Unit *)placement_locate(&move.from,
                                            move.from_offset + offset + row * move.from_skip);
    }
}

GPUMPI_KERNEL(gpumpi_placed_moves, placed_moves)
{
    RETURN_IF_SHUT(args.gate);
    for (size_t index = 0; index < args.count; index++) {
        const placed_move &move = args.list[index];
        if (move.width == sizeof(uint4))
            move_units<uint4>(move);
        else if (move.width == sizeof(uint64_t))
            move_units<uint64_t>(move);
        else if (move.width == sizeof(uint32_t))
            move_units<uint32_t>(move);
        else if (move.width == sizeof(uint16_t))
            move_units<uint16_t>(move);
        else
            move_units<uint8_t>(move);
    }
}
