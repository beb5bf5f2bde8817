#include "region.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "vmm.h"

static const size_t SPACE_BYTES = (size_t)256 << 30;
static char *space;

/* Sorted by address. */
static struct region **regions;
static size_t count, capacity;

unsigned long long new_buffer_id(void)
{
    static unsigned long long last;
    return ++last;
}

bool in_device_space(const void *address)
{
    return space && (uintptr_t)address - (uintptr_t)space < SPACE_BYTES;
}

bool is_mapped(const void *address, size_t bytes)
{
    size_t into_page = (uintptr_t)address % whole_pages(1);
    return address && msync((char *)address - into_page, into_page + bytes, MS_ASYNC) == 0;
}

static size_t position_of(const void *address)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)regions[middle]->base + regions[middle]->bytes > (uintptr_t)address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct region *region_next(const void *address)
{
    size_t position = position_of(address);
    return position < count ? regions[position] : NULL;
}

struct region *region_find(const void *address)
{
    struct region *region = region_next(address);
    return region && (uintptr_t)region->base <= (uintptr_t)address ? region : NULL;
}

char *region_reach(const void *address, size_t bytes)
{
    struct region *region = region_find(address);
    if (!region)
        return NULL;
    size_t offset = (size_t)((const char *)address - region->base);
    if (bytes > region->bytes - offset ||
        (region->kind == REGION_RESERVED && vmm_accessible_bytes(region, offset) < bytes))
        return NULL;
    return region->view + offset;
}

static char *reserve(char *at, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    at = mmap(at, bytes, PROT_NONE, flags, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

/* Leaves a page between neighbours, so that an overrun never lands in the next allocation. */
static char *lowest_free_address(size_t bytes, size_t alignment)
{
    if (!space)
        space = reserve(NULL, SPACE_BYTES);
    if (!space || bytes > SPACE_BYTES || alignment > SPACE_BYTES)
        return NULL;
    size_t guard = whole_pages(1);
    size_t needed = whole_pages(bytes) + guard;
    char *at = space + guard;
    for (size_t i = position_of(space);; i++) {
        at += -(uintptr_t)at & (alignment - 1);
        if (i == count || at + needed <= regions[i]->base || !in_device_space(regions[i]->base))
            return in_device_space(at + needed) ? at : NULL;
        at = regions[i]->base + whole_pages(regions[i]->bytes) + guard;
    }
}

static bool make_room(void)
{
    if (count < capacity)
        return true;
    struct region **larger = reallocarray(regions, 2 * capacity + 64, sizeof(struct region *));
    if (!larger)
        return false;
    regions = larger;
    capacity = 2 * capacity + 64;
    return true;
}

struct region *region_add(const struct region *model, size_t alignment)
{
    struct region *region = make_room() ? malloc(sizeof *region) : NULL;
    if (!region)
        return NULL;
    *region = *model;
    region->id = new_buffer_id();
    region->view = region->base;
    if (region_is_hidden(region)) {
        region->base = lowest_free_address(region->bytes, alignment);
        region->view = region->base ? reserve(NULL, region->bytes) : NULL;
    }
    if (!region->view) {
        free(region);
        return NULL;
    }
    size_t position = position_of(region->base);
    memmove(regions + position + 1, regions + position,
            (count++ - position) * sizeof(struct region *));
    regions[position] = region;
    return region;
}

bool region_map(struct region *region, size_t offset, size_t bytes, int file, off_t file_offset)
{
    char *base = region->base + offset;
    char *view = region->view + offset;
    int flags = MAP_SHARED | MAP_FIXED;
    if (file < 0)
        return reserve(base, bytes) && reserve(view, bytes);
    return mmap(base, bytes, PROT_NONE, flags, file, file_offset) != MAP_FAILED &&
           mmap(view, bytes, PROT_READ | PROT_WRITE, flags, file, file_offset) != MAP_FAILED;
}

void region_remove(struct region *region)
{
    size_t position = position_of(region->base);
    memmove(regions + position, regions + position + 1,
            (--count - position) * sizeof(struct region *));
    if (region_is_hidden(region)) {
        reserve(region->base, region->bytes);
        munmap(region->view, region->bytes);
    } else if (region->kind != REGION_REGISTERED) {
        munmap(region->base, whole_granules(region->bytes));
    }
    if (region->kind == REGION_DEVICE || region->kind == REGION_POOL)
        backing_give(&region->backing);
    free(region);
}

void regions_destroy(const struct context *context)
{
    for (size_t i = count; i-- > 0;)
        if (regions[i]->context == context)
            region_remove(regions[i]);
}
