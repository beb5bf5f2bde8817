#include "device/kernel.h"
#include "rma/patch_args.h"

GPUMPI_KERNEL(gpumpi_patch, patch_args)
{
    FOR_EACH_ITEM(word, args.words)
    {
        uint64_t after = args.after[word];
        uint64_t changed = after ^ args.before[word];
        for (char *to = args.to + word * sizeof after; changed; to++, changed >>= 8, after >>= 8) {
            if (changed & 0xff)
                *to = (char)after;
        }
    }
}
