/* Receives. One into host memory is the host MPI's own, and is only checked for an offer when it
 * completes. The rest are driven.
 */
#include "p2p/receive.h"

#include "core/recycler.h"
#include "p2p/inbound.h"
#include "p2p/route.h"
#include "p2p/truncation.h"
#include "pipeline/completion.h"
#include "pipeline/progress.h"

/* Above this, a device copy outlasts the calls that set up the next one. */
#define LONG_COPY ((size_t)8 << 20)

static struct recycler spare_small_buffers; /* under the job lock */

static int start_driven(struct request *request)
{
    request->driven = true;
    return inbound_start((struct p2p_request *)request);
}

static void destroy(struct request *request)
{
    struct p2p_request *p2p = (struct p2p_request *)request;
    job_lock();
    if (p2p->small)
        recycler_give(&spare_small_buffers, p2p->small);
    p2p_request_destroy(request);
    job_unlock();
}

static void abandon(struct request *request)
{
    struct p2p_request *p2p = (struct p2p_request *)request;
    if (!request->driven) {
        int error = inbound_adopt(p2p, request->handle);
        error_raise(&request->origin, error);
        if (error)
            host.Request_free(&request->handle);
    }
    job_lock();
    inbound_note_freed(p2p);
    if (request->operation)
        request->operation->owner = NULL;
    job_unlock();
    destroy(request);
}

static const struct request_kind driven_kind = {
    .start = start_driven,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon,
    .destroy = p2p_request_destroy,
};

static size_t capacity_of(const struct datatype *type, MPI_Count count)
{
    size_t bytes;
    return __builtin_mul_overflow(type->size, (size_t)count, &bytes) ? SIZE_MAX : bytes;
}

void receive_prepare(struct host_receive *receive, const struct p2p_args *args)
{
    receive->record = NULL;
    receive->type = args->type;
    receive->capacity = 0;
    if (offers_in_use && args->peer != MPI_PROC_NULL && args->count > 0)
        (void)datatype_get(args->type, &receive->record);
    if (!receive->record)
        return;
    receive->capacity = capacity_of(receive->record, args->count);
    if (receive->capacity >= OFFER_BYTES)
        receive->type = datatype_bytewise(receive->record);
}

/* An offer cannot land in a smaller buffer; the host MPI reports that as the truncation it is. */
static bool needs_saving(size_t capacity)
{
    return truncation_is_survivable() && capacity > 0 && capacity < OFFER_BYTES;
}

/* Call with the lock held. */
static bool must_be_driven(size_t capacity, int source, int tag, MPI_Comm comm)
{
    return unexpected_find(comm, source, tag) ||
           (capacity > LARGEST_THROUGH_HOST && inbound_hosts_get_offers);
}

static int save_if_small(struct p2p_request *p2p)
{
    if (!offers_in_use || !needs_saving(capacity_of(p2p->type, p2p->count)))
        return 0;
    if (!p2p->small && !(p2p->small = recycler_take(&spare_small_buffers, sizeof *p2p->small)))
        return fail_no_memory();
    truncation_save(p2p->small, p2p->buffer, p2p->count, p2p->type);
    return 0;
}

static int start_hosted(struct request *request)
{
    struct p2p_request *p2p = (struct p2p_request *)request;
    TRY(p2p_request_follow_user_work(p2p));
    job_lock();
    request->driven = must_be_driven(capacity_of(p2p->type, p2p->count), p2p->peer, p2p->tag,
                                     p2p->communicator->handle);
    int result = request->driven ? 0 : save_if_small(p2p);
    if (!request->driven && !result)
        result = host.Start(&request->handle);
    job_unlock();
    return request->driven ? inbound_start(p2p) : result;
}

/* The transfer runs on a request of its own, since this one must not seem done before it is. */
static int finish_hosted(struct request *request)
{
    const struct p2p_request *p2p = (struct p2p_request *)request;
    if (request->error && p2p->small)
        truncation_restore(p2p->small, p2p->buffer, p2p->count, p2p->type);
    if (request->error || !offer_is_possible(&request->status))
        return 0;
    struct p2p_request round = {.request = {.kind = &driven_kind, .origin = request->origin},
                                .buffer = p2p->buffer,
                                .count = p2p->count,
                                .type = p2p->type};
    TRY(inbound_resume(&round, &request->status));
    request_await(&round.request);
    request->status = round.request.status;
    request->error = round.request.error;
    return 0;
}

static bool may_need_driving(const struct request *request)
{
    const struct p2p_request *p2p = (const struct p2p_request *)request;
    return offers_in_use && capacity_of(p2p->type, p2p->count) >= OFFER_BYTES;
}

static bool take_over(struct request *request, const MPI_Status *status)
{
    if (!offer_is_possible(status))
        return false;
    int error = inbound_resume((struct p2p_request *)request, status);
    error_print(&request->origin, error);
    if (error)
        request_complete(request, error);
    return true;
}

static const struct request_kind hosted_kind = {
    .start = start_hosted,
    .finish = finish_hosted,
    .may_need_driving = may_need_driving,
    .take_over = take_over,
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon,
    .destroy = destroy,
};

static int host_irecv(const struct p2p_args *args, MPI_Datatype type, MPI_Request *request)
{
    return HOST_LARGE(Irecv)(args->buffer, (host_count)args->count, type, args->peer, args->tag,
                             args->comm, request);
}

static __attribute__((noinline)) int host_irecv_watched(const struct origin *origin,
                                                        const struct p2p_args *args,
                                                        MPI_Datatype type, MPI_Request *request)
{
    struct p2p_request *p2p;
    struct origin raised_on = truncation_origin_of_request(origin);
    TRY(p2p_request_create(&p2p, &raised_on, &hosted_kind, args));
    int error = save_if_small(p2p);
    if (!error && !(error = host_irecv(args, type, request)) &&
        (error = request_track(&p2p->request, *request))) {
        host.Cancel(request);
        host.Request_free(request);
    }
    if (error)
        destroy(&p2p->request);
    return error;
}

/* Sets `*driven`, and does nothing else, if the host MPI cannot be left to do it. */
static int try_host_irecv(const struct origin *origin, const struct p2p_args *args,
                          MPI_Request *request, bool *driven)
{
    struct host_receive receive;
    int error = 0;
    receive_prepare(&receive, args);
    job_lock();
    *driven = must_be_driven(receive.capacity, args->peer, args->tag, args->comm);
    if (!*driven)
        error = receive.capacity >= OFFER_BYTES || needs_saving(receive.capacity)
                    ? host_irecv_watched(origin, args, receive.type, request)
                    : host_irecv(args, receive.type, request);
    job_unlock();
    datatype_release(receive.record);
    return error;
}

static __attribute__((noinline)) int irecv_driven(const struct origin *origin,
                                                  const struct p2p_args *args, MPI_Request *request)
{
    struct p2p_request *p2p;
    struct origin raised_on = truncation_origin_of_request(origin);
    TRY(p2p_request_create(&p2p, &raised_on, &driven_kind, args));
    bool is_long = p2p->type && capacity_of(p2p->type, p2p->count) > LONG_COPY;
    TRY(p2p_request_launch(p2p, start_driven, request));
    /* The GPU can get on with earlier ones while the program posts the rest. */
    if (is_long)
        progress_poll();
    return 0;
}

static __attribute__((noinline)) int irecv_any(const struct origin *origin,
                                               const struct p2p_args *args, MPI_Request *request)
{
    bool leave;
    bool driven = true;
    int error = p2p_request_leave_to_host(origin, args, &leave);
    if (!error && leave)
        error = try_host_irecv(origin, args, request, &driven);
    if (!error && driven)
        error = irecv_driven(origin, args, request);
    return error_raise(origin, error);
}

/* A small receive into host memory that needs no look at anything, before or after. */
static inline bool is_plain(const struct p2p_args *args)
{
    const struct datatype *type = p2p_request_plain_type(args);
    return type && args->count < OFFER_BYTES && (size_t)args->count * type->size < OFFER_BYTES &&
           !job.threaded && !unexpected_count && !truncation_is_survivable();
}

int p2p_irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return is_plain(args) || !request ? host_irecv(args, args->type, request)
                                      : irecv_any(origin, args, request);
}

/* With threads, another could move the message to the unexpected queue while this one is in the
 * host. */
bool receive_may_block(const struct p2p_args *args)
{
    return progress_is_idle() &&
           (!offers_in_use ||
            (!job.threaded && !unexpected_find(args->comm, args->peer, args->tag)));
}

void receive_save(struct host_receive *receive, const struct p2p_args *args)
{
    if (needs_saving(receive->capacity))
        truncation_save(&receive->small, args->buffer, args->count, receive->record);
}

static __attribute__((noinline)) int resume(const struct origin *origin,
                                            const struct p2p_args *args, const MPI_Status *arrived,
                                            MPI_Status *status)
{
    struct p2p_request p2p;
    int error = p2p_request_fill(&p2p, origin, &driven_kind, args);
    return p2p_request_conclude(&p2p, error ? error : inbound_resume(&p2p, arrived), status);
}

int receive_conclude(const struct origin *origin, struct host_receive *receive,
                     const struct p2p_args *args, int host_result, const MPI_Status *arrived,
                     MPI_Status *status)
{
    if (host_result != MPI_SUCCESS && needs_saving(receive->capacity))
        truncation_restore(&receive->small, args->buffer, args->count, receive->record);
    datatype_release(receive->record);
    if (host_result == MPI_SUCCESS && receive->capacity >= OFFER_BYTES &&
        offer_is_possible(arrived))
        return resume(origin, args, arrived, status);
    status_deliver(status, arrived);
    return host_result;
}

int receive_from_nobody(const struct p2p_args *args, MPI_Status *status)
{
    return HOST_LARGE(Recv)(args->buffer, (host_count)args->count, args->type, MPI_PROC_NULL,
                            args->tag, args->comm, status);
}

static int host_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status)
{
    struct host_receive receive;
    MPI_Status arrived = {0};
    receive_prepare(&receive, args);
    receive_save(&receive, args);
    int result = BLOCKING(HOST_LARGE(Recv)(args->buffer, (host_count)args->count, receive.type,
                                           args->peer, args->tag, args->comm, &arrived));
    return receive_conclude(origin, &receive, args, result, &arrived, status);
}

/* Sets `*driven` as try_host_irecv does. */
static int try_host_recv_polling(const struct origin *origin, const struct p2p_args *args,
                                 MPI_Status *status, bool *driven)
{
    struct host_receive receive;
    MPI_Request request;
    MPI_Status arrived = {0};
    receive_prepare(&receive, args);
    receive_save(&receive, args);
    job_lock();
    *driven = unexpected_find(args->comm, args->peer, args->tag);
    int result = *driven ? 0 : host_irecv(args, receive.type, &request);
    job_unlock();
    if (*driven || result != MPI_SUCCESS) {
        datatype_release(receive.record);
        return result;
    }
    result = progress_wait(&request, &arrived);
    return receive_conclude(origin, &receive, args, result, &arrived, status);
}

static __attribute__((noinline)) int recv_polling(const struct origin *origin,
                                                  const struct p2p_args *args, bool is_hosts,
                                                  MPI_Status *status)
{
    bool driven = true;
    bool probes_first = truncation_needs_blocking_call(args->comm);
    if (probes_first && is_hosts && !offers_in_use)
        return host_recv(origin, args, status);
    int error =
        is_hosts && !probes_first ? try_host_recv_polling(origin, args, status, &driven) : 0;
    if (error || !driven)
        return error;
    struct p2p_request p2p;
    error = p2p_request_fill(&p2p, origin, &driven_kind, args);
    p2p.probes_first = probes_first;
    return p2p_request_conclude(&p2p, error ? error : inbound_start(&p2p), status);
}

static __attribute__((noinline)) int recv_any(const struct origin *origin,
                                              const struct p2p_args *args, MPI_Status *status)
{
    bool leave;
    int error = p2p_request_leave_to_host(origin, args, &leave);
    if (error)
        return error_raise(origin, error);
    if (args->peer == MPI_PROC_NULL)
        return receive_from_nobody(args, status);
    if (leave && receive_may_block(args))
        return host_recv(origin, args, status);
    return recv_polling(origin, args, leave, status);
}

int p2p_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status)
{
    if (!is_plain(args) || !progress_is_idle())
        return recv_any(origin, args, status);
    return HOST_LARGE(Recv)(args->buffer, (host_count)args->count, args->type, args->peer,
                            args->tag, args->comm, status);
}

/* The host's request checks the arguments and is the handle. For device data it is never started.
 */
static int recv_init(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    bool leave;
    struct p2p_request *p2p;
    struct host_receive receive = {.type = args->type};
    struct origin raised_on = truncation_origin_of_request(origin);
    TRY(p2p_request_leave_to_host(origin, args, &leave));
    if (leave)
        receive_prepare(&receive, args);
    datatype_release(receive.record);
    TRY(HOST_LARGE(Recv_init)(args->buffer, (host_count)args->count, receive.type, args->peer,
                              args->tag, args->comm, request));
    if (args->peer == MPI_PROC_NULL)
        return 0;
    return p2p_request_persist(&p2p, &raised_on, leave ? &hosted_kind : &driven_kind, args,
                               request);
}

int p2p_recv_init(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return error_raise(origin, recv_init(origin, args, request));
}

/* Takes over the record. */
static int start_matched(const struct origin *origin, const struct p2p_args *args,
                         MPI_Message *message, struct unexpected *record, MPI_Request *request)
{
    struct p2p_request *p2p;
    int error = p2p_request_create(&p2p, origin, &driven_kind, args);
    if (!error && (error = request_lend_handle(&p2p->request)))
        p2p_request_destroy(&p2p->request);
    if (error && record) {
        job_lock();
        unexpected_destroy(record);
        job_unlock();
    }
    TRY(error);
    if ((error = inbound_start_matched(p2p, message, record))) {
        request_untrack(&p2p->request);
        p2p_request_destroy(&p2p->request);
    } else {
        *request = p2p->request.handle;
    }
    return error;
}

/* A matched probe has already looked for an offer, so the host MPI's own messages hold none. */
int p2p_imrecv(const struct origin *origin, void *buffer, MPI_Count count, MPI_Datatype type,
               MPI_Message *message, MPI_Request *request)
{
    if (!request)
        return HOST_LARGE(Imrecv)(buffer, (host_count)count, type, message, request);
    bool leave;
    bool real = message && *message != MPI_MESSAGE_NO_PROC && *message != MPI_MESSAGE_NULL;
    struct p2p_args args = {buffer,      count,   type, real ? MPI_ANY_SOURCE : MPI_PROC_NULL,
                            MPI_ANY_TAG, job.self};
    struct origin raised_on = *origin;
    job_lock();
    struct unexpected *record = real ? unexpected_redeem(message) : NULL;
    if (record) {
        raised_on.kind = ORIGIN_COMM;
        args.comm = raised_on.comm = record->communicator->handle;
    }
    job_unlock();
    raised_on = truncation_origin_of_request(&raised_on);
    int error = p2p_request_leave_to_host(origin, &args, &leave);
    if (!error && (!leave || (record && record->message == MPI_MESSAGE_NULL)))
        return error_raise(&raised_on, start_matched(&raised_on, &args, message, record, request));
    job_lock();
    if (record)
        unexpected_destroy(record);
    job_unlock();
    if (error)
        return error_raise(&raised_on, error);
    return HOST_LARGE(Imrecv)(buffer, (host_count)count, type, message, request);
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
    if (!record)
        return MPI_SUCCESS;
    record->origin = *origin;
    if (truncation_needs_blocking_call(args->comm)) {
        record->kind = &driven_kind;
        ((struct p2p_request *)record)->probes_first = true;
    }
    return MPI_SUCCESS;
}

bool p2p_is_receive(const struct request *request, struct p2p_args *args)
{
    const struct p2p_request *p2p = (const struct p2p_request *)request;
    if ((request->kind != &driven_kind && request->kind != &hosted_kind) || !p2p->type)
        return false;
    *args = p2p_request_args(p2p);
    return true;
}
