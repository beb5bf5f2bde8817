/* Receives. One into host memory is the host MPI's own, and is only checked for an offer when it
 * completes. The rest are driven.
 */
#include "p2p/receive.h"

#include "p2p/inbound.h"
#include "p2p/route.h"
#include "p2p/truncation.h"
#include "pipeline/completion.h"
#include "pipeline/progress.h"

static int start_driven(struct request *request)
{
    request->driven = true;
    return inbound_start((struct posting *)request);
}

static void abandon(struct request *request)
{
    struct posting *posting = (struct posting *)request;
    if (!request->driven) {
        int error = inbound_adopt(posting, request->handle);
        error_raise(&request->origin, error);
        if (error)
            host.Request_free(&request->handle);
    }
    job_lock();
    if (posting->request.operation)
        engine_set_freed(posting->request.operation, true);
    job_unlock();
    posting_abandon(request);
}

static const struct request_kind driven_kind = {
    .start = start_driven,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon,
    .destroy = posting_destroy,
};

static size_t capacity_of(const struct datatype *type, MPI_Count count)
{
    size_t bytes;
    return __builtin_mul_overflow(type->size, (size_t)count, &bytes) ? SIZE_MAX : bytes;
}

/* Call with the lock held. */
static bool must_be_driven(size_t capacity, int source, int tag, MPI_Comm comm)
{
    return held_find(comm, source, tag) ||
           (capacity > LARGEST_THROUGH_HOST && inbound_hosts_get_offers());
}

static int start_hosted(struct request *request)
{
    struct posting *posting = (struct posting *)request;
    job_lock();
    request->driven = must_be_driven(capacity_of(posting->type, posting->count), posting->peer,
                                     posting->tag, posting->communicator->handle);
    int result = request->driven ? 0 : host.Start(&request->handle);
    job_unlock();
    return request->driven ? inbound_start(posting) : result;
}

/* The transfer runs on a posting of its own, since this one must not seem done before it is. */
static int finish_hosted(struct request *request)
{
    if (request->error || !offer_is_possible(&request->status))
        return 0;
    const struct posting *posting = (struct posting *)request;
    struct posting round = {.request = {.kind = &driven_kind, .origin = request->origin},
                            .buffer = posting->buffer,
                            .count = posting->count,
                            .type = posting->type};
    TRY(inbound_resume(&round, &request->status));
    request_await(&round.request);
    request->status = round.request.status;
    request->error = round.request.error;
    return 0;
}

static const struct request_kind hosted_kind = {
    .start = start_hosted,
    .finish = finish_hosted,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon,
    .destroy = posting_destroy,
};

static int host_irecv(const struct p2p_args *args, MPI_Request *request)
{
    return HOST_LARGE(Irecv)(args->buffer, (host_count)args->count, args->type, args->peer,
                             args->tag, args->comm, request);
}

/* An offer cannot land in a smaller buffer; the host MPI reports that as the truncation it is. */
static int host_irecv_watched(const struct origin *origin, const struct p2p_args *args,
                              size_t capacity, MPI_Request *request)
{
    struct posting *posting;
    if (capacity < OFFER_BYTES)
        return host_irecv(args, request);
    TRY(posting_create(&posting, origin, &hosted_kind, args));
    int error = host_irecv(args, request);
    if (!error && (error = request_track(&posting->request, *request))) {
        host.Cancel(request);
        host.Request_free(request);
    }
    if (error)
        posting_destroy(&posting->request);
    return error;
}

/* Sets `*driven`, and does nothing else, if the host MPI cannot be left to do it. */
static int try_host_irecv(const struct origin *origin, const struct p2p_args *args,
                          MPI_Request *request, bool *driven)
{
    struct datatype *type = NULL;
    *driven = false;
    if (offers_in_use && args->peer != MPI_PROC_NULL && args->count >= 0)
        TRY(datatype_get(args->type, &type));
    if (!type)
        return host_irecv(args, request);
    size_t capacity = capacity_of(type, args->count);
    datatype_release(type);

    job_lock();
    *driven = must_be_driven(capacity, args->peer, args->tag, args->comm);
    int error = *driven ? 0 : host_irecv_watched(origin, args, capacity, request);
    job_unlock();
    return error;
}

static int irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    bool leave;
    bool driven = true;
    struct posting *posting;
    TRY(posting_leave_to_host(origin, args, &leave));
    if (leave)
        TRY(try_host_irecv(origin, args, request, &driven));
    if (!driven)
        return 0;
    TRY(posting_create(&posting, origin, &driven_kind, args));
    bool is_long = posting->type && capacity_of(posting->type, posting->count) > LONG_COPY;
    TRY(posting_launch(posting, start_driven, request));
    /* The GPU can get on with earlier ones while the program posts the rest. */
    if (is_long)
        progress_poll();
    return 0;
}

int p2p_irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return error_raise(origin, irecv(origin, args, request));
}

/* With threads, another could move the message to the held queue while this one is in the host. */
bool receive_may_block(const struct p2p_args *args)
{
    return progress_is_idle() &&
           (!offers_in_use || (!job.threaded && !held_find(args->comm, args->peer, args->tag)));
}

int receive_conclude(const struct origin *origin, const struct p2p_args *args, int host_result,
                     const MPI_Status *arrived, MPI_Status *status)
{
    if (host_result != MPI_SUCCESS || !offer_is_possible(arrived)) {
        status_deliver(status, arrived);
        return host_result;
    }
    struct posting posting;
    int error = posting_fill(&posting, origin, &driven_kind, args);
    return posting_conclude(&posting, error ? error : inbound_resume(&posting, arrived), status);
}

int receive_from_nobody(const struct p2p_args *args, MPI_Status *status)
{
    return HOST_LARGE(Recv)(args->buffer, (host_count)args->count, args->type, MPI_PROC_NULL,
                            args->tag, args->comm, status);
}

/* Sets `*driven` as try_host_irecv does. */
static int try_host_recv(const struct origin *origin, const struct p2p_args *args,
                         MPI_Status *status, bool *driven)
{
    int result;
    MPI_Status arrived = {0};
    if (args->peer == MPI_PROC_NULL) {
        *driven = false;
        return receive_from_nobody(args, status);
    }
    if (receive_may_block(args)) {
        *driven = false;
        result = BLOCKING(HOST_LARGE(Recv)(args->buffer, (host_count)args->count, args->type,
                                           args->peer, args->tag, args->comm, &arrived));
    } else {
        MPI_Request request;
        job_lock();
        *driven =
            held_find(args->comm, args->peer, args->tag) || truncation_would_be_fatal(args->comm);
        result = *driven ? 0 : host_irecv(args, &request);
        job_unlock();
        if (*driven || result != MPI_SUCCESS)
            return result;
        result = progress_wait(&request, &arrived);
    }
    return receive_conclude(origin, args, result, &arrived, status);
}

int p2p_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status)
{
    bool leave;
    bool driven = true;
    int error = posting_leave_to_host(origin, args, &leave);
    if (!error && leave)
        error = try_host_recv(origin, args, status, &driven);
    if (error || !driven)
        return error_raise(origin, error);

    struct posting posting;
    error = posting_fill(&posting, origin, &driven_kind, args);
    return posting_conclude(&posting, error ? error : inbound_start(&posting), status);
}

/* The host's request checks the arguments and is the handle. For device data it is never started.
 */
static int recv_init(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    bool leave;
    struct posting *posting;
    TRY(posting_leave_to_host(origin, args, &leave));
    TRY(HOST_LARGE(Recv_init)(args->buffer, (host_count)args->count, args->type, args->peer,
                              args->tag, args->comm, request));
    if (leave && (!offers_in_use || args->peer == MPI_PROC_NULL))
        return 0;
    return posting_persist(&posting, origin, leave ? &hosted_kind : &driven_kind, args, request);
}

int p2p_recv_init(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return error_raise(origin, recv_init(origin, args, request));
}

/* A matched probe has already looked for an offer, so the host MPI's own messages hold none. Leaves
 * `*posting` NULL for those, if they go to host memory. */
static int start_matched(const struct origin *origin, void *buffer, MPI_Count count,
                         MPI_Datatype type, MPI_Message *message, struct posting **posting)
{
    bool leave;
    bool real = message && *message != MPI_MESSAGE_NO_PROC && *message != MPI_MESSAGE_NULL;
    struct p2p_args args = {buffer,      count,        type, real ? MPI_ANY_SOURCE : MPI_PROC_NULL,
                            MPI_ANY_TAG, MPI_COMM_NULL};
    *posting = NULL;
    TRY(posting_leave_to_host(origin, &args, &leave));
    job_lock();
    struct held *held = real ? held_redeem(message) : NULL;
    job_unlock();
    if (leave && !held)
        return 0;

    struct origin raised_on = *origin;
    if (held) {
        args.comm = raised_on.comm = held->communicator->handle;
        raised_on.kind = ORIGIN_COMM;
    }
    TRY(posting_create(posting, &raised_on, &driven_kind, &args));
    int error = request_lend_handle(&(*posting)->request);
    if (!error && (error = inbound_start_matched(*posting, message, held)))
        request_untrack(&(*posting)->request);
    if (error)
        posting_destroy(&(*posting)->request);
    return error;
}

int p2p_imrecv(const struct origin *origin, void *buffer, MPI_Count count, MPI_Datatype type,
               MPI_Message *message, MPI_Request *request)
{
    struct posting *posting;
    int error = start_matched(origin, buffer, count, type, message, &posting);
    if (error)
        return error_raise(origin, error);
    if (!posting)
        return HOST_LARGE(Imrecv)(buffer, (host_count)count, type, message, request);
    *request = posting->request.handle;
    return MPI_SUCCESS;
}

int p2p_mrecv(const struct origin *origin, void *buffer, MPI_Count count, MPI_Datatype type,
              MPI_Message *message, MPI_Status *status)
{
    MPI_Request request;
    TRY(p2p_imrecv(origin, buffer, count, type, message, &request));
    return completion_wait(&request, status);
}

int p2p_own_recv_init(const struct origin *origin, const struct p2p_args *args,
                      MPI_Request *request)
{
    TRY(p2p_recv_init(origin, args, request));
    struct request *record = request_find(*request);
    if (record && truncation_would_be_fatal(args->comm))
        record->kind = &driven_kind;
    return MPI_SUCCESS;
}

bool p2p_is_receive(const struct request *request, struct p2p_args *args)
{
    const struct posting *posting = (const struct posting *)request;
    if ((request->kind != &driven_kind && request->kind != &hosted_kind) || !posting->type)
        return false;
    *args = posting_args(posting);
    return true;
}
