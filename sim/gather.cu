/* The one kernel that is the simulation's own, with which its tests reach any address. */
#include "gather.h"

#include "device/kernel.h"

GPUMPI_KERNEL(sim_gather, gather_arguments)
{
    FOR_EACH_ITEM(i, args.count)
    {
        args.to[i] = *args.sources[i];
    }
}
