#include "rma/deferred.h"

#include "pipeline/one_shot.h"
#include "pipeline/progress.h"

enum {
    MOST_DEFERRED = 1024 /* for one window; a further access without a request waits */
};

struct deferred_access {
    struct one_shot shot;
    struct window *window; /* NULL once it has been issued */
    uint64_t turn;
    bool has_request;
    int error;
    struct staged_access *staged; /* NULL on the direct route */
    struct direct_call call;
    struct mark mark; /* the program's work, and once issued the call's own */
};

static atomic_int unissued;

static void keep_error(struct deferred_access *record, int error)
{
    error_keep(&record->shot.operation.origin, &record->error, error);
}

static bool is_next(const struct deferred_access *record)
{
    return record->turn == record->window->deferred_issued;
}

static bool is_ready(struct deferred_access *record)
{
    bool ready = false;
    if (record->staged)
        keep_error(record, staged_advance(record->staged, is_next(record), &ready));
    else
        keep_error(record, mark_poll(&record->mark));
    return record->error || (record->staged ? ready : mark_passed(&record->mark));
}

/* After the direct call has started, or has failed. */
static void close_call(struct deferred_access *record, struct direct *direct)
{
    mark_drop(&record->mark);
    keep_error(record, direct_mark(direct, &record->mark));
    keep_error(record, direct_call_close(direct, &record->call));
}

static void issue(struct deferred_access *record)
{
    struct window *window = record->window;
    if (!record->error)
        keep_error(record, record->staged
                               ? staged_issue(record->staged)
                               : direct_call_start(window->direct, &record->shot.operation.origin,
                                                   &record->call));
    if (!record->staged)
        close_call(record, window->direct);
    else if (record->error || !record->has_request)
        staged_drop(&record->staged);
    if (!record->has_request) {
        mark_drop(&record->mark);
        atomic_compare_exchange_strong(&window->deferred_error, &(int){0}, record->error);
    }
    record->window = NULL;
    window->deferred_issued++;
    unissued--;
}

static bool advance_locked(struct deferred_access *record)
{
    if (record->window) {
        if (!is_ready(record) || !is_next(record))
            return false;
        issue(record);
    }
    bool done = true;
    if (record->staged)
        keep_error(record, staged_test(record->staged, &done));
    keep_error(record, mark_poll(&record->mark));
    if (!done || !mark_passed(&record->mark))
        return false;
    staged_drop(&record->staged);
    MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    engine_report(&record->shot.operation, &status, record->error);
    return true;
}

static bool advance(struct one_shot *shot, bool draining)
{
    (void)draining;
    if (!rma_try_lock())
        return false;
    bool ended = advance_locked((struct deferred_access *)shot);
    rma_unlock();
    return ended;
}

static struct one_shot_kind kind = {.bytes = sizeof(struct deferred_access), .advance = advance};

/* A NULL window says that it has been issued. */
static void launch(struct deferred_access *record, struct window *window, MPI_Request *handle)
{
    MPI_Request unused;
    job_lock();
    record->window = window;
    record->has_request = handle != NULL;
    if (window) {
        record->turn = window->deferred_added++;
        unissued++;
    }
    one_shot_launch(&record->shot, handle ? handle : &unused);
    if (!handle)
        one_shot_discard(&record->shot);
    job_unlock();
}

int deferred_choose(struct window *window, struct mark *user_work, bool *defers)
{
    *defers = deferred_any_in(window);
    if (!*defers) {
        TRY(mark_poll_briefly(user_work));
        *defers = !mark_passed(user_work);
    }
    if (*defers && window->deferred_added - window->deferred_issued >= MOST_DEFERRED) {
        *defers = false;
        deferred_issue(window);
        return progress_await(user_work);
    }
    return 0;
}

int deferred_add_direct(struct window *window, const struct origin *origin,
                        struct direct_call *call, struct mark *user_work, MPI_Request *handle)
{
    struct deferred_access *record;
    int error = one_shot_create(&kind, origin, (void **)&record);
    if (error) {
        if (user_work)
            mark_drop(user_work);
        return error_first(error, direct_call_close(window->direct, call));
    }
    record->call = *call;
    if (user_work)
        record->mark = *user_work;
    else
        close_call(record, window->direct);
    launch(record, user_work ? window : NULL, handle);
    return 0;
}

int deferred_add_staged(struct window *window, const struct origin *origin,
                        struct staged_access *staged, MPI_Request *handle)
{
    struct deferred_access *record;
    int error = one_shot_create(&kind, origin, (void **)&record);
    if (error) {
        staged_drop(&staged);
        return error;
    }
    record->staged = staged;
    launch(record, staged_is_issued(staged) ? NULL : window, handle);
    return 0;
}

bool deferred_any(void)
{
    return atomic_load_explicit(&unissued, memory_order_relaxed) != 0;
}

bool deferred_any_in(const struct window *window)
{
    return window->deferred_issued < window->deferred_added;
}

void deferred_issue(struct window *window)
{
    uint64_t added = window->deferred_added;
    for (unsigned turns = 0; window->deferred_issued < added;)
        progress_turn(&turns);
}

int deferred_finish(struct window *window)
{
    deferred_issue(window);
    int error = window->deferred_error ? atomic_exchange(&window->deferred_error, 0) : 0;
    struct origin origin = {.kind = ORIGIN_WIN, .win = window->handle};
    return error < 0 ? error_deliver(&origin, error) : error;
}
