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
    return posting_plain_type(args) && !outbound_takes_host_send(args, NULL);
}

static int leave_to_host(const struct origin *origin, const struct p2p_args *args, bool *leave)
{
    TRY(posting_leave_to_host(origin, args, leave));
    *leave = *leave && !outbound_takes_host_send(args, NULL);
    return 0;
}

static int start_driven(struct request *request)
{
    request->driven = true;
    return outbound_start((struct posting *)request);
}

static const struct request_kind driven_kind = {
    .start = start_driven,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = posting_abandon,
    .destroy = posting_destroy,
};

static int start_hosted(struct request *request)
{
    struct posting *posting = (struct posting *)request;
    struct p2p_args args = posting_args(posting);
    request->driven = outbound_takes_host_send(&args, posting->type);
    if (request->driven)
        return outbound_start(posting);
    TRY(posting_follow_user_work(posting));
    return host.Start(&request->handle);
}

static void abandon_hosted(struct request *request)
{
    if (!request->driven)
        host.Request_free(&request->handle);
    posting_abandon(request);
}

/* A persistent send that the host MPI does by itself, unless a round must be driven. */
static const struct request_kind hosted_kind = {
    .start = start_hosted,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon_hosted,
    .destroy = posting_destroy,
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
    struct posting posting;
    int error = leave_to_host(origin, args, &leave);
    if (error || leave)
        return error ? error_raise(origin, error) : host_send(mode, args);
    error = posting_fill(&posting, origin, &driven_kind, args);
    posting.mode = mode;
    posting.is_blocking = true;
    return posting_conclude(&posting, error ? error : start_driven(&posting.request),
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
    struct posting *posting;
    TRY(leave_to_host(origin, args, &leave));
    if (leave)
        return outbound_post_in_host(mode, args, request);
    TRY(posting_create(&posting, origin, &driven_kind, args));
    posting->mode = mode;
    return posting_launch(posting, start_driven, request);
}

int p2p_isend(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
              MPI_Request *request)
{
    if (is_plain(args))
        return outbound_post_in_host(mode, args, request);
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
    TRY(outbound_init_in_host(mode, args, request));
    if (args->peer == MPI_PROC_NULL)
        return 0;
    TRY(posting_persist(&posting, origin, leave ? &hosted_kind : &driven_kind, args, request));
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
    if ((request->kind != &driven_kind && request->kind != &hosted_kind) || !posting->type)
        return false;
    *mode = posting->mode;
    *args = posting_args(posting);
    return true;
}
