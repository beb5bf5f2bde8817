#include "pipeline/one_shot.h"

#include <string.h>

#include "core/job.h"

static struct one_shot *of_operation(struct operation *operation)
{
    return (struct one_shot *)((char *)operation - offsetof(struct one_shot, operation));
}

static void release(struct request *request)
{
    struct one_shot *call = (struct one_shot *)request;
    job_lock();
    if (--call->users == 0) {
        if (call->kind->forget)
            call->kind->forget(call);
        recycler_give(&call->kind->spare, call);
    }
    job_unlock();
}

static bool advance(struct operation *operation, bool draining)
{
    return of_operation(operation)->kind->advance(of_operation(operation), draining);
}

static void destroy(struct operation *operation)
{
    release(&of_operation(operation)->request);
}

static void abandon(struct request *request)
{
    if (((struct one_shot *)request)->kind->waits_when_freed) {
        request_await(request);
        request_outcome(request, MPI_STATUS_IGNORE);
    }
    release(request);
}

static const struct operation_kind operation_kind = {.advance = advance, .destroy = destroy};
static const struct request_kind request_kind = {.advance = engine_advance_request,
                                                 .cancel = engine_cancel_request,
                                                 .abandon = abandon,
                                                 .destroy = release};

int one_shot_create(struct one_shot_kind *kind, const struct origin *origin, void **record)
{
    job_lock();
    struct one_shot *call = recycler_take(&kind->spare, kind->bytes);
    int error = call ? 0 : fail_no_memory();
    if (call) {
        memset(call, 0, kind->bytes);
        *call = (struct one_shot){.request = {.kind = &request_kind, .origin = *origin},
                                  .operation = {.kind = &operation_kind, .origin = *origin},
                                  .kind = kind,
                                  .users = 1};
        if ((error = request_lend_handle(&call->request)))
            recycler_give(&kind->spare, call);
    }
    job_unlock();
    *record = error ? NULL : call;
    return error;
}

void one_shot_launch(struct one_shot *call, MPI_Request *handle)
{
    *handle = call->request.handle;
    job_lock();
    call->users++;
    engine_add(&call->operation, &call->request);
    job_unlock();
}

void one_shot_discard(struct one_shot *call)
{
    request_untrack(&call->request);
    release(&call->request);
}
