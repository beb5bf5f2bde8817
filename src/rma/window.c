#include "rma/window.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "rma/operands.h"
#include "staging/admit.h"

static struct map windows;
static atomic_int with_device_memory;

struct window *window_find(MPI_Win win)
{
    job_lock();
    struct window *window = map_get(&windows, MAP_KEY(win));
    /* The host may have given the handle to another thread's new window already. */
    if (window && window->dying && !pthread_equal(window->freer, pthread_self()))
        window = NULL;
    job_unlock();
    return window;
}

struct window *window_find_with_device_memory(MPI_Win win)
{
    if (!atomic_load_explicit(&with_device_memory, memory_order_relaxed))
        return NULL;
    struct window *window = window_find(win);
    return window && window->adopted ? window : NULL;
}

int window_new(struct window **window)
{
    job_lock();
    int error = map_reserve(&windows);
    job_unlock();
    TRY(error);
    *window = calloc(1, sizeof **window);
    return *window ? 0 : fail(MPI_ERR_NO_MEM, "win: no memory for a record of the window");
}

int window_enter(struct window *window, MPI_Win win)
{
    window->handle = win;
    job_lock();
    int error = map_put(&windows, MAP_KEY(win), window);
    job_unlock();
    return error;
}

int window_get(MPI_Win win, struct window **window)
{
    job_lock();
    *window = window_find(win);
    int error = 0;
    if (!*window && !(error = window_new(window)))
        (void)window_enter(*window, win); /* The lock has kept the room for it. */
    job_unlock();
    return error;
}

void window_adopt(struct window *window)
{
    job_lock();
    with_device_memory += !window->adopted;
    window->adopted = true;
    job_unlock();
    exposure_enlist(window->exposure);
}

bool window_may_have_regions(const struct window *window, int rank)
{
    if (rank < 0 || rank >= window->size)
        return false;
    return window->directory ? directory_is_in_use(window->directory)
                             : direct_has_regions(window->direct, rank);
}

int window_find_region(const struct window *window, int rank, struct byte_range range,
                       struct region *region)
{
    if (window->directory)
        return directory_find(window->directory, rank, range, region);
    *region = direct_find_region(window->direct, rank, range);
    return 0;
}

int window_classify(const struct origin *origin, const void *base, MPI_Aint size, struct view *view,
                    bool *on_device)
{
    *view = (struct view){0};
    *on_device = false;
    if (view_would_be_host(base, size, MPI_BYTE))
        return 0;
    TRY(view_open(view, "base", base, size, MPI_BYTE));
    int error = admit(origin, FAMILY_RMA, "base", view, on_device);
    if (error || !*on_device)
        view_close(view);
    if (view->memory.kind == MEMORY_MANAGED && settings.staging[FAMILY_RMA] != POLICY_PIPELINE)
        *on_device = false;
    return error;
}

int window_note_access(struct window *window, const struct rma_access *access)
{
    bool writes = access->verb != RMA_GET && operand_is_used(access, RMA_SOURCE);
    /* MPICH 5 reports success for a bad rank once a handler of the program's has run. */
    if (!writes || access->target.rank < 0 || access->target.rank >= window->size)
        return 0;
    if (window->notes)
        TRY(journal_record(&window->notes->journal, access));
    /* Counted only now, so that a flush which sees the count also completes the update. */
    if (window->exposure && access->target.rank == window->rank)
        window->exposure->own_updates++;
    return 0;
}

void window_set_dying(struct window *window, bool dying)
{
    job_lock();
    window->dying = dying;
    window->freer = pthread_self();
    job_unlock();
}

int window_destroy(struct window *window)
{
    job_lock();
    if (map_get(&windows, MAP_KEY(window->handle)) == window)
        map_remove(&windows, MAP_KEY(window->handle));
    job_unlock();
    if (window->adopted)
        atomic_fetch_sub(&with_device_memory, 1);
    direct_close(window->direct);
    exposure_close(window->exposure);
    notes_free(window->notes);
    directory_close(window->directory);
    staged_close(&window->staged);
    int error = allocate_give_back(&window->allocated);
    free(window->origins.ranks);
    free(window->targets.ranks);
    free(window);
    return error;
}
