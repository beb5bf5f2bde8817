/* Sends. One from host memory goes straight to the host MPI, as a rule. */
#include "p2p/outbound.h"
#include "pipeline/progress.h"

static _Atomic size_t attached_bytes;

void p2p_note_attached_buffer(MPI_Count bytes)
{
    attached_bytes = bytes > 0 ? (size_t)bytes : 0;
}

bool p2p_fits_attached_buffer(size_t bytes)
{
    return bytes + MPI_BSEND_OVERHEAD <= attached_bytes;
}

static inline bool is_plain(const struct p2p_args *args)
{
    return p2p_request_plain_type(args) && !outbound_takes_host_send(args, NULL);
}

static int leave_to_host(const struct origin *origin, const struct p2p_args *args, bool *leave)
{
    TRY(p2p_request_leave_to_host(origin, args, leave));
    *leave = *leave && !outbound_takes_host_send(args, NULL);
    return 0;
}

static int start_driven(struct request *request)
{
    request->driven = true;
    return outbound_start((struct p2p_request *)request);
}

static const struct request_kind driven_kind = {
    .start = start_driven,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = p2p_request_abandon,
    .destroy = p2p_request_destroy,
};

static int start_hosted(struct request *request)
{
    struct p2p_request *p2p = (struct p2p_request *)request;
    struct p2p_args args = p2p_request_args(p2p);
    request->driven = outbound_takes_host_send(&args, p2p->type);
    if (request->driven)
        return outbound_start(p2p);
    TRY(p2p_request_follow_user_work(p2p));
    return host.Start(&request->handle);
}

static void abandon_hosted(struct request *request)
{
    if (!request->driven)
        host.Request_free(&request->handle);
    p2p_request_abandon(request);
}

/* A persistent send that the host MPI does by itself, unless a round must be driven. */
static const struct request_kind hosted_kind = {
    .start = start_hosted,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon_hosted,
    .destroy = p2p_request_destroy,
};

static __attribute__((noinline)) int host_send_polling(enum send_mode mode,
                                                       const struct p2p_args *args)
{
    MPI_Request request;
    TRY(outbound_post_in_host(mode, args, &request));
    return progress_wait(&request, MPI_STATUS_IGNORE);
}

static inline int host_send(enum send_mode mode, const struct p2p_args *args)
{
    if (!progress_is_idle())
        return host_send_polling(mode, args);
    return BLOCKING(HOST_SEND(mode, Send, Bsend, Ssend, Rsend)(
        args->buffer, (host_count)args->count, args->type, args->peer, args->tag, args->comm));
}

static __attribute__((noinline)) int send_any(const struct origin *origin, enum send_mode mode,
                                              const struct p2p_args *args)
{
    bool leave;
    struct p2p_request p2p;
    int error = leave_to_host(origin, args, &leave);
    if (error || leave)
        return error ? error_raise(origin, error) : host_send(mode, args);
    error = p2p_request_fill(&p2p, origin, &driven_kind, args);
    p2p.mode = mode;
    p2p.is_blocking = true;
    return p2p_request_conclude(&p2p, error ? error : start_driven(&p2p.request),
                                MPI_STATUS_IGNORE);
}

int p2p_send(const struct origin *origin, enum send_mode mode, const struct p2p_args *args)
{
    return is_plain(args) ? host_send(mode, args) : send_any(origin, mode, args);
}

static __attribute__((noinline)) int isend(const struct origin *origin, enum send_mode mode,
                                           const struct p2p_args *args, MPI_Request *request)
{
    bool leave;
    struct p2p_request *p2p;
    TRY(leave_to_host(origin, args, &leave));
    if (leave)
        return outbound_post_in_host(mode, args, request);
    TRY(p2p_request_create(&p2p, origin, &driven_kind, args));
    p2p->mode = mode;
    return p2p_request_launch(p2p, start_driven, request);
}

int p2p_isend(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
              MPI_Request *request)
{
    if (is_plain(args) || !request)
        return outbound_post_in_host(mode, args, request);
    return error_raise(origin, isend(origin, mode, args, request));
}

/* The host's request checks the arguments and is the handle. For device data it is never started.
 */
static int send_init(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                     MPI_Request *request)
{
    bool leave;
    struct p2p_request *p2p;
    TRY(p2p_request_leave_to_host(origin, args, &leave));
    TRY(outbound_init_in_host(mode, args, request));
    if (args->peer == MPI_PROC_NULL)
        return 0;
    TRY(p2p_request_persist(&p2p, origin, leave ? &hosted_kind : &driven_kind, args, request));
    p2p->mode = mode;
    return 0;
}

int p2p_send_init(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                  MPI_Request *request)
{
    return error_raise(origin, send_init(origin, mode, args, request));
}

bool p2p_is_send(const struct request *request, enum send_mode *mode, struct p2p_args *args)
{
    const struct p2p_request *p2p = (const struct p2p_request *)request;
    if ((request->kind != &driven_kind && request->kind != &hosted_kind) || !p2p->type)
        return false;
    *mode = p2p->mode;
    *args = p2p_request_args(p2p);
    return true;
}
