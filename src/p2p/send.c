/* Sends. One from host memory goes straight to the host MPI. */
#include "p2p/outbound.h"
#include "pipeline/progress.h"

static int start(struct request *request)
{
    request->driven = true;
    return outbound_start((struct posting *)request, false);
}

static const struct request_kind send_kind = {
    .start = start,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = posting_abandon,
    .destroy = posting_destroy,
};

static int host_send(enum send_mode mode, const struct p2p_args *args)
{
    if (!progress_is_idle()) {
        MPI_Request request;
        TRY(outbound_post_in_host(mode, args, &request));
        return progress_wait(&request, MPI_STATUS_IGNORE);
    }
    return BLOCKING(HOST_SEND(mode, Send, Bsend, Ssend, Rsend)(
        args->buffer, (host_count)args->count, args->type, args->peer, args->tag, args->comm));
}

int p2p_send(const struct origin *origin, enum send_mode mode, const struct p2p_args *args)
{
    bool leave;
    int error = posting_leave_to_host(origin, args, &leave);
    if (error || leave)
        return error ? error_raise(origin, error) : host_send(mode, args);

    struct posting posting;
    error = posting_fill(&posting, origin, &send_kind, args);
    posting.mode = mode;
    return posting_conclude(&posting, error ? error : start(&posting.request), MPI_STATUS_IGNORE);
}

static int isend(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                 MPI_Request *request)
{
    bool leave;
    struct posting *posting;
    TRY(posting_leave_to_host(origin, args, &leave));
    if (leave)
        return outbound_post_in_host(mode, args, request);
    TRY(posting_create(&posting, origin, &send_kind, args));
    posting->mode = mode;
    return posting_launch(posting, start, request);
}

int p2p_isend(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
              MPI_Request *request)
{
    return error_raise(origin, isend(origin, mode, args, request));
}

/* The host's request checks the arguments and is the handle. For device data it is never started.
 */
static int send_init(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                     MPI_Request *request)
{
    bool leave;
    struct posting *posting;
    TRY(posting_leave_to_host(origin, args, &leave));
    TRY(HOST_SEND(mode, Send_init, Bsend_init, Ssend_init,
                  Rsend_init)(args->buffer, (host_count)args->count, args->type, args->peer,
                              args->tag, args->comm, request));
    if (leave)
        return 0;
    TRY(posting_persist(&posting, origin, &send_kind, args, request));
    posting->mode = mode;
    return 0;
}

int p2p_send_init(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                  MPI_Request *request)
{
    return error_raise(origin, send_init(origin, mode, args, request));
}

bool p2p_is_send(const struct request *request, enum send_mode *mode, struct p2p_args *args)
{
    const struct posting *posting = (const struct posting *)request;
    if (request->kind != &send_kind || !posting->type)
        return false;
    *mode = posting->mode;
    *args = posting_args(posting);
    return true;
}
