#include "rma/mirror.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/job.h"
#include "rma/shadow.h"

/* A page, since MPICH 4.0 over UCX misplaces the data of a window whose base is not aligned. */
enum {
    MARGIN = 4096
};

struct mirror {
    const void *window;
    struct byte_range range; /* on the device, with the margins */
    char *at;
    LIST_HEAD(, mirror_place) places;
    LIST_ENTRY(mirror) link;
};

static LIST_HEAD(, mirror) mirrors; /* under the job lock */

static struct byte_range with_margins(struct byte_range range)
{
    return (struct byte_range){range.first - MARGIN, range.bytes + 2 * (size_t)MARGIN};
}

static struct mirror *find(const void *window, struct byte_range range)
{
    struct mirror *mirror = LIST_FIRST(&mirrors);
    while (mirror && (mirror->window != window || !byte_range_holds(mirror->range, range)))
        mirror = LIST_NEXT(mirror, link);
    return mirror;
}

static struct mirror *add(const void *window, struct byte_range range)
{
    struct mirror *mirror = malloc(sizeof *mirror);
    char *at = mirror ? mmap(NULL, range.bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                      : MAP_FAILED;
    if (at == MAP_FAILED) {
        free(mirror);
        return NULL;
    }
    *mirror = (struct mirror){.window = window, .range = range, .at = at};
    LIST_INSERT_HEAD(&mirrors, mirror, link);
    return mirror;
}

/* A process that is short of addresses may still have enough for the region alone. */
int mirror_take(const void *window, struct region *region, struct mirror_place *place)
{
    job_lock();
    struct mirror *mirror = find(window, with_margins(region->allocation));
    if (!mirror)
        mirror = add(window, with_margins(region->allocation));
    if (!mirror)
        mirror = add(window, with_margins(region->range));
    if (mirror) {
        region->shadow = (MPI_Aint)mirror->at + (region->range.first - mirror->range.first);
        *place = (struct mirror_place){.mirror = mirror, .region = *region};
        LIST_INSERT_HEAD(&mirror->places, place, link);
    }
    job_unlock();
    if (!mirror)
        return shadow_no_memory(region->range.bytes);
    /* Each small region would otherwise take a huge page. */
    if (region->range.bytes < region->allocation.bytes / 2)
        (void)madvise(mirror->at, mirror->range.bytes, MADV_NOHUGEPAGE);
    return 0;
}

static struct region lowest_place(void *user, struct byte_range range)
{
    const struct mirror *mirror = user;
    struct region lowest = {0};
    for (struct mirror_place *each = LIST_FIRST(&mirror->places); each;
         each = LIST_NEXT(each, link))
        if (region_is_lower(&each->region, range, &lowest))
            lowest = each->region;
    return lowest;
}

/* The pages at the ends of an unused range may hold other regions. */
static void return_pages(struct mirror *mirror, const struct region *region)
{
    size_t page = (size_t)getpagesize();
    for (struct byte_range rest = region->range; rest.bytes >= page;) {
        struct byte_range unused = region_next_gap(lowest_place, mirror, &rest);
        size_t at = (size_t)region_redirect(region, unused.first);
        size_t first = (at + page - 1) / page * page, end = (at + unused.bytes) / page * page;
        if (first < end)
            (void)madvise((void *)first, end - first, MADV_DONTNEED);
    }
}

void mirror_give(struct mirror_place *place)
{
    struct mirror *mirror = place->mirror;
    if (!mirror)
        return;
    job_lock();
    LIST_REMOVE(place, link);
    bool is_last = LIST_EMPTY(&mirror->places);
    if (is_last)
        LIST_REMOVE(mirror, link);
    else
        return_pages(mirror, &place->region);
    job_unlock();
    if (!is_last)
        return;
    munmap(mirror->at, mirror->range.bytes);
    free(mirror);
}
