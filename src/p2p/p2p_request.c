#include "p2p/p2p_request.h"

#include <stdio.h>

#include "core/recycler.h"
#include "pipeline/progress.h"
#include "staging/admit.h"
#include "topology/sync.h"

static struct recycler spare_requests;

int p2p_request_fill(struct p2p_request *p2p, const struct origin *origin,
                     const struct request_kind *kind, const struct p2p_args *args)
{
    *p2p = (struct p2p_request){
        .request = {.kind = kind, .origin = *origin},
        .buffer = args->buffer,
        .count = args->count,
        .peer = args->peer,
        .tag = args->tag,
    };
    TRY(datatype_get(args->type, &p2p->type));
    return communicator_hold(args->comm, &p2p->communicator);
}

void p2p_request_clear(struct p2p_request *p2p)
{
    datatype_release(p2p->type);
    communicator_release(p2p->communicator);
}

int p2p_request_create(struct p2p_request **p2p, const struct origin *origin,
                       const struct request_kind *kind, const struct p2p_args *args)
{
    job_lock();
    *p2p = recycler_take(&spare_requests, sizeof **p2p);
    int error = *p2p ? p2p_request_fill(*p2p, origin, kind, args) : fail_no_memory();
    if (error && *p2p)
        p2p_request_destroy(&(*p2p)->request);
    job_unlock();
    return error;
}

void p2p_request_destroy(struct request *request)
{
    p2p_request_clear((struct p2p_request *)request);
    job_lock();
    recycler_give(&spare_requests, request);
    job_unlock();
}

int p2p_request_follow_user_work(const struct p2p_request *p2p)
{
    struct view view;
    bool stage;
    if (!p2p->passes_through)
        return 0;
    TRY(view_open_as(&view, "buf", p2p->buffer, p2p->count, p2p->type));
    SYNC_AS(sync_of_record(p2p->communicator));
    int error = admit(&p2p->request.origin, FAMILY_P2P, "buf", &view, &stage);
    view_close(&view);
    return error;
}

int p2p_request_view(const struct p2p_request *p2p, struct view *view, struct mark *user_work)
{
    if (!p2p->type)
        return fail(MPI_ERR_TYPE, "datatype: is null or not committed");
    if (p2p->count < 0)
        return fail(MPI_ERR_COUNT, "count: %lld is negative", (long long)p2p->count);
    if (p2p->part) {
        *view = *p2p->part;
        datatype_hold(view->type);
    } else {
        TRY(view_open_as(view, "buf", p2p->buffer, p2p->count, p2p->type));
    }
    if (p2p->marked_work) {
        mark_join(user_work, p2p->marked_work);
        return 0;
    }
    SYNC_AS(sync_of_record(p2p->communicator));
    return view_mark_user_work(view, user_work);
}

int p2p_request_mark_work(const struct p2p_request *p2p, const struct view *view, struct mark *mark)
{
    SYNC_AS(sync_of_origin(&p2p->request.origin));
    return view_mark_user_work(view, mark);
}

int p2p_request_launch(struct p2p_request *p2p, int (*start)(struct request *), MPI_Request *handle)
{
    int error = request_lend_handle(&p2p->request);
    if (!error && (error = start(&p2p->request)))
        request_untrack(&p2p->request);
    if (error)
        p2p_request_destroy(&p2p->request);
    else
        *handle = p2p->request.handle;
    return error;
}

int p2p_request_persist(struct p2p_request **p2p, const struct origin *origin,
                        const struct request_kind *kind, const struct p2p_args *args,
                        MPI_Request *handle)
{
    int error = p2p_request_create(p2p, origin, kind, args);
    if (!error) {
        (*p2p)->request.persistent = true;
        (*p2p)->passes_through = !view_would_be_host(args->buffer, args->count, args->type);
        if ((error = request_track(&(*p2p)->request, *handle)))
            p2p_request_destroy(&(*p2p)->request);
    }
    if (error)
        host.Request_free(handle);
    return error;
}

int p2p_request_conclude(struct p2p_request *p2p, int error, MPI_Status *status)
{
    if (error) {
        error = error_raise(&p2p->request.origin, error);
    } else {
        request_await(&p2p->request);
        error = request_outcome(&p2p->request, status);
    }
    p2p_request_clear(p2p);
    progress_settle();
    return error;
}

void p2p_request_describe(const struct operation *operation, const char *state, char *text,
                          size_t capacity)
{
    const struct p2p_request *p2p = (const struct p2p_request *)operation->owner;
    snprintf(text, capacity, "peer %d, tag %d: %s", p2p->peer, p2p->tag, state);
}

void p2p_request_abandon(struct request *request)
{
    job_lock();
    if (request->operation)
        request->operation->owner = NULL;
    job_unlock();
    p2p_request_destroy(request);
}

int p2p_request_admit(const struct origin *origin, const struct p2p_args *args, bool *leave)
{
    struct view view;
    bool stage = false;
    TRY(view_open(&view, "buf", args->buffer, args->count, args->type));
    int error = admit(origin, FAMILY_P2P, "buf", &view, &stage);
    view_close(&view);
    *leave = !stage;
    return error;
}
