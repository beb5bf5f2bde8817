#include "p2p/posting.h"

#include <stdio.h>

#include "core/recycler.h"
#include "pipeline/progress.h"
#include "staging/admit.h"
#include "topology/sync.h"

static struct recycler spare_postings;

int posting_fill(struct posting *posting, const struct origin *origin,
                 const struct request_kind *kind, const struct p2p_args *args)
{
    *posting = (struct posting){
        .request = {.kind = kind, .origin = *origin},
        .buffer = args->buffer,
        .count = args->count,
        .peer = args->peer,
        .tag = args->tag,
    };
    TRY(datatype_get(args->type, &posting->type));
    return communicator_hold(args->comm, &posting->communicator);
}

void posting_clear(struct posting *posting)
{
    datatype_release(posting->type);
    communicator_release(posting->communicator);
}

int posting_create(struct posting **posting, const struct origin *origin,
                   const struct request_kind *kind, const struct p2p_args *args)
{
    job_lock();
    *posting = recycler_take(&spare_postings, sizeof **posting);
    int error = *posting ? posting_fill(*posting, origin, kind, args) : fail_no_memory();
    if (error && *posting)
        posting_destroy(&(*posting)->request);
    job_unlock();
    return error;
}

void posting_destroy(struct request *request)
{
    posting_clear((struct posting *)request);
    job_lock();
    recycler_give(&spare_postings, request);
    job_unlock();
}

int posting_follow_user_work(const struct posting *posting)
{
    struct view view;
    bool stage;
    if (!posting->passes_through)
        return 0;
    TRY(view_open_as(&view, "buf", posting->buffer, posting->count, posting->type));
    SYNC_AS(sync_of_record(posting->communicator));
    int error = admit(&posting->request.origin, FAMILY_P2P, "buf", &view, &stage);
    view_close(&view);
    return error;
}

int posting_view(const struct posting *posting, struct view *view, struct mark *user_work)
{
    if (!posting->type)
        return fail(MPI_ERR_TYPE, "datatype: is null or not committed");
    if (posting->count < 0)
        return fail(MPI_ERR_COUNT, "count: %lld is negative", (long long)posting->count);
    TRY(view_open_as(view, "buf", posting->buffer, posting->count, posting->type));
    if (!view_on_device(view))
        return 0;
    SYNC_AS(sync_of_record(posting->communicator));
    return view->scattered ? view_await_user_work(view)
                           : mark_user_work(view->memory.context, user_work);
}

int posting_launch(struct posting *posting, int (*start)(struct request *), MPI_Request *handle)
{
    int error = handle ? request_lend_handle(&posting->request)
                       : fail(MPI_ERR_ARG, "request: is a null pointer");
    if (!error && (error = start(&posting->request)))
        request_untrack(&posting->request);
    if (error)
        posting_destroy(&posting->request);
    else
        *handle = posting->request.handle;
    return error;
}

int posting_persist(struct posting **posting, const struct origin *origin,
                    const struct request_kind *kind, const struct p2p_args *args,
                    MPI_Request *handle)
{
    int error = posting_create(posting, origin, kind, args);
    if (!error) {
        (*posting)->request.persistent = true;
        (*posting)->passes_through = !view_would_be_host(args->buffer, args->count, args->type);
        if ((error = request_track(&(*posting)->request, *handle)))
            posting_destroy(&(*posting)->request);
    }
    if (error)
        host.Request_free(handle);
    return error;
}

int posting_conclude(struct posting *posting, int error, MPI_Status *status)
{
    if (error) {
        error = error_raise(&posting->request.origin, error);
    } else {
        request_await(&posting->request);
        error = request_outcome(&posting->request, status);
    }
    posting_clear(posting);
    progress_settle();
    return error;
}

void posting_describe(const struct operation *operation, const char *state, char *text,
                      size_t capacity)
{
    const struct posting *posting = (const struct posting *)operation->owner;
    snprintf(text, capacity, "peer %d, tag %d: %s", posting->peer, posting->tag, state);
}

void posting_abandon(struct request *request)
{
    job_lock();
    if (request->operation)
        request->operation->owner = NULL;
    job_unlock();
    posting_destroy(request);
}

int posting_admit(const struct origin *origin, const struct p2p_args *args, bool *leave)
{
    struct view view;
    bool stage = false;
    TRY(view_open(&view, "buf", args->buffer, args->count, args->type));
    int error = admit(origin, FAMILY_P2P, "buf", &view, &stage);
    view_close(&view);
    *leave = !stage;
    return error;
}
