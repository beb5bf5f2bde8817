/* Freeing a window. Its delete callbacks ask for MPI_WIN_BASE, and may read the memory or free it.
 * So the memory is made final before the host's call, and the record outlasts that call.
 */
#include "pipeline/progress.h"
#include "rma/deferred.h"

/* With notes, every rank's accesses have ended once it has come here. */
static int settle_memory(struct window *window)
{
    if (window->direct)
        return direct_leave(window->direct, window->handle);
    if (!window->notes)
        return 0;
    TRY(notes_barrier(window->notes));
    return exposure_refresh_at_end(window->exposure);
}

static int free_recorded(struct window *window, MPI_Win *win)
{
    if (window->direct ? direct_holds_a_lock(window->direct) : window->notes && window->host_locks)
        return fail(MPI_ERR_RMA_SYNC, "win: this rank still holds a lock on it; unlock it first");
    int error = deferred_finish(window);
    error = error_first(error, settle_memory(window));
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    window_set_dying(window, true);
    exposure_delist(window->exposure);
    int refused = host.Win_free(win);
    if (refused) {
        exposure_enlist(window->exposure);
        window_set_dying(window, false);
        return refused;
    }
    error = error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
    if (!error && !window->notes)
        error = exposure_refresh_at_end(window->exposure);
    return error_first(error, window_destroy(window));
}

/* One that the callbacks use would otherwise get a record that outlives it. */
static int free_any(MPI_Win *win)
{
    struct window *window;
    return window_get(*win, &window) == 0 ? free_recorded(window, win) : host.Win_free(win);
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
    if (!win || *win == MPI_WIN_NULL)
        return host.Win_free(win);
    bool returns = window_find(*win) && returns_errors(*win);
    int error = BLOCKING(free_any(win));
    if (error >= 0)
        return error;

    /* A window that has gone has no handler left to run. */
    struct origin survivor = {.call = origin->call, .kind = ORIGIN_WIN, .win = *win};
    error_print(&survivor, error);
    return returns ? -error : error_deliver(&survivor, error);
}
