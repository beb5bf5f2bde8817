#include "rma/group_window.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "core/error.h"
#include "core/job.h"
#include "pipeline/progress.h"

/* Each block has twice the pages of the last, since a host may attach only a few dozen. */
enum {
    MOST_BLOCKS = 24
};

struct spare_page {
    int64_t first_word;
    struct spare_page *next;
};

struct group_window {
    MPI_Win win;
    MPI_Group ranks;
    bool is_locked;
    int64_t number;  /* the same on every rank, and on no other window of these ranks */
    int64_t founder; /* stands for its rank 0, which chose the number */
    /* Under the job lock. */
    size_t users;
    LIST_ENTRY(group_window) link;
    /* Under `pages_mutex`. */
    char *blocks[MOST_BLOCKS];
    int block_count;
    size_t fresh_pages; /* at the start of the last block */
    struct spare_page *spare;
};

_Atomic int64_t group_window_flag;

/* Both under the job lock. */
static LIST_HEAD(, group_window) open_windows;
static bool has_finisher;

static _Atomic int64_t last_number;

/* Not the job lock, since attaching can wait for an origin's access. */
static pthread_mutex_t pages_mutex = PTHREAD_MUTEX_INITIALIZER;

static size_t bytes_of_block(int index)
{
    return (size_t)GROUP_WINDOW_PAGE << index;
}

static void free_handles(struct group_window *group)
{
    if (group->is_locked)
        host.Win_unlock_all(group->win);
    if (group->win != MPI_WIN_NULL)
        host.Win_free(&group->win);
    if (group->ranks != MPI_GROUP_NULL)
        host.Group_free(&group->ranks);
    group->is_locked = false;
    group->win = MPI_WIN_NULL;
}

static void destroy(struct group_window *group)
{
    free_handles(group);
    for (int index = 0; index < group->block_count; index++)
        munmap(group->blocks[index], bytes_of_block(index));
    free(group);
}

static bool comes_before(const struct group_window *one, const struct group_window *other)
{
    return one->number != other->number ? one->number < other->number
                                        : one->founder < other->founder;
}

static struct group_window *first_left_open(void)
{
    struct group_window *first = NULL;
    job_lock();
    for (struct group_window *each = LIST_FIRST(&open_windows); each; each = LIST_NEXT(each, link))
        if (each->win != MPI_WIN_NULL && (!first || comes_before(each, first)))
            first = each;
    job_unlock();
    return first;
}

/* Open MPI would free them among the program's in the order of its own table, which differs between
 * ranks. The records stay with the windows that the program has left open. */
static void finish(void)
{
    for (struct group_window *group; (group = first_left_open());) {
        progress_block();
        free_handles(group);
        progress_unblock();
    }
    has_finisher = false;
}

static int prepare_window(MPI_Win win)
{
    TRY(host.Win_set_errhandler(win, MPI_ERRORS_RETURN));
    TRY(host.Win_attach(win, (void *)&group_window_flag, sizeof group_window_flag));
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
static int make_window(struct group_window *group, const struct communicator *comm, bool *usable)
{
    MPI_Comm own;
    MPI_Win win;
    TRY(communicator_copy(comm, false, &own));
    bool made = host.Win_create_dynamic(MPI_INFO_NULL, own, &win) == 0;
    int error = made ? prepare_window(win) : 0;
    bool locked = made && !error;
    int all[] = {made && !shows_half_made_window(error), locked};
    host.Comm_free(&own);
    TRY(host.Allreduce(MPI_IN_PLACE, all, 2, MPI_INT, MPI_LAND, comm->handle));
    /* One that only some ranks have cannot be freed. */
    if (all[0]) {
        group->win = win;
        group->is_locked = locked;
    }
    *usable = all[1];
    return 0;
}

/* Threads can have made several at once. Every rank then chooses the oldest. */
static struct group_window *use_existing(MPI_Group ranks)
{
    struct group_window *oldest = NULL;
    job_lock();
    for (struct group_window *each = LIST_FIRST(&open_windows); each;
         each = LIST_NEXT(each, link)) {
        int likeness = MPI_UNEQUAL;
        if (each->win != MPI_WIN_NULL)
            host.Group_compare(each->ranks, ranks, &likeness);
        if (likeness == MPI_IDENT && (!oldest || each->number < oldest->number))
            oldest = each;
    }
    if (oldest)
        oldest->users++;
    job_unlock();
    return oldest;
}

/* What the ranks learn of each other: the largest of each of these. */
enum group_fact {
    FACT_FAILED,
    FACT_MOST_FOUND,  /* the number of the window that it can share, or 0 */
    FACT_LEAST_FOUND, /* negated */
    FACT_NEW_NUMBER,  /* from rank 0 */
    FACT_FOUNDER,     /* likewise */
    FACTS
};

/* Ranks find different windows if another thread is making or closing one just then. */
static int share_or_make(const struct communicator *comm, struct group_window *fresh,
                         struct group_window **opened)
{
    struct group_window *found = fresh ? use_existing(fresh->ranks) : NULL;
    int64_t number = found ? found->number : 0;
    int64_t facts[FACTS] = {!fresh, number, -number};
    if (comm->rank == 0) {
        facts[FACT_NEW_NUMBER] = ++last_number;
        facts[FACT_FOUNDER] = (int64_t)((job.token[0] + (uint64_t)job.rank) & INT64_MAX);
    }
    int error = host.Allreduce(MPI_IN_PLACE, facts, FACTS, MPI_INT64_T, MPI_MAX, comm->handle);
    if (!error && found && facts[FACT_MOST_FOUND] == -facts[FACT_LEAST_FOUND]) {
        *opened = found;
        return 0;
    }
    group_window_close(found);
    if (error || !fresh || facts[FACT_FAILED])
        return error;
    bool usable = false;
    TRY(make_window(fresh, comm, &usable));
    if (!usable)
        return 0;
    fresh->number = facts[FACT_NEW_NUMBER];
    fresh->founder = facts[FACT_FOUNDER];
    job_lock();
    LIST_INSERT_HEAD(&open_windows, fresh, link);
    if (!has_finisher)
        job_on_finalize(finish);
    has_finisher = true;
    job_unlock();
    *opened = fresh;
    return 0;
}

int group_window_open(const struct communicator *comm, struct group_window **group)
{
    struct group_window *fresh = malloc(sizeof *fresh);
    if (fresh) {
        *fresh = (struct group_window){.win = MPI_WIN_NULL, .ranks = MPI_GROUP_NULL, .users = 1};
        host.Comm_group(comm->handle, &fresh->ranks);
    }
    *group = NULL;
    int error = share_or_make(comm, fresh, group);
    if (fresh && *group != fresh)
        destroy(fresh);
    return error;
}

void group_window_close(struct group_window *group)
{
    if (!group)
        return;
    job_lock();
    bool is_last = --group->users == 0;
    if (is_last)
        LIST_REMOVE(group, link);
    job_unlock();
    if (is_last)
        destroy(group);
}

MPI_Win group_window_handle(const struct group_window *group)
{
    return group->win;
}

static bool add_block(struct group_window *group)
{
    size_t bytes = bytes_of_block(group->block_count);
    char *block = group->block_count < MOST_BLOCKS ? mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                                   : MAP_FAILED;
    if (block == MAP_FAILED)
        return false;
    if (host.Win_attach(group->win, block, (MPI_Aint)bytes) != MPI_SUCCESS) {
        munmap(block, bytes);
        return false;
    }
    group->blocks[group->block_count++] = block;
    group->fresh_pages = bytes / GROUP_WINDOW_PAGE;
    return true;
}

void *group_window_take_page(struct group_window *group)
{
    pthread_mutex_lock(&pages_mutex);
    void *page = group->spare;
    if (page) {
        group->spare = group->spare->next;
        memset(page, 0, GROUP_WINDOW_PAGE);
    } else if (group->fresh_pages || add_block(group)) {
        page = group->blocks[group->block_count - 1] + --group->fresh_pages * GROUP_WINDOW_PAGE;
    }
    pthread_mutex_unlock(&pages_mutex);
    return page;
}

void group_window_give_page(struct group_window *group, void *page)
{
    struct spare_page *spare = page;
    pthread_mutex_lock(&pages_mutex);
    spare->next = group->spare;
    group->spare = spare;
    pthread_mutex_unlock(&pages_mutex);
}
