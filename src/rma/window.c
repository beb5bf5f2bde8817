#include "rma/window.h"

#include <stdlib.h>

#include "core/group.h"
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

/* Also makes room for it in the map. */
static int new_record(struct window **window)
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
    if (!*window && !(error = new_record(window)))
        error = add_record(*window, win);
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

/* The arguments of MPI_Win_create, and what has been made of them so far. */
struct creation {
    const struct origin *origin;
    void *base;
    MPI_Aint size, disp_unit;
    MPI_Comm comm;
    bool can_agree; /* Every rank has gpumpi. */
    struct exposure *exposure;
    struct direct *direct;
    struct window *record;
};

/* The host MPI complains of a null communicator and of an intercommunicator. */
static int learn_if_ranks_can_agree(struct creation *creation)
{
    int is_inter = 0;
    if (!job.agreed || creation->comm == MPI_COMM_NULL)
        return 0;
    TRY(host.Comm_test_inter(creation->comm, &is_inter));
    return is_inter ? 0 : group_is_within(creation->comm, job.world, &creation->can_agree);
}

/* Makes one rank's error every rank's, and finds whether any has device memory. */
static int agree(const struct creation *creation, int error, bool *any_on_device)
{
    int any[] = {error != 0, creation->exposure != NULL};
    if (creation->can_agree)
        TRY(host.Allreduce(MPI_IN_PLACE, any, 2, MPI_INT, MPI_LOR, creation->comm));
    *any_on_device = any[1];
    if (error || !any[0])
        return error;
    return fail(MPI_ERR_OTHER,
                "comm: another rank could not expose its memory; see that rank's message");
}

/* Changes `base` and `size` to what the host MPI is to expose. */
static int choose_route(struct creation *creation)
{
    struct exposure *exposure = creation->exposure;
    if (creation->can_agree)
        TRY(direct_open(creation->comm, exposure ? &exposure->view : NULL, creation->size,
                        creation->disp_unit, &creation->direct));
    if (exposure && creation->direct) {
        creation->base = NULL;
        creation->size = 0;
    } else if (exposure) {
        TRY(exposure_add_shadow(exposure, creation->origin, &creation->base));
    }
    return exposure || creation->direct ? new_record(&creation->record) : 0;
}

static int prepare(struct creation *creation)
{
    bool any_on_device;
    TRY(learn_if_ranks_can_agree(creation));
    int error = classify(creation->origin, creation->base, creation->size, &creation->exposure);
    TRY(agree(creation, error, &any_on_device));
    return any_on_device ? agree(creation, choose_route(creation), &any_on_device) : 0;
}

static int adopt(struct creation *creation, MPI_Win win)
{
    struct window *window = creation->record;
    creation->record = NULL;
    host.Comm_rank(creation->comm, &window->rank);
    window->exposure = creation->exposure;
    window->direct = creation->direct;
    TRY(add_record(window, win));
    atomic_fetch_add(&with_device_memory, 1);
    exposure_enlist(window->exposure);
    return 0;
}

static int create_in_host(const struct creation *creation, MPI_Info info, MPI_Win *win)
{
    return HOST_LARGE(Win_create)(creation->base, creation->size, (host_count)creation->disp_unit,
                                  info, creation->comm, win);
}

static int create(struct creation *creation, MPI_Info info, MPI_Win *win)
{
    int error = prepare(creation);
    if (!error) {
        TRY(create_in_host(creation, info, win));
        return creation->record ? adopt(creation, *win) : 0;
    }
    if (win)
        *win = MPI_WIN_NULL;
    /* Ranks that could not be told are in the host's call. This one joins them empty-handed. */
    if (error < 0 && !creation->can_agree) {
        creation->base = NULL;
        creation->size = 0;
        (void)create_in_host(creation, info, win);
    }
    return error;
}

int rma_win_create(const struct origin *origin, void *base, MPI_Aint size, MPI_Aint disp_unit,
                   MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    struct creation creation = {
        .origin = origin, .base = base, .size = size, .disp_unit = disp_unit, .comm = comm};
    int error = BLOCKING(create(&creation, info, win));
    if (error) {
        direct_close(creation.direct);
        exposure_close(creation.exposure);
        free(creation.record);
    }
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
    staged_close(&window->staged);
    free(window);
}

/* The record outlasts the host's call, since attribute callbacks ask for MPI_WIN_BASE. They may
 * free the memory too, so peers let go of it beforehand. */
static int free_recorded(struct window *window, MPI_Win *win)
{
    if (window->direct && direct_holds_a_lock(window->direct))
        return fail(MPI_ERR_RMA_SYNC, "win: this rank still holds a lock on it; unlock it first");
    int error = window->direct ? direct_leave(window->direct) : 0;
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    set_dying(window, true);
    int refused = host.Win_free(win);
    if (refused) {
        set_dying(window, false);
        return refused;
    }
    error = error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
    if (!error && exposure_is_allocated(window->exposure))
        error = exposure_refresh(window->exposure);
    remove_record(window);
    return error;
}

static bool returns_errors(MPI_Win win)
{
    MPI_Errhandler handler;
    if (host.Win_get_errhandler(win, &handler) != MPI_SUCCESS)
        return false;
    bool returns = handler == MPI_ERRORS_RETURN;
    host.Errhandler_free(&handler);
    return returns;
}

int rma_win_free(const struct origin *origin, MPI_Win *win)
{
    struct window *window = win ? window_find(*win) : NULL;
    if (!window)
        return BLOCKING(host.Win_free(win));
    bool returns = returns_errors(*win);
    int error = BLOCKING(free_recorded(window, win));
    if (error >= 0)
        return error;

    /* A window that has gone has no handler left to run. */
    struct origin survivor = {.call = origin->call, .kind = ORIGIN_WIN, .win = *win};
    error_print(&survivor, error);
    return returns ? -error : error_deliver(&survivor, error);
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

static struct exposure *exposure_of(MPI_Win win)
{
    struct window *window = window_find_with_device_memory(win);
    return window ? window->exposure : NULL;
}

int rma_win_get_attr(MPI_Win win, int keyval, void *value, int *flag)
{
    TRY(host.Win_get_attr(win, keyval, value, flag));
    struct exposure *exposure = exposure_of(win);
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

void rma_win_correct_attr(MPI_Win win, int keyval, MPI_Aint *value)
{
    const struct exposure *exposure = exposure_of(win);
    if (!exposure)
        return;
    if (keyval == MPI_WIN_BASE)
        *value = (MPI_Aint)exposure->view.base;
    else if (keyval == MPI_WIN_SIZE)
        *value = exposure->size;
    else if (keyval == MPI_WIN_MODEL)
        *value = exposure->model;
}
