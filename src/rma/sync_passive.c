/* Locks, flushes and MPI_Win_sync. Each target is the direct route's or the host MPI's, and a call
 * for EVERY_TARGET may involve both. A call that includes this rank also merges its own memory.
 */
#include "pipeline/progress.h"
#include "rma/deferred.h"

static int merge(struct window *window)
{
    TRY(exposure_publish(window->exposure));
    return window->notes ? 0 : exposure_refresh(window->exposure);
}

static bool includes_self(const struct window *window, int target)
{
    return window->exposure && (target == EVERY_TARGET || target == window->rank);
}

static bool involves_host(const struct window *window, int target)
{
    if (!window->direct)
        return true;
    if (target == EVERY_TARGET)
        return direct_has_host_targets(window->direct);
    return !direct_serves(window->direct, target);
}

static bool involves_direct(const struct window *window, int target)
{
    if (target == EVERY_TARGET)
        return window->direct && !direct_is_dynamic(window->direct);
    return direct_serves(window->direct, target);
}

enum passive_sync {
    FLUSH_LOCAL,
    FLUSH,
    UNLOCK
};

static int host_complete_one(enum passive_sync how, int rank, MPI_Win win)
{
    if (how == UNLOCK)
        return BLOCKING(host.Win_unlock(rank, win));
    return BLOCKING((how == FLUSH ? host.Win_flush : host.Win_flush_local)(rank, win));
}

static int host_complete(enum passive_sync how, int target, MPI_Win win)
{
    if (target != EVERY_TARGET)
        return host_complete_one(how, target, win);
    if (how == UNLOCK)
        return BLOCKING(host.Win_unlock_all(win));
    return BLOCKING((how == FLUSH ? host.Win_flush_all : host.Win_flush_local_all)(win));
}

static int complete_in_host(struct window *window, enum passive_sync how, int target)
{
    /* Read first: other threads may start more during the host's call. */
    bool refreshes = how != FLUSH_LOCAL && includes_self(window, target);
    uint64_t own_updates = refreshes ? window->exposure->own_updates : 0;
    uint64_t issued = staged_prepare(&window->staged, target);
    bool dynamic = direct_is_dynamic(window->direct);
    int error = dynamic ? direct_finish(window->direct) : 0;
    if (window->notes && how != FLUSH_LOCAL)
        error = notes_post(window->notes, target, window->handle);
    TRY(error > 0 ? error : host_complete(how, target, window->handle));
    if (how == UNLOCK)
        window->host_locks--;
    if (how == UNLOCK && dynamic)
        direct_note_host_unlock(window->direct, target);
    TRY(error_first(error, staged_deliver(&window->staged, target, issued)));
    return refreshes ? exposure_refresh_own(window->exposure, own_updates) : 0;
}

static int flush(struct window *window, enum passive_sync how, int target)
{
    if (target == EVERY_TARGET && involves_direct(window, target)) {
        /* These apply to whichever targets are locked, of either kind. */
        if (!window->host_locks)
            return direct_flush(window->direct, target);
        TRY(direct_finish(window->direct));
    } else if (involves_direct(window, target)) {
        TRY(direct_flush(window->direct, target));
    }
    return involves_host(window, target) ? complete_in_host(window, how, target) : 0;
}

static int release(struct window *window, int target)
{
    int error = involves_direct(window, target) ? direct_unlock(window->direct, target) : 0;
    if (involves_host(window, target))
        error = error_first(error, complete_in_host(window, UNLOCK, target));
    return error;
}

static int unlock(struct window *window, int target)
{
    if (involves_direct(window, target))
        TRY(direct_check_unlock(window->direct, target));
    int error = includes_self(window, target) ? exposure_publish(window->exposure) : 0;
    return error_first(error, release(window, target));
}

static int complete_passive(const struct origin *origin, struct window *window,
                            enum passive_sync how, int target)
{
    int earlier = deferred_finish(window);
    int error = how == UNLOCK ? unlock(window, target) : flush(window, how, target);
    return error_first(earlier, error_raise(origin, error));
}

static int host_lock(int lock_type, int target, int assertions, MPI_Win win)
{
    if (target == EVERY_TARGET)
        return BLOCKING(host.Win_lock_all(assertions, win));
    return BLOCKING(host.Win_lock(lock_type, target, assertions, win));
}

static int lock_in_host(int lock_type, int target, int assertions, MPI_Win win,
                        struct window **window)
{
    TRY(host_lock(lock_type, target, assertions, win));
    int error = *window ? 0 : window_get(win, window);
    if (error) {
        (void)host_complete(UNLOCK, target, win);
        return error;
    }
    (*window)->host_locks++;
    if (direct_is_dynamic((*window)->direct))
        direct_note_host_lock((*window)->direct, target, assertions);
    return 0;
}

/* A program does not unlock after a failure, so none leaves the lock held. */
static int lock(int lock_type, int target, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    struct direct *direct = window && involves_direct(window, target) ? window->direct : NULL;
    if (direct)
        TRY(direct_lock(direct, lock_type, target, assertions));
    int error = 0;
    if (!window || involves_host(window, target))
        error = lock_in_host(lock_type, target, assertions, win, &window);
    if (error) {
        if (direct)
            (void)direct_unlock(direct, target);
        return error;
    }
    window->fenced = false;
    if (includes_self(window, target) && (error = merge(window)))
        (void)release(window, target);
    return error;
}

/* A rank that is not valid stays with the host MPI, so that it is never taken for EVERY_TARGET. */
int rma_win_lock(const struct origin *origin, int lock_type, int rank, int assertions, MPI_Win win)
{
    if (rank < 0)
        return host.Win_lock(lock_type, rank, assertions, win);
    return error_raise(origin, lock(lock_type, rank, assertions, win));
}

int rma_win_lock_all(const struct origin *origin, int assertions, MPI_Win win)
{
    return error_raise(origin, lock(MPI_LOCK_SHARED, EVERY_TARGET, assertions, win));
}

static int complete_all(const struct origin *origin, enum passive_sync how, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return host_complete(how, EVERY_TARGET, win);
    return complete_passive(origin, window, how, EVERY_TARGET);
}

static int complete_one(const struct origin *origin, enum passive_sync how, int rank, MPI_Win win)
{
    struct window *window = rank < 0 ? NULL : window_find(win);
    if (!window)
        return host_complete_one(how, rank, win);
    return complete_passive(origin, window, how, rank);
}

int rma_win_unlock(const struct origin *origin, int rank, MPI_Win win)
{
    return complete_one(origin, UNLOCK, rank, win);
}

int rma_win_flush(const struct origin *origin, int rank, MPI_Win win)
{
    return complete_one(origin, FLUSH, rank, win);
}

int rma_win_flush_local(const struct origin *origin, int rank, MPI_Win win)
{
    return complete_one(origin, FLUSH_LOCAL, rank, win);
}

int rma_win_unlock_all(const struct origin *origin, MPI_Win win)
{
    return complete_all(origin, UNLOCK, win);
}

int rma_win_flush_all(const struct origin *origin, MPI_Win win)
{
    return complete_all(origin, FLUSH, win);
}

int rma_win_flush_local_all(const struct origin *origin, MPI_Win win)
{
    return complete_all(origin, FLUSH_LOCAL, win);
}

int rma_win_sync(const struct origin *origin, MPI_Win win)
{
    progress_poll();
    struct window *window = window_find_with_device_memory(win);
    if (!window)
        return host.Win_sync(win);
    /* Some hosts refuse the call outside an epoch of their own. */
    if (involves_direct(window, EVERY_TARGET) && !window->host_locks)
        direct_sync();
    else
        TRY(host.Win_sync(win));
    return error_raise(origin, merge(window));
}
