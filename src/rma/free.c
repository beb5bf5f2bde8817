/* Freeing a window. Its delete callbacks ask for MPI_WIN_BASE, and may read the memory or free it.
 * So the memory is made final before the host's call, and the record outlasts that call.
 */
#include "pipeline/progress.h"
#include "rma/deferred.h"

/* On these two routes every rank's accesses have ended once it has come here. */
static bool ends_early(const struct window *window)
{
    return window->direct || window->notes;
}

static int settle_memory(struct window *window)
{
    if (!ends_early(window))
        return 0;
    TRY(window->direct ? direct_leave(window->direct, window->handle)
                       : notes_barrier(window->notes));
    return exposure_refresh_at_end(window->exposure);
}

/* It raises the errors that it meets while the window exists. */
static int free_recorded(const struct origin *origin, struct window *window, MPI_Win *win)
{
    if (window->direct ? direct_holds_a_lock(window->direct) : window->notes && window->host_locks)
        return error_raise(origin, fail(MPI_ERR_RMA_SYNC, "win: this rank still holds a lock on "
                                                          "it; unlock it first"));
    int error = deferred_finish(window);
    error = error_raise(origin, error_first(error, settle_memory(window)));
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
    if (!error && !ends_early(window))
        error = exposure_refresh_at_end(window->exposure);
    return error_first(error, window_destroy(window));
}

/* The last updates can be stored only after the host MPI has freed the window. So an error then
 * goes to its handler by way of an empty window, if the host can make one. */
static int raise_late(const struct origin *origin, MPI_Errhandler handler, int error)
{
    struct origin stand_in = *origin;
    void *base;
    error_print(origin, error);
    if (handler == MPI_ERRORS_RETURN)
        return -error;
    if (handler != MPI_ERRHANDLER_NULL &&
        host.Win_allocate(0, 1, MPI_INFO_NULL, job.self, (void *)&base, &stand_in.win) == 0)
        host.Win_set_errhandler(stand_in.win, handler);
    else
        stand_in.win = MPI_WIN_NULL;
    int code = error_deliver(&stand_in, error);
    if (stand_in.win != MPI_WIN_NULL)
        host.Win_free(&stand_in.win);
    return code;
}

int rma_win_free(const struct origin *origin, MPI_Win *win)
{
    if (!win || *win == MPI_WIN_NULL)
        return host.Win_free(win);
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (window_find(*win))
        host.Win_get_errhandler(*win, &handler);
    /* One that the callbacks use would otherwise get a record that outlives it. */
    struct window *window;
    struct origin own = {.call = origin->call, .kind = ORIGIN_WIN, .win = *win};
    int error = BLOCKING(window_get(*win, &window) == 0 ? free_recorded(&own, window, win)
                                                        : host.Win_free(win));
    if (error < 0)
        error = raise_late(&own, handler, error);
    if (handler != MPI_ERRHANDLER_NULL)
        host.Errhandler_free(&handler);
    return error;
}
