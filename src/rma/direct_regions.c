/* The device memory attached to a dynamic window. Each rank lists its own in shared memory, and an
 * origin maps a region when it first accesses it, unless it has a shadow. */
#include <stdlib.h>
#include <unistd.h>

#include "rma/direct_state.h"
#include "rma/proxy.h"
#include "staging/export.h"

struct region_entry {
    _Atomic uint64_t next; /* a shared name, or 0 */
    struct attached_region region;
    struct shared_block block; /* its own, in the owner's process */
};

static struct target_words *own_words(const struct direct *direct)
{
    return direct->targets[direct->team.rank].words;
}

/* It has a page to itself, since some hosts attach whole pages. */
static int attach_anchor(struct target_words *words, MPI_Win win)
{
    size_t page = (size_t)getpagesize();
    char *anchor = aligned_alloc(page, page);
    if (!anchor)
        return fail_no_memory();
    *anchor = 0;
    int error = host.Win_attach(win, anchor, 1);
    if (error)
        free(anchor);
    else
        words->anchor = anchor;
    return error;
}

static int add_to_list(struct target_words *words, struct attached_region region)
{
    struct shared_block block;
    if (!shared_take(sizeof(struct region_entry), &block))
        return fail(MPI_ERR_RMA_ATTACH,
                    "base: no shared memory is left to list it in; free some in /dev/shm");
    direct_seize(&words->listing);
    *(struct region_entry *)block.at = (struct region_entry){words->regions, region, block};
    words->regions = shared_name(block.at);
    words->listing = false;
    return 0;
}

/* Another region of the allocation settles the route, whatever peers have been refused since. */
static bool name_region(const struct direct *direct, const struct view *device,
                        struct attached_region *region)
{
    struct attached_region other =
        direct_lowest_region(direct, direct->team.rank, region->place.allocation);
    if (other.place.shadow)
        return false;
    if (!other.place.range.bytes || other.name.allocation_id != device->memory.allocation.id)
        return export_in_place(&device->memory, device->base, EXPORT_TO_KEEP, EXPORT_ANY_PEER,
                               &region->name);
    region->name = other.name;
    region->name.offset = (uint64_t)(device->base - other.name.base);
    return true;
}

int direct_attach(struct direct *direct, MPI_Win win, const struct view *device, bool *mapped)
{
    struct target_words *words = own_words(direct);
    struct attached_region region = {.place = region_of_view(device)};
    uint64_t proxy = name_region(direct, device, &region) ? proxy_offer() : 0;
    *mapped = proxy != 0;
    if (!*mapped)
        return 0;
    words->proxy = proxy;
    rma_lock();
    int error = words->anchor ? 0 : attach_anchor(words, win);
    direct_use_context(direct, direct->queue.stream ? direct->queue.stream->context
                                                    : device->memory.context);
    rma_unlock();
    return error ? error : add_to_list(words, region);
}

int direct_attach_shadowed(struct direct *direct, const struct region *region)
{
    return add_to_list(own_words(direct), (struct attached_region){.place = *region});
}

bool direct_detach(struct direct *direct, const void *base)
{
    struct target_words *words = own_words(direct);
    struct shared_block block = {0};
    direct_seize(&words->listing);
    for (_Atomic uint64_t *link = &words->regions; *link && !block.at;) {
        struct region_entry *entry = shared_find(*link);
        if (entry->region.place.range.first == (MPI_Aint)base) {
            block = entry->block;
            *link = entry->next;
        }
        link = &entry->next;
    }
    words->listing = false;
    bool found = block.at != NULL;
    shared_give(&block);
    return found;
}

void direct_detach_all(struct direct *direct, MPI_Win win)
{
    struct target_words *words = own_words(direct);
    while (words->regions) {
        const struct region_entry *first = shared_find(words->regions);
        direct_detach(direct, (void *)first->region.place.range.first);
    }
    if (words->anchor)
        host.Win_detach(win, words->anchor);
    free(words->anchor);
    words->anchor = NULL;
}

struct attached_region direct_lowest_region(const struct direct *direct, int rank,
                                            struct byte_range range)
{
    struct target_words *words = direct->targets[rank].words;
    struct attached_region lowest = {0};
    direct_seize(&words->listing);
    for (uint64_t name = words->regions; name;) {
        const struct region_entry *entry = shared_find(name);
        if (region_is_lower(&entry->region.place, range, &lowest.place))
            lowest = entry->region;
        /* Regions do not overlap, so none can be lower than one that has the first byte. */
        name =
            lowest.place.range.bytes && lowest.place.range.first <= range.first ? 0 : entry->next;
    }
    words->listing = false;
    return lowest;
}

bool direct_has_regions(const struct direct *direct, int rank)
{
    return direct_is_dynamic(direct) && !direct->left && direct->targets[rank].words->regions;
}

struct region_list {
    const struct direct *direct;
    int rank;
};

static struct region lowest_place(void *user, struct byte_range range)
{
    const struct region_list *list = user;
    return direct_lowest_region(list->direct, list->rank, range).place;
}

struct region direct_find_region(const struct direct *direct, int rank, struct byte_range range)
{
    return region_find(lowest_place, &(struct region_list){direct, rank}, range);
}
