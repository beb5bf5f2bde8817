/* Creating and freeing a window, and attaching memory to one. */
#include <stdlib.h>

#include "core/group.h"
#include "pipeline/progress.h"
#include "rma/direct.h"
#include "rma/rma.h"
#include "rma/window.h"
#include "staging/admit.h"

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
    return exposure || creation->direct ? window_new(&creation->record) : 0;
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
    return window_adopt(window, win);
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

/* The record outlasts the host's call, since attribute callbacks ask for MPI_WIN_BASE. They may
 * free the memory too, so peers let go of it beforehand. */
static int free_recorded(struct window *window, MPI_Win *win)
{
    if (window->direct && direct_holds_a_lock(window->direct))
        return fail(MPI_ERR_RMA_SYNC, "win: this rank still holds a lock on it; unlock it first");
    int error = window->direct ? direct_leave(window->direct) : 0;
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    window_set_dying(window, true);
    int refused = host.Win_free(win);
    if (refused) {
        window_set_dying(window, false);
        return refused;
    }
    error = error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
    if (!error && exposure_is_allocated(window->exposure))
        error = exposure_refresh(window->exposure);
    window_remove(window);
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
