/* Virtual memory management: physical allocations mapped into reserved regions. */
#ifndef GPUMPI_SIM_VMM_H
#define GPUMPI_SIM_VMM_H

#include "region.h"

struct mapping {
    size_t offset, bytes; /* within the region */
    struct physical *physical;
    int device;
    unsigned long long id;
    unsigned users; /* a bit for each device that has been given access */
    struct mapping *next;
};

/* The mapping that covers the offset, or NULL. */
struct mapping *vmm_mapping(const struct region *region, size_t offset);

/* How many bytes from the offset on are mapped with access, across adjoining mappings. */
size_t vmm_accessible_bytes(const struct region *region, size_t offset);

#endif
