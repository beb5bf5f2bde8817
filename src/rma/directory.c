#include "rma/directory.h"

#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/sizes.h"
#include "pipeline/progress.h"

enum {
    MOST_REGIONS = 1024, /* of one rank in one window */
    /* What a rank tells the others in place of its board's address. */
    NO_WINDOW = 0,
    UNUSABLE_WINDOW = 1
};

/* An origin may read it while its owner writes it. The seal shows whether it is whole. */
struct board_entry {
    struct region region; /* with no bytes if the entry is free */
    uint64_t seal;
};

struct board {
    _Atomic int64_t changes; /* Comes first. The host MPI adds to it. */
    struct board_entry entries[MOST_REGIONS];
};

/* A target's regions, as read after `changes` changes. */
struct known_regions {
    int64_t changes;
    size_t count;
    struct region regions[];
};

struct directory {
    MPI_Win win;
    bool is_locked;
    int ranks;
    int slot; /* in `boards` */
    struct board *board;
    /* The rest is under the job lock, and so are the board's entries. */
    struct map known; /* by rank, plus one */
    /* The removed regions that origins may remember lie within these addresses. */
    size_t stale_first, stale_end;
    uint64_t removals;
    MPI_Aint addresses[]; /* of each rank's board; constant */
};

/* Made in order and never freed, so that they can be read without a lock. */
static struct board *_Atomic boards[MOST_DIRECTORIES];
static bool board_is_taken[MOST_DIRECTORIES]; /* under the job lock */

/* The directory's window has no handler to run. */
static int own_error(int result)
{
    return error_of_host(result, "win: the ranks could not tell each other what is attached");
}

static struct directory *directory_new(int ranks)
{
    struct directory *directory = calloc(1, sizeof *directory + (size_t)ranks * sizeof(MPI_Aint));
    if (!directory)
        return NULL;
    directory->win = MPI_WIN_NULL;
    directory->ranks = ranks;
    job_lock();
    int slot = 0;
    while (slot < MOST_DIRECTORIES && board_is_taken[slot])
        slot++;
    if (slot < MOST_DIRECTORIES) {
        if (!boards[slot])
            boards[slot] = calloc(1, sizeof(struct board));
        directory->slot = slot;
        directory->board = boards[slot];
        board_is_taken[slot] = directory->board != NULL;
    }
    job_unlock();
    if (directory->board)
        return directory;
    free(directory);
    return NULL;
}

static int open_board(const struct directory *directory, MPI_Win win)
{
    TRY(host.Win_set_errhandler(win, MPI_ERRORS_RETURN));
    TRY(host.Win_attach(win, directory->board, sizeof(struct board)));
    return host.Win_lock_all(MPI_MODE_NOCHECK, win);
}

/* With no communicator left, MPICH 4.0 reports success for a window that has no flavour. Freeing
 * that would crash. */
static bool shows_half_made_window(int error)
{
    int class = MPI_SUCCESS;
    return error && host.Error_class(error, &class) == 0 && class == MPI_ERR_RMA_FLAVOR;
}

/* It is dynamic like the program's, since some hosts abort in MPI_Finalize at any other kind that
 * was not freed. A host that cannot make it tells a private communicator, and the program goes on.
 */
static int make_window(struct directory *directory, const struct communicator *comm,
                       int *all_have_it)
{
    MPI_Comm own;
    MPI_Win win;
    TRY(communicator_copy(comm, false, &own));
    bool made = host.Win_create_dynamic(MPI_INFO_NULL, own, &win) == 0;
    int error = made ? open_board(directory, win) : 0;
    bool locked = made && !error;
    made &= !shows_half_made_window(error);
    host.Comm_free(&own);
    MPI_Aint address = made ? UNUSABLE_WINDOW : NO_WINDOW;
    if (locked)
        address = (MPI_Aint)directory->board;
    TRY(host.Allgather(&address, 1, MPI_AINT, directory->addresses, 1, MPI_AINT, comm->handle));
    *all_have_it = locked;
    for (int rank = 0; rank < directory->ranks; rank++) {
        made &= directory->addresses[rank] != NO_WINDOW;
        *all_have_it &= made && directory->addresses[rank] != UNUSABLE_WINDOW;
    }
    /* One that only some ranks have cannot be freed. */
    if (made) {
        directory->win = win;
        directory->is_locked = locked;
    }
    return 0;
}

int directory_open(const struct communicator *comm, struct directory **opened)
{
    struct directory *directory = directory_new(comm->size);
    int possible = directory != NULL;
    int error = host.Allreduce(MPI_IN_PLACE, &possible, 1, MPI_INT, MPI_LAND, comm->handle);
    if (!error && directory && possible)
        error = make_window(directory, comm, &possible);
    *opened = !error && possible ? directory : NULL;
    if (!*opened)
        directory_close(directory);
    return error;
}

void directory_close(struct directory *directory)
{
    if (!directory)
        return;
    if (directory->is_locked)
        host.Win_unlock_all(directory->win);
    if (directory->win != MPI_WIN_NULL)
        host.Win_free(&directory->win);
    job_lock();
    if (atomic_exchange(&directory->board->changes, 0))
        memset(directory->board->entries, 0, sizeof directory->board->entries);
    board_is_taken[directory->slot] = false;
    job_unlock();
    map_clear(&directory->known, free);
    free(directory);
}

static uint64_t seal_of(const struct region *region)
{
    const uint64_t words[] = {(uint64_t)region->address, region->bytes, (uint64_t)region->shadow};
    uint64_t seal = 0;
    for (size_t index = 0; index < sizeof words / sizeof *words; index++) {
        seal = (seal ^ words[index]) * UINT64_C(0x9e3779b97f4a7c15);
        seal ^= seal >> 32;
    }
    return seal;
}

static bool is_whole(const struct board_entry *entry)
{
    return entry->region.bytes && entry->seal == seal_of(&entry->region);
}

static int raise_counters(const struct directory *directory)
{
    static const int64_t one = 1;
    int error = host.Win_sync(directory->win);
    for (int rank = 0; rank < directory->ranks && !error; rank++)
        error = host.Accumulate(&one, 1, MPI_INT64_T, rank, directory->addresses[rank], 1,
                                MPI_INT64_T, MPI_SUM, directory->win);
    return error_first(error, host.Win_flush_all(directory->win));
}

/* After it, no origin goes by an older reading of this rank's table. */
static int announce(struct directory *directory)
{
    job_lock();
    uint64_t removals = directory->removals;
    job_unlock();
    TRY(own_error(BLOCKING(raise_counters(directory))));
    job_lock();
    if (directory->removals == removals)
        directory->stale_first = directory->stale_end = 0;
    job_unlock();
    return 0;
}

/* A free entry has the address 0. Hold the job lock. */
static struct board_entry *entry_at(const struct directory *directory, MPI_Aint address)
{
    for (int index = 0; index < MOST_REGIONS; index++)
        if (directory->board->entries[index].region.address == address)
            return &directory->board->entries[index];
    return NULL;
}

int directory_add(struct directory *directory, const struct region *region)
{
    job_lock();
    struct board_entry *entry = entry_at(directory, 0);
    if (entry)
        *entry = (struct board_entry){*region, seal_of(region)};
    job_unlock();
    if (!entry)
        return fail(MPI_ERR_RMA_ATTACH,
                    "base: this rank has attached %d regions of device memory already; detach "
                    "some, or attach larger ones",
                    MOST_REGIONS);
    int error = announce(directory);
    if (error)
        directory_remove(directory, region->address);
    return error;
}

void directory_remove(struct directory *directory, MPI_Aint address)
{
    job_lock();
    struct board_entry *entry = entry_at(directory, address);
    if (entry) {
        size_t first = (size_t)address;
        directory->stale_first =
            directory->stale_end ? smaller(directory->stale_first, first) : first;
        directory->stale_end = larger(directory->stale_end, first + entry->region.bytes);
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

bool directory_any_in_use(void)
{
    for (int slot = 0; slot < MOST_DIRECTORIES && boards[slot]; slot++)
        if (boards[slot]->changes)
            return true;
    return false;
}

static uintptr_t key_of(int rank)
{
    return (uintptr_t)rank + 1;
}

/* Another thread may have read the table later. */
static int remember(struct directory *directory, int rank, int64_t changes,
                    const struct board_entry *entries)
{
    size_t count = 0;
    for (int index = 0; index < MOST_REGIONS; index++)
        count += is_whole(&entries[index]);
    struct known_regions *known = malloc(sizeof *known + count * sizeof *known->regions);
    if (!known)
        return fail_no_memory();
    *known = (struct known_regions){.changes = changes};
    for (int index = 0; index < MOST_REGIONS; index++)
        if (is_whole(&entries[index]))
            known->regions[known->count++] = entries[index].region;
    job_lock();
    struct known_regions *other = map_get(&directory->known, key_of(rank));
    bool is_newer = !other || other->changes < changes;
    int error = is_newer ? map_put(&directory->known, key_of(rank), known) : 0;
    job_unlock();
    free(is_newer && !error ? other : known);
    return error;
}

static int fetch_table(const struct directory *directory, int rank, struct board_entry *entries)
{
    int bytes = sizeof directory->board->entries;
    MPI_Aint table = directory->addresses[rank] + (MPI_Aint)offsetof(struct board, entries);
    TRY(host.Get(entries, bytes, MPI_BYTE, rank, table, bytes, MPI_BYTE, directory->win));
    return host.Win_flush(rank, directory->win);
}

static int read_table(struct directory *directory, int rank, int64_t changes)
{
    struct board_entry *entries = malloc(sizeof directory->board->entries);
    if (!entries)
        return fail_no_memory();
    int error = own_error(BLOCKING(fetch_table(directory, rank, entries)));
    if (!error)
        error = remember(directory, rank, changes, entries);
    free(entries);
    return error;
}

/* False if the rank's table must be read first. `*region` is left alone if none is there. */
static bool look_up(struct directory *directory, int rank, int64_t changes, struct byte_range range,
                    struct region *region)
{
    job_lock();
    const struct known_regions *known = map_get(&directory->known, key_of(rank));
    bool is_current = known && known->changes >= changes;
    for (size_t index = 0; is_current && index < known->count && !region->bytes; index++)
        if (region_meets(&known->regions[index], range))
            *region = known->regions[index];
    job_unlock();
    return is_current;
}

int directory_find(struct directory *directory, int rank, struct byte_range range,
                   struct region *region)
{
    int64_t changes = directory->board->changes;
    while (changes && !look_up(directory, rank, changes, range, region))
        TRY(read_table(directory, rank, changes));
    return 0;
}
