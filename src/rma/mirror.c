#include "rma/mirror.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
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
    size_t users;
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
int mirror_take(const void *window, struct region *region, struct mirror **taken)
{
    job_lock();
    struct mirror *mirror = find(window, with_margins(region->allocation));
    if (!mirror)
        mirror = add(window, with_margins(region->allocation));
    if (!mirror)
        mirror = add(window, with_margins(region->range));
    if (mirror) {
        mirror->users++;
        region->shadow = (MPI_Aint)mirror->at + (region->range.first - mirror->range.first);
    }
    job_unlock();
    *taken = mirror;
    if (!mirror)
        return shadow_no_memory(region->range.bytes);
    /* Each small region would otherwise take a huge page. */
    if (region->range.bytes < region->allocation.bytes / 2)
        (void)madvise(mirror->at, mirror->range.bytes, MADV_NOHUGEPAGE);
    return 0;
}

/* The pages at its ends may hold other regions. */
static void return_pages(const struct region *region)
{
    size_t page = (size_t)getpagesize();
    size_t first = ((size_t)region->shadow + page - 1) / page * page;
    size_t end = ((size_t)region->shadow + region->range.bytes) / page * page;
    if (first < end)
        (void)madvise((void *)first, end - first, MADV_DONTNEED);
}

void mirror_give(struct mirror *mirror, const struct region *region)
{
    if (!mirror)
        return;
    return_pages(region);
    job_lock();
    bool is_last = --mirror->users == 0;
    if (is_last)
        LIST_REMOVE(mirror, link);
    job_unlock();
    if (!is_last)
        return;
    munmap(mirror->at, mirror->range.bytes);
    free(mirror);
}
