#include "rma/request.h"

#include "core/recycler.h"
#include "pipeline/engine.h"
#include "pipeline/progress.h"
#include "rma/operands.h"

struct rma_request {
    struct request request; /* first, so that the two convert */
    struct operation operation;
    int users;             /* the program's request and the engine */
    struct window *window; /* NULL once it has been issued */
    uint64_t turn;
    int error;
    struct staged_access *staged; /* NULL on the direct route */
    struct direct_call call;
    struct mark mark; /* the program's work, and once issued the call's own */
};

static struct recycler spare_requests; /* under the job lock */
static atomic_int unissued;

static struct rma_request *of_operation(struct operation *operation)
{
    return (struct rma_request *)((char *)operation - offsetof(struct rma_request, operation));
}

static void release(struct request *request)
{
    job_lock();
    if (--((struct rma_request *)request)->users == 0)
        recycler_give(&spare_requests, request);
    job_unlock();
}

static void keep_error(struct rma_request *record, int error)
{
    error_keep(&record->operation.origin, &record->error, error);
}

static bool is_ready(struct rma_request *record)
{
    bool ready = false;
    if (record->staged)
        keep_error(record, staged_advance(record->staged, &ready));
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
                               : direct_call_start(window->direct, &record->operation.origin,
                                                   &record->call));
    if (!record->staged)
        close_call(record, window->direct);
    else if (record->error)
        staged_drop(&record->staged);
    record->window = NULL;
    window->requests_issued++;
    unissued--;
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct rma_request *record = of_operation(operation);
    if (record->window) {
        if (!is_ready(record) || record->turn != record->window->requests_issued)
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
    engine_report(operation, &status, record->error);
    return true;
}

static void destroy(struct operation *operation)
{
    release(&of_operation(operation)->request);
}

/* The access goes on, and the end of its epoch completes it. */
static void abandon(struct request *request)
{
    job_lock();
    if (request->operation)
        request->operation->owner = NULL;
    job_unlock();
    release(request);
}

static const struct operation_kind operation_kind = {.advance = advance, .destroy = destroy};
static const struct request_kind request_kind = {.advance = engine_advance_request,
                                                 .cancel = engine_cancel_request,
                                                 .abandon = abandon,
                                                 .destroy = release};

static int create(const struct origin *origin, struct rma_request **created)
{
    job_lock();
    struct rma_request *record = *created = recycler_take(&spare_requests, sizeof *record);
    job_unlock();
    if (!record)
        return fail_no_memory();
    *record = (struct rma_request){.request = {.kind = &request_kind, .origin = *origin},
                                   .operation = {.kind = &operation_kind, .origin = *origin},
                                   .users = 1};
    int error = request_lend_handle(&record->request);
    if (error)
        release(&record->request);
    return error;
}

/* A NULL window says that it has been issued. */
static void launch(struct rma_request *record, struct window *window, MPI_Request *handle)
{
    *handle = record->request.handle;
    job_lock();
    record->users++;
    record->window = window;
    if (window) {
        record->turn = window->requests_started++;
        unissued++;
    }
    engine_add(&record->operation, &record->request);
    job_unlock();
}

int rma_request_direct(struct window *window, const struct origin *origin, struct direct_call *call,
                       MPI_Request *handle)
{
    struct direct *direct = window->direct;
    struct rma_request *record;
    bool started = false;
    int error = create(origin, &record);
    if (error)
        return error_first(error, direct_call_close(direct, call));
    record->call = *call;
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
    int error = create(origin, &record);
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

void rma_requests_issue(struct window *window)
{
    uint64_t started = window->requests_started;
    for (unsigned turns = 0; window->requests_issued < started;)
        progress_turn(&turns);
}
