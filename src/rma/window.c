#include "rma/window.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "rma/direct.h"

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
    return window && (window->exposure || window->direct) ? window : NULL;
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

/* Frees the record if it fails. */
static int add_record(struct window *window, MPI_Win win)
{
    window->handle = win;
    job_lock();
    int error = map_put(&windows, MAP_KEY(win), window);
    job_unlock();
    if (error)
        free(window);
    return error;
}

int window_get(MPI_Win win, struct window **window)
{
    job_lock();
    *window = window_find(win);
    int error = 0;
    if (!*window && !(error = window_new(window)))
        error = add_record(*window, win);
    job_unlock();
    return error;
}

int window_adopt(struct window *window, MPI_Win win)
{
    TRY(add_record(window, win));
    atomic_fetch_add(&with_device_memory, 1);
    exposure_enlist(window->exposure);
    return 0;
}

void window_set_dying(struct window *window, bool dying)
{
    job_lock();
    window->dying = dying;
    window->freer = pthread_self();
    job_unlock();
}

void window_remove(struct window *window)
{
    job_lock();
    if (map_get(&windows, MAP_KEY(window->handle)) == window)
        map_remove(&windows, MAP_KEY(window->handle));
    job_unlock();
    if (window->exposure || window->direct)
        atomic_fetch_sub(&with_device_memory, 1);
    direct_close(window->direct);
    exposure_close(window->exposure);
    staged_close(&window->staged);
    free(window);
}
