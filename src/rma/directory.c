#include "rma/directory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/sizes.h"
#include "datatype/grow.h"
#include "pipeline/progress.h"

/* An origin may read it while its owner writes it. The seal shows whether it is whole. */
struct board_entry {
    struct region region; /* zeroed if the entry is free */
    uint64_t seal;
};

enum {
    PAGE_ENTRIES = GROUP_WINDOW_PAGE / sizeof(struct board_entry) - 1
};

/* A board is a chain of these, which only grows. */
struct board_page {
    _Atomic int64_t changes; /* Comes first. The host MPI adds to that of the first page. */
    struct page_contents {
        struct board_page *next;
        uint64_t seal; /* of `next` */
        struct board_entry entries[PAGE_ENTRIES];
    } contents;
};

static_assert(sizeof(struct board_page) <= GROUP_WINDOW_PAGE, "a page of a board fits in one");

/* A target's regions, the lowest first, as read after `changes` changes. */
struct known_regions {
    int64_t changes;
    struct region *regions;
    size_t count, capacity;
};

struct directory {
    struct group_window *group;
    MPI_Win win; /* the group's */
    int ranks;
    struct board_page *board;
    atomic_bool has_announced;
    /* The rest is under the job lock, and so are the contents of the board. */
    struct map known; /* by rank, plus one */
    /* The removed regions that origins may remember have their allocations within these. */
    size_t stale_first, stale_end;
    uint64_t removals;
    struct board_addresses {
        MPI_Aint board, flag;
    } addresses[]; /* of each rank; constant */
};

/* The directory's window has no handler to run. */
static int own_error(int result)
{
    return error_of_host(result, "win: the ranks could not tell each other what is attached");
}

static void forget(void *known)
{
    if (known)
        free(((struct known_regions *)known)->regions);
    free(known);
}

/* Sets `*possible` alike on every rank. */
static int connect_boards(struct directory *directory, const struct communicator *comm,
                          int *possible)
{
    TRY(group_window_open(comm, &directory->group));
    *possible = directory->group != NULL;
    if (!*possible)
        return 0;
    directory->win = group_window_handle(directory->group);
    directory->ranks = comm->size;
    directory->board = group_window_take_page(directory->group);
    struct board_addresses own = {(MPI_Aint)directory->board, (MPI_Aint)&group_window_flag};
    TRY(host.Allgather(&own, 2, MPI_AINT, directory->addresses, 2, MPI_AINT, comm->handle));
    for (int rank = 0; rank < directory->ranks; rank++)
        *possible &= directory->addresses[rank].board != 0;
    return 0;
}

int directory_open(const struct communicator *comm, struct directory **opened)
{
    struct directory *directory =
        calloc(1, sizeof *directory + (size_t)comm->size * sizeof *directory->addresses);
    int possible = directory != NULL;
    int error = host.Allreduce(MPI_IN_PLACE, &possible, 1, MPI_INT, MPI_LAND, comm->handle);
    if (!error && directory && possible)
        error = connect_boards(directory, comm, &possible);
    *opened = !error && possible ? directory : NULL;
    if (!*opened)
        directory_close(directory);
    return error;
}

void directory_close(struct directory *directory)
{
    if (!directory)
        return;
    for (struct board_page *page = directory->board, *next; page; page = next) {
        next = page->contents.next;
        group_window_give_page(directory->group, page);
    }
    group_window_close(directory->group);
    map_clear(&directory->known, forget);
    free(directory);
}

static uint64_t seal_of(const void *sealed, size_t bytes)
{
    uint64_t seal = 0, word;
    for (size_t at = 0; at < bytes; at += sizeof word) {
        memcpy(&word, (const char *)sealed + at, sizeof word);
        seal = (seal ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        seal ^= seal >> 32;
    }
    return seal;
}

static uint64_t seal_of_link(const struct page_contents *page)
{
    return seal_of(&(uint64_t){(uintptr_t)page->next}, sizeof(uint64_t));
}

static bool is_whole(const struct board_entry *entry)
{
    return entry->region.range.bytes &&
           entry->seal == seal_of(&entry->region, sizeof entry->region);
}

static int apply_one(const struct directory *directory, int rank, MPI_Aint address, MPI_Op op)
{
    static const int64_t one = 1;
    return host.Accumulate(&one, 1, MPI_INT64_T, rank, address, 1, MPI_INT64_T, op, directory->win);
}

static int raise_counters(const struct directory *directory)
{
    bool sets_flags = !directory->has_announced;
    int error = host.Win_sync(directory->win);
    for (int rank = 0; rank < directory->ranks && !error; rank++) {
        error = apply_one(directory, rank, directory->addresses[rank].board, MPI_SUM);
        if (!error && sets_flags)
            error = apply_one(directory, rank, directory->addresses[rank].flag, MPI_REPLACE);
    }
    return error_first(error, host.Win_flush_all(directory->win));
}

/* After it, no origin goes by an older reading of this rank's table. */
static int announce(struct directory *directory)
{
    job_lock();
    uint64_t removals = directory->removals;
    job_unlock();
    TRY(own_error(BLOCKING(raise_counters(directory))));
    directory->has_announced = true;
    job_lock();
    if (directory->removals == removals)
        directory->stale_first = directory->stale_end = 0;
    job_unlock();
    return 0;
}

/* A free entry has the address 0. Hold the job lock. */
static struct board_entry *entry_at(const struct directory *directory, MPI_Aint address)
{
    for (struct board_page *page = directory->board; page; page = page->contents.next)
        for (int index = 0; index < PAGE_ENTRIES; index++)
            if (page->contents.entries[index].region.range.first == address)
                return &page->contents.entries[index];
    return NULL;
}

static bool enter(struct directory *directory, const struct region *region)
{
    job_lock();
    struct board_entry *entry = entry_at(directory, 0);
    if (entry)
        *entry = (struct board_entry){*region, seal_of(region, sizeof *region)};
    job_unlock();
    return entry != NULL;
}

static int add_page(struct directory *directory)
{
    struct board_page *page = group_window_take_page(directory->group);
    if (!page)
        return fail(MPI_ERR_RMA_ATTACH, "base: no memory is left to list it in; detach some "
                                        "regions, or attach larger ones");
    job_lock();
    struct page_contents *last = &directory->board->contents;
    while (last->next)
        last = &last->next->contents;
    last->next = page;
    last->seal = seal_of_link(last);
    job_unlock();
    return 0;
}

int directory_add(struct directory *directory, const struct region *region)
{
    while (!enter(directory, region))
        TRY(add_page(directory));
    int error = announce(directory);
    if (error)
        directory_remove(directory, region->range.first);
    return error;
}

void directory_remove(struct directory *directory, MPI_Aint address)
{
    job_lock();
    struct board_entry *entry = entry_at(directory, address);
    if (entry) {
        size_t first = (size_t)entry->region.allocation.first;
        directory->stale_first =
            directory->stale_end ? smaller(directory->stale_first, first) : first;
        directory->stale_end = larger(directory->stale_end, first + entry->region.allocation.bytes);
        directory->removals++;
        *entry = (struct board_entry){0};
    }
    job_unlock();
}

int directory_reuse(struct directory *directory, struct byte_range range)
{
    job_lock();
    bool overlaps = (size_t)range.first < directory->stale_end &&
                    directory->stale_first < (size_t)range.first + range.bytes;
    job_unlock();
    return overlaps ? announce(directory) : 0;
}

bool directory_is_in_use(const struct directory *directory)
{
    return directory->board->changes != 0;
}

static uintptr_t key_of(int rank)
{
    return (uintptr_t)rank + 1;
}

/* Takes the list over. Another thread may have read the table later. */
static int remember(struct directory *directory, int rank, struct known_regions *known)
{
    job_lock();
    struct known_regions *other = map_get(&directory->known, key_of(rank));
    bool is_newer = !other || other->changes < known->changes;
    int error = is_newer ? map_put(&directory->known, key_of(rank), known) : 0;
    job_unlock();
    forget(is_newer && !error ? other : known);
    return error;
}

static int fetch_page(const struct directory *directory, int rank, MPI_Aint address,
                      struct page_contents *page)
{
    address += (MPI_Aint)offsetof(struct board_page, contents);
    TRY(host.Get(page, sizeof *page, MPI_BYTE, rank, address, sizeof *page, MPI_BYTE,
                 directory->win));
    return host.Win_flush(rank, directory->win);
}

static int by_address(const void *one, const void *other)
{
    MPI_Aint first = ((const struct region *)one)->range.first;
    MPI_Aint second = ((const struct region *)other)->range.first;
    return (first > second) - (first < second);
}

/* What is not whole is being written, and the counter will be raised again for it. */
static int fetch_table(const struct directory *directory, int rank, struct page_contents *page,
                       struct known_regions *known)
{
    for (MPI_Aint address = directory->addresses[rank].board; address;) {
        TRY(own_error(BLOCKING(fetch_page(directory, rank, address, page))));
        for (int index = 0; index < PAGE_ENTRIES; index++) {
            if (!is_whole(&page->entries[index]))
                continue;
            TRY(grow((void *)&known->regions, &known->capacity, known->count,
                     sizeof *known->regions));
            known->regions[known->count++] = page->entries[index].region;
        }
        address = page->seal == seal_of_link(page) ? (MPI_Aint)page->next : 0;
    }
    if (known->count)
        qsort(known->regions, known->count, sizeof *known->regions, by_address);
    return 0;
}

static int read_table(struct directory *directory, int rank, int64_t changes)
{
    struct page_contents *page = malloc(sizeof *page);
    struct known_regions *known = calloc(1, sizeof *known);
    int error = page && known ? fetch_table(directory, rank, page, known) : fail_no_memory();
    free(page);
    if (error) {
        forget(known);
        return error;
    }
    known->changes = changes;
    return remember(directory, rank, known);
}

static struct region lowest_known(void *list, struct byte_range range)
{
    const struct known_regions *known = list;
    size_t low = 0, high = known->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (byte_range_end(known->regions[middle].range) <= range.first)
            low = middle + 1;
        else
            high = middle;
    }
    bool overlaps =
        low < known->count && byte_range_overlap(known->regions[low].range, range).bytes;
    return overlaps ? known->regions[low] : (struct region){0};
}

/* False if the rank's table must be read first. */
static bool look_up(struct directory *directory, int rank, int64_t changes, struct byte_range range,
                    struct region *region)
{
    job_lock();
    struct known_regions *known = map_get(&directory->known, key_of(rank));
    bool is_current = known && known->changes >= changes;
    if (is_current)
        *region = region_find(lowest_known, known, range);
    job_unlock();
    return is_current;
}

int directory_find(struct directory *directory, int rank, struct byte_range range,
                   struct region *region)
{
    int64_t changes = directory->board->changes;
    while (!look_up(directory, rank, changes, range, region))
        TRY(read_table(directory, rank, changes));
    return 0;
}
