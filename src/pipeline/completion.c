/* The calls that take one request. */
#include "pipeline/completion.h"

#include "pipeline/progress.h"
#include "pipeline/request.h"
#include "topology/sync.h"

static int conclude(struct request *request, MPI_Request *handle, MPI_Status *status)
{
    int result = request_outcome(request, status);
    request_retire(request, handle);
    progress_settle();
    return result;
}

static __attribute__((noinline)) int wait_any_kind(MPI_Request *handle, MPI_Status *status)
{
    struct request *request = handle ? request_check_out(*handle) : NULL;
    if (!request)
        return progress_wait(handle, status);
    if (request->driven) {
        request_await(request);
    } else {
        MPI_Status arrived = {0};
        int result = progress_wait(handle, &arrived);
        request_host_completed(request, &arrived, result);
    }
    return conclude(request, handle, status);
}

int completion_wait(MPI_Request *handle, MPI_Status *status)
{
    if (request_any_tracked() || !progress_is_idle())
        return wait_any_kind(handle, status);
    return BLOCKING(host.Wait(handle, status));
}

static int ask_host(MPI_Request *handle, bool keep, int *flag, MPI_Status *status)
{
    return keep ? host.Request_get_status(*handle, flag, status) : host.Test(handle, flag, status);
}

/* MPI_Test, or with `keep` MPI_Request_get_status. */
static int test(MPI_Request *handle, bool keep, int *flag, MPI_Status *status)
{
    progress_poll();
    struct request *request = handle && flag ? request_check_out(*handle) : NULL;
    if (!request) {
        int result = ask_host(handle, keep, flag, status);
        if (flag && *flag)
            progress_settle();
        return result;
    }

    *flag = 0;
    if (!request_examine(request)) {
        request_check_in(request);
        return MPI_SUCCESS;
    }
    if (!request->driven) {
        MPI_Status arrived = {0};
        int result = ask_host(handle, keep, flag, &arrived);
        if (*flag || result != MPI_SUCCESS) {
            request_host_completed(request, &arrived, result);
            *flag = 1;
        }
    } else {
        if (!request->done && request->kind->advance)
            request->kind->advance(request);
        *flag = request_is_done(request);
    }

    if (*flag && !keep)
        return conclude(request, handle, status);
    request_check_in(request);
    if (!*flag)
        return MPI_SUCCESS;
    /* An error is raised once, by the call that completes the request. */
    status_deliver(status, &request->status);
    progress_settle();
    return request->error > 0 && !request->driven ? request->error : MPI_SUCCESS;
}

int completion_test(MPI_Request *handle, int *flag, MPI_Status *status)
{
    return test(handle, false, flag, status);
}

int completion_get_status(MPI_Request handle, int *flag, MPI_Status *status)
{
    return test(&handle, true, flag, status);
}

int completion_start(MPI_Request *handle)
{
    struct request *request = handle ? request_find(*handle) : NULL;
    if (!request)
        return host.Start(handle);
    if (!request->persistent || request->active)
        return error_raise(&request->origin,
                           fail(MPI_ERR_REQUEST, "request: started while it is still active; "
                                                 "complete it first"));
    request->done = request->landing = request->awaited = request->examined = false;
    request->error = 0;
    SYNC_AS(sync_of_origin(&request->origin));
    int error = request->kind->start ? request->kind->start(request) : host.Start(handle);
    job_lock();
    request->active = error == 0;
    job_unlock();
    return error_raise(&request->origin, error);
}

int completion_startall(int count, MPI_Request *handles)
{
    if (!request_any_tracked() || count <= 0 || !handles)
        return host.Startall(count, handles);
    for (int index = 0; index < count; index++)
        TRY(completion_start(&handles[index]));
    return MPI_SUCCESS;
}

int completion_cancel(MPI_Request *handle)
{
    struct request *request = handle ? request_find(*handle) : NULL;
    if (!request || !request->driven || !request->active)
        return host.Cancel(handle);
    return request->kind->cancel ? error_raise(&request->origin, request->kind->cancel(request))
                                 : MPI_SUCCESS;
}

int completion_free(MPI_Request *handle)
{
    struct request *request = handle ? request_find(*handle) : NULL;
    if (!request)
        return host.Request_free(handle);

    bool unfinished = request->active && !request->done;
    bool handed_over = unfinished && request->kind->abandon;
    if (!request->borrowed && !request->freed && (request->driven || !handed_over)) {
        /* The host may refuse, as it does for a collective; the request then lives on. */
        job_lock();
        request->in_host = true;
        job_unlock();
        int result = host.Request_free(handle);
        if (result != MPI_SUCCESS) {
            request_check_in(request);
            return result;
        }
    }
    request_untrack(request);
    *handle = MPI_REQUEST_NULL;
    if (handed_over)
        request->kind->abandon(request);
    else if (!unfinished)
        request->kind->destroy(request);
    communicator_reap();
    datatype_reap();
    return MPI_SUCCESS;
}
