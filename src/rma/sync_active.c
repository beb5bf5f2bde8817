/* Fences, post and start, and barriers. Around the host MPI's call, each does what applies of
 *
 *   before: publish this rank's memory; finish its copies to direct targets
 *   after:  deliver staged results; refresh this rank's memory
 */
#include "pipeline/progress.h"
#include "rma/direct.h"
#include "rma/rma.h"
#include "rma/window.h"

static int fence(struct window *window, int assertions)
{
    int error = window->direct ? direct_finish(window->direct) : exposure_publish(window->exposure);
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_fence(assertions, window->handle)));
    window->fenced = !(assertions & MPI_MODE_NOSUCCEED);

    error = error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
    if (!window->direct)
        return error ? error : exposure_refresh(window->exposure);
    /* Direct accesses land at once, so this rank's memory must be ready, staged results included,
     * before any rank leaves. The host's fence need not hold them back. */
    if (!error)
        error = exposure_publish(window->exposure);
    direct_fence(window->direct, window->fenced);
    return error;
}

int rma_win_fence(const struct origin *origin, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return BLOCKING(host.Win_fence(assertions, win));
    return error_raise(origin, fence(window, assertions));
}

static int post(struct window *window, MPI_Group group, int assertions)
{
    int error = exposure_publish(window->exposure);
    TRY(BLOCKING(host.Win_post(group, assertions, window->handle)));
    return error_first(error, window->direct ? direct_post(window->direct, group) : 0);
}

int rma_win_post(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return BLOCKING(host.Win_post(group, assertions, win));
    return error_raise(origin, post(window, group, assertions));
}

int rma_win_start(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win)
{
    TRY(BLOCKING(host.Win_start(group, assertions, win)));
    struct window *window = window_find(win);
    if (!window)
        return MPI_SUCCESS;
    window->fenced = false;
    return window->direct ? error_raise(origin, direct_start(window->direct, group)) : MPI_SUCCESS;
}

static int complete(struct window *window)
{
    int error = window->direct ? direct_complete(window->direct) : 0;
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_complete(window->handle)));
    return error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
}

int rma_win_complete(const struct origin *origin, MPI_Win win)
{
    struct window *window = window_find(win);
    return window ? error_raise(origin, complete(window)) : BLOCKING(host.Win_complete(win));
}

static int refresh(const struct origin *origin, MPI_Win win)
{
    struct window *window = window_find_with_device_memory(win);
    return window ? error_raise(origin, exposure_refresh(window->exposure)) : MPI_SUCCESS;
}

int rma_win_wait(const struct origin *origin, MPI_Win win)
{
    TRY(BLOCKING(host.Win_wait(win)));
    return refresh(origin, win);
}

int rma_win_test(const struct origin *origin, MPI_Win win, int *flag)
{
    progress_poll();
    TRY(host.Win_test(win, flag));
    if (!*flag)
        return MPI_SUCCESS;
    progress_settle();
    return refresh(origin, win);
}

int rma_barrier(const struct origin *origin, MPI_Comm comm)
{
    if (!exposure_exists())
        return BLOCKING(host.Barrier(comm));
    int error = exposure_publish_all();
    TRY(BLOCKING(host.Barrier(comm)));
    return error_raise(origin, error ? error : exposure_refresh_all());
}
