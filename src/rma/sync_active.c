/* Fences, post and start, and barriers. Around the host MPI's call, each does what applies of
 *
 *   before: publish this rank's memory; issue its deferred accesses; finish its direct copies
 *   after:  deliver staged results; refresh this rank's memory
 */
#include "pipeline/progress.h"
#include "rma/deferred.h"

/* The host's fence need not hold other ranks back, so on these two routes a barrier of gpumpi's
 * does, until this rank's memory is ready, staged results included. */
static int reopen_direct(struct window *window, int error)
{
    if (!error && direct_is_dynamic(window->direct))
        error = exposure_refresh(window->exposure);
    if (!error)
        error = exposure_publish(window->exposure);
    direct_fence(window->direct, window->fenced);
    return error;
}

static int reopen_with_notes(struct window *window, int error)
{
    error = error_first(error, notes_post(window->notes, EVERY_TARGET, MPI_WIN_NULL));
    error = error_first(error, notes_barrier(window->notes));
    if (!error)
        error = exposure_publish(window->exposure);
    return error_first(error, notes_barrier(window->notes));
}

static int fence(struct window *window, int assertions)
{
    int error = 0;
    if (window->direct)
        error = direct_finish(window->direct);
    else if (!window->notes)
        error = exposure_publish(window->exposure);
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_fence(assertions, window->handle)));
    window->fenced = !(assertions & MPI_MODE_NOSUCCEED);

    error = error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
    if (window->direct)
        return reopen_direct(window, error);
    if (window->notes)
        return reopen_with_notes(window, error);
    if (!error)
        error = exposure_refresh(window->exposure);
    exposure_end_results(window->exposure);
    return error;
}

int rma_win_fence(const struct origin *origin, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return BLOCKING(host.Win_fence(assertions, win));
    int earlier = deferred_finish(window);
    return error_first(earlier, error_raise(origin, fence(window, assertions)));
}

static int tell_origins(struct window *window, MPI_Group group)
{
    if (!window->direct && !window->notes)
        return 0;
    TRY(epoch_group_fill(&window->origins, group, window->handle));
    if (window->notes)
        return notes_expect(window->notes, &window->origins);
    direct_post(window->direct, &window->origins);
    return 0;
}

static int post(struct window *window, MPI_Group group, int assertions)
{
    int error = exposure_publish(window->exposure);
    TRY(BLOCKING(host.Win_post(group, assertions, window->handle)));
    return error_first(error, tell_origins(window, group));
}

int rma_win_post(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return BLOCKING(host.Win_post(group, assertions, win));
    return error_raise(origin, post(window, group, assertions));
}

static int start(struct window *window, MPI_Group group)
{
    window->fenced = false;
    if (window->direct || window->notes)
        TRY(epoch_group_fill(&window->targets, group, window->handle));
    if (window->direct)
        direct_start(window->direct, &window->targets);
    return 0;
}

int rma_win_start(const struct origin *origin, MPI_Group group, int assertions, MPI_Win win)
{
    TRY(BLOCKING(host.Win_start(group, assertions, win)));
    struct window *window = window_find(win);
    return window ? error_raise(origin, start(window, group)) : MPI_SUCCESS;
}

static int complete(struct window *window)
{
    int error = 0;
    if (window->direct)
        error = direct_complete(window->direct);
    else if (window->notes)
        error = notes_send(window->notes, &window->targets);
    window->targets.count = 0;
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_complete(window->handle)));
    return error_first(error, staged_deliver(&window->staged, EVERY_TARGET, issued));
}

int rma_win_complete(const struct origin *origin, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return BLOCKING(host.Win_complete(win));
    int earlier = deferred_finish(window);
    return error_first(earlier, error_raise(origin, complete(window)));
}

static int end_exposure(const struct origin *origin, MPI_Win win)
{
    struct window *window = window_find_with_device_memory(win);
    if (!window)
        return MPI_SUCCESS;
    int error = window->notes ? notes_receive(window->notes, window->exposure) : 0;
    return error_raise(origin, error ? error : exposure_refresh(window->exposure));
}

int rma_win_wait(const struct origin *origin, MPI_Win win)
{
    TRY(BLOCKING(host.Win_wait(win)));
    return end_exposure(origin, win);
}

int rma_win_test(const struct origin *origin, MPI_Win win, int *flag)
{
    progress_poll();
    TRY(host.Win_test(win, flag));
    if (!*flag)
        return MPI_SUCCESS;
    progress_settle();
    return end_exposure(origin, win);
}

/* A barrier with no other rank orders nothing. */
static bool is_alone(MPI_Comm comm)
{
    struct communicator *communicator;
    return comm != MPI_COMM_NULL && communicator_get(comm, &communicator) == 0 &&
           !communicator->inter && communicator->size == 1;
}

int rma_barrier(const struct origin *origin, MPI_Comm comm)
{
    if (!exposure_exists() || is_alone(comm))
        return BLOCKING(host.Barrier(comm));
    int error = exposure_publish_all();
    TRY(BLOCKING(host.Barrier(comm)));
    return error_raise(origin, error ? error : exposure_refresh_all());
}
