#include <stdint.h>

#include "coll/copy_args.h"
#include "device/kernel.h"

template <typename T>
static __device__ inline void copy_as(char *to, const char *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(T); i++)
        ((T *)to)[i] = ((const T *)from)[i];
}

GPUMPI_KERNEL(gpumpi_copy_list, copy_args)
{
    FOR_EACH_ITEM(item, args.count * args.longest)
    {
        const listed_copy &copy = args.copies[item / args.longest];
        size_t offset = item % args.longest * COPY_ITEM_BYTES;
        if (offset >= copy.bytes)
            continue;
        char *to = copy.to + offset;
        const char *from = copy.from + offset;
        size_t bytes = min(copy.bytes - offset, (size_t)COPY_ITEM_BYTES);
        uintptr_t bits = (uintptr_t)to | (uintptr_t)from | bytes;
        if (bits % sizeof(uint4) == 0)
            *(uint4 *)to = *(const uint4 *)from;
        else if (bits % sizeof(uint32_t) == 0)
            copy_as<uint32_t>(to, from, bytes);
        else
            copy_as<char>(to, from, bytes);
    }
}
