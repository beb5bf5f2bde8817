/* Every address range that the driver knows. Device memory is mapped twice: without access at the
 * address the program holds, and with access at `view`, through which the simulation copies.
 */
#ifndef GPUMPI_SIM_REGION_H
#define GPUMPI_SIM_REGION_H

#include "backing.h"
#include "context.h"

enum region_kind {
    REGION_DEVICE,
    REGION_POOL,
    REGION_IMPORTED,
    REGION_RESERVED, /* VMM */
    /* The CPU can reach the rest. */
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED
};

struct region {
    enum region_kind kind;
    char *base;
    size_t bytes;
    char *view;
    struct context *context; /* NULL for pool and VMM memory, which outlives contexts */
    int device;
    unsigned long long id;
    struct backing backing;   /* DEVICE, POOL; the exporter's for IMPORTED */
    ino_t exporter;           /* IMPORTED */
    int opens;                /* IMPORTED */
    struct mapping *mappings; /* RESERVED */
};

static inline char *address_of(CUdeviceptr pointer)
{
    return (char *)(uintptr_t)pointer; // NOLINT(performance-no-int-to-ptr)
}

static inline bool region_is_hidden(const struct region *region)
{
    return region->kind < REGION_MANAGED;
}

static inline bool region_is_host(const struct region *region)
{
    return region->kind >= REGION_PINNED;
}

/* Managed and pinned memory take whole granules of address space, as on hardware. */
static const size_t GRANULE = (size_t)2 << 20;

static inline size_t whole_granules(size_t bytes)
{
    return (bytes + GRANULE - 1) / GRANULE * GRANULE;
}

/* Records a copy of `model` under a new id. A hidden kind gets the lowest free device address,
 * aligned as asked, and a view, both with nothing mapped yet. NULL if memory is short. */
struct region *region_add(const struct region *model, size_t alignment);

/* Puts part of a file behind both addresses of a hidden region, or nothing if `file` is -1. */
bool region_map(struct region *region, size_t offset, size_t bytes, int file, off_t file_offset);

void region_remove(struct region *region);
void regions_destroy(const struct context *context);

/* The region that holds the address, or NULL. */
struct region *region_find(const void *address);

/* The first region that ends after the address, or NULL. */
struct region *region_next(const void *address);

/* Where the simulation reaches the range; NULL unless all of it is in one region and accessible. */
char *region_reach(const void *address, size_t bytes);

/* Whether the address is, or has been, a device address. */
bool in_device_space(const void *address);

/* Whether the process has anything mapped on every page of the range. */
bool is_mapped(const void *address, size_t bytes);

unsigned long long new_buffer_id(void);

#endif
