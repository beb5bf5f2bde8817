#include "rma/request.h"

#include "pipeline/one_shot.h"
#include "pipeline/progress.h"
#include "rma/operands.h"

struct rma_request {
    struct one_shot shot;
    struct window *window; /* NULL once it has been issued */
    uint64_t turn;
    int error;
    struct staged_access *staged; /* NULL on the direct route */
    struct direct_call call;
    struct mark mark; /* the program's work, and once issued the call's own */
};

static atomic_int unissued;

static void keep_error(struct rma_request *record, int error)
{
    error_keep(&record->shot.operation.origin, &record->error, error);
}

static bool is_next(const struct rma_request *record)
{
    return record->turn == record->window->requests_issued;
}

static bool is_ready(struct rma_request *record)
{
    bool ready = false;
    if (record->staged)
        keep_error(record, staged_advance(record->staged, is_next(record), &ready));
    else
        keep_error(record, mark_poll(&record->mark));
    return record->error || (record->staged ? ready : mark_passed(&record->mark));
}

/* After the direct call has started, or has failed. */
static void close_call(struct rma_request *record, struct direct *direct)
{
    mark_drop(&record->mark);
    keep_error(record, direct_mark(direct, &record->mark));
    keep_error(record, direct_call_close(direct, &record->call));
}

static void issue(struct rma_request *record)
{
    struct window *window = record->window;
    if (!record->error)
        keep_error(record, record->staged
                               ? staged_issue(record->staged)
                               : direct_call_start(window->direct, &record->shot.operation.origin,
                                                   &record->call));
    if (!record->staged)
        close_call(record, window->direct);
    else if (record->error)
        staged_drop(&record->staged);
    record->window = NULL;
    window->requests_issued++;
    unissued--;
}

static bool advance(struct one_shot *shot)
{
    struct rma_request *record = (struct rma_request *)shot;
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
    engine_report(&shot->operation, &status, record->error);
    return true;
}

static struct one_shot_kind kind = {.bytes = sizeof(struct rma_request), .advance = advance};

/* A NULL window says that it has been issued. */
static void launch(struct rma_request *record, struct window *window, MPI_Request *handle)
{
    job_lock();
    record->window = window;
    if (window) {
        record->turn = window->requests_started++;
        unissued++;
    }
    one_shot_launch(&record->shot, handle);
    job_unlock();
}

int rma_request_direct(struct window *window, const struct origin *origin, struct direct_call *call,
                       MPI_Request *handle)
{
    struct direct *direct = window->direct;
    struct rma_request *record;
    bool started = false;
    int error = one_shot_create(&kind, origin, (void **)&record);
    if (error)
        return error_first(error, direct_call_close(direct, call));
    record->call = *call;
    /* An earlier one would otherwise queue behind the later GPU work that this one waits for. */
    if (!rma_requests_await_issue(window))
        keep_error(record, direct_call_try_start(direct, origin, &record->call, &started));
    if (started)
        close_call(record, direct);
    else
        keep_error(record, operands_mark_user_work(record->call.views,
                                                   direct_call_own_target(direct, &record->call),
                                                   &record->mark));
    launch(record, started ? NULL : window, handle);
    return 0;
}

int rma_request_staged(struct window *window, const struct origin *origin,
                       struct staged_access *staged, MPI_Request *handle)
{
    struct rma_request *record;
    int error = one_shot_create(&kind, origin, (void **)&record);
    if (error) {
        staged_drop(&staged);
        return error;
    }
    record->staged = staged;
    launch(record, staged_is_issued(staged) ? NULL : window, handle);
    return 0;
}

bool rma_requests_exist(void)
{
    return atomic_load_explicit(&unissued, memory_order_relaxed) != 0;
}

bool rma_requests_await_issue(const struct window *window)
{
    return window->requests_issued < window->requests_started;
}

void rma_requests_issue(struct window *window)
{
    uint64_t started = window->requests_started;
    for (unsigned turns = 0; window->requests_issued < started;)
        progress_turn(&turns);
}
