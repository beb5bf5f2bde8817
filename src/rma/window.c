#include "rma/window.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "rma/direct.h"
#include "rma/rma.h"
#include "staging/admit.h"
#include "staging/progress.h"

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

static int add_record(MPI_Win win, struct window **added)
{
    struct window *window = calloc(1, sizeof *window);
    if (!window)
        return fail(MPI_ERR_NO_MEM, "win: no memory for a record of the window");
    window->handle = win;
    int error = map_put(&windows, MAP_KEY(win), window);
    if (error) {
        free(window);
        return error;
    }
    *added = window;
    return 0;
}

int window_get(MPI_Win win, struct window **window)
{
    job_lock();
    *window = window_find(win);
    int error = *window ? 0 : add_record(win, window);
    job_unlock();
    return error;
}

/* Leaves `*exposure` NULL if the host MPI can be given the memory. */
static int classify(const struct origin *origin, void *base, MPI_Aint size,
                    struct exposure **exposure)
{
    *exposure = NULL;
    if (view_would_be_host(base, size, MPI_BYTE))
        return 0;
    struct view view;
    TRY(view_open(&view, "base", base, size, MPI_BYTE));
    bool stage = false;
    int error = admit(origin, FAMILY_RMA, "base", &view, &stage);
    if (!error && stage)
        error = exposure_open(&view, exposure);
    if (!*exposure)
        view_close(&view);
    return error;
}

static int create(const struct origin *origin, void *base, MPI_Aint size, MPI_Aint disp_unit,
                  MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    struct exposure *exposure;
    TRY(classify(origin, base, size, &exposure));

    struct direct *direct = NULL;
    int error = direct_open(comm, exposure ? &exposure->view : NULL, size, disp_unit, &direct);
    if (!error && exposure && direct) {
        base = NULL;
        size = 0;
    } else if (!error && exposure) {
        error = exposure_add_shadow(exposure, origin, &base);
    }
    if (!error)
        error = HOST_LARGE(Win_create)(base, size, (host_count)disp_unit, info, comm, win);
    if (!exposure && !direct)
        return error;

    struct window *window = NULL;
    if (!error)
        error = window_get(*win, &window);
    if (error) {
        direct_close(direct);
        exposure_close(exposure);
        return error;
    }
    host.Comm_rank(comm, &window->rank);
    window->exposure = exposure;
    window->direct = direct;
    atomic_fetch_add(&with_device_memory, 1);
    exposure_enlist(exposure);
    return 0;
}

int rma_win_create(const struct origin *origin, void *base, MPI_Aint size, MPI_Aint disp_unit,
                   MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    progress_block();
    int error = create(origin, base, size, disp_unit, info, comm, win);
    progress_unblock();
    return error_raise(origin, error);
}

static void set_dying(struct window *window, bool dying)
{
    job_lock();
    window->dying = dying;
    window->freer = pthread_self();
    job_unlock();
}

static void remove_record(struct window *window)
{
    job_lock();
    if (map_get(&windows, MAP_KEY(window->handle)) == window)
        map_remove(&windows, MAP_KEY(window->handle));
    job_unlock();
    if (window->exposure || window->direct)
        atomic_fetch_sub(&with_device_memory, 1);
    direct_close(window->direct);
    exposure_close(window->exposure);
    free(window);
}

/* The record outlasts the host's call, since attribute callbacks ask for MPI_WIN_BASE. They may
 * free the memory too, so peers let go of it beforehand. */
static int free_recorded(struct window *window, MPI_Win *win)
{
    if (window->direct)
        TRY(direct_leave(window->direct));
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    set_dying(window, true);
    int error = host.Win_free(win);
    if (error) {
        set_dying(window, false);
        return error;
    }
    error = staged_deliver(&window->staged, EVERY_TARGET, issued);
    if (!error && exposure_is_allocated(window->exposure))
        error = exposure_refresh(window->exposure);
    remove_record(window);
    return error;
}

int rma_win_free(const struct origin *origin, MPI_Win *win)
{
    struct window *window = win ? window_find(*win) : NULL;
    progress_block();
    int error = window ? free_recorded(window, win) : host.Win_free(win);
    progress_unblock();

    struct origin survivor = {.call = origin->call, .kind = ORIGIN_NONE};
    if (error < 0 && win && *win != MPI_WIN_NULL)
        survivor = (struct origin){.call = origin->call, .kind = ORIGIN_WIN, .win = *win};
    return error_raise(&survivor, error);
}

int rma_win_attach(const struct origin *origin, MPI_Win win, void *base, MPI_Aint size)
{
    struct exposure *exposure;
    int error = classify(origin, base, size, &exposure);
    if (exposure) {
        exposure_close(exposure);
        error = fail(MPI_ERR_RMA_ATTACH, "base: device memory cannot be attached to a dynamic "
                                         "window; expose it with MPI_Win_create");
    }
    return error ? error_raise(origin, error) : host.Win_attach(win, base, size);
}

int rma_win_get_attr(MPI_Win win, int keyval, void *value, int *flag)
{
    TRY(host.Win_get_attr(win, keyval, value, flag));
    struct window *window = window_find_with_device_memory(win);
    struct exposure *exposure = window ? window->exposure : NULL;
    if (!exposure)
        return MPI_SUCCESS;
    if (keyval == MPI_WIN_BASE)
        *(void **)value = exposure->view.base;
    else if (keyval == MPI_WIN_SIZE)
        *(MPI_Aint **)value = &exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *(int **)value = &exposure->model;
    return MPI_SUCCESS;
}
