/* MPI_Sendrecv and its variants, made of a send and a receive. */
#include <stdlib.h>

#include "p2p/inbound.h"
#include "p2p/outbound.h"
#include "p2p/receive.h"
#include "pipeline/completion.h"
#include "pipeline/progress.h"

/* One request for both halves. MPICH's own MPI_Isendrecv reports a stale count, which would hide an
 * offer, so it is used only where there are no offers. */
struct sendrecv {
    struct operation operation;
    struct p2p_request send, receive;
};

static const struct request_kind half_kind = {.advance = engine_advance_request};

/* Not engine_advance_request, which may drain, and so must be called without the lock. */
static void advance_half(const struct p2p_request *half)
{
    if (half->request.operation)
        engine_advance(half->request.operation);
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct sendrecv *exchange = (struct sendrecv *)operation;
    const struct request *send = &exchange->send.request;
    const struct request *receive = &exchange->receive.request;
    exchange->send.request.awaited = operation->owner && operation->owner->awaited;
    advance_half(&exchange->send);
    advance_half(&exchange->receive);
    if (!send->done || !receive->done)
        return false;
    engine_report(operation, &receive->status, receive->error ? receive->error : send->error);
    return true;
}

static void cancel(struct operation *operation)
{
    engine_cancel_request(&((struct sendrecv *)operation)->receive.request);
}

static void destroy(struct operation *operation)
{
    struct sendrecv *exchange = (struct sendrecv *)operation;
    if (exchange->send.request.operation)
        exchange->send.request.operation->owner = NULL;
    p2p_request_clear(&exchange->send);
    p2p_request_clear(&exchange->receive);
    free(exchange);
}

static const struct operation_kind exchange_kind = {advance, cancel, destroy, NULL};

static void abandon(struct request *request)
{
    job_lock();
    struct sendrecv *exchange = (struct sendrecv *)request->operation;
    if (exchange)
        inbound_note_freed(&exchange->receive);
    job_unlock();
    p2p_request_abandon(request);
}

static const struct request_kind exchange_request_kind = {
    .advance = engine_advance_request,
    .cancel = engine_cancel_request,
    .abandon = abandon,
    .destroy = p2p_request_destroy,
};

/* A half with MPI_PROC_NULL has no bytes, wherever its buffer is. */
static int fill_half(struct p2p_request *half, const struct origin *origin,
                     const struct p2p_args *args)
{
    struct p2p_args own = *args;
    if (own.peer == MPI_PROC_NULL && own.count > 0)
        own.count = 0;
    return p2p_request_fill(half, origin, &half_kind, &own);
}

/* A send cannot be called back, so the host MPI must find a fault in the receive before it starts.
 */
static int check_receive(const struct p2p_args *receive)
{
    int found;
    TRY(receive_from_nobody(receive, MPI_STATUS_IGNORE));
    return host.Iprobe(receive->peer, receive->tag, receive->comm, &found, MPI_STATUS_IGNORE);
}

static int start_halves(struct sendrecv *exchange, const struct p2p_args *send,
                        const struct p2p_args *receive, bool replace)
{
    const struct origin *origin = &exchange->operation.origin;
    TRY(fill_half(&exchange->send, origin, send));
    TRY(fill_half(&exchange->receive, origin, receive));
    exchange->send.needs_snapshot = replace;
    exchange->receive.replaces = replace ? &exchange->send : NULL;
    TRY(outbound_start(&exchange->send));
    return inbound_start(&exchange->receive);
}

static int start_exchange(const struct origin *origin, const struct p2p_args *send,
                          const struct p2p_args *receive, bool replace, MPI_Request *request)
{
    struct p2p_request *p2p;
    struct origin raised_on = truncation_origin_of_request(origin);
    TRY(check_receive(receive));
    TRY(p2p_request_create(&p2p, &raised_on, &exchange_request_kind, receive));
    struct sendrecv *exchange = calloc(1, sizeof *exchange);
    int error = exchange ? request_lend_handle(&p2p->request) : fail_no_memory();
    if (!error) {
        exchange->operation = (struct operation){.kind = &exchange_kind, .origin = *origin};
        error = start_halves(exchange, send, receive, replace);
    }

    job_lock();
    if (!error) {
        engine_add(&exchange->operation, &p2p->request);
        *request = p2p->request.handle;
    } else {
        if (exchange)
            destroy(&exchange->operation);
        request_untrack(&p2p->request);
        p2p_request_destroy(&p2p->request);
    }
    job_unlock();
    return error;
}

static int leave_both_to_host(const struct origin *origin, const struct p2p_args *send,
                              const struct p2p_args *receive, bool *leave)
{
    bool leave_receive;
    TRY(p2p_request_leave_to_host(origin, send, leave));
    TRY(p2p_request_leave_to_host(origin, receive, &leave_receive));
    *leave = *leave && leave_receive && !outbound_takes_host_send(send, NULL);
    return 0;
}

static int host_sendrecv(const struct origin *origin, const struct p2p_args *send,
                         const struct p2p_args *receive, bool replace, MPI_Status *status)
{
    int result;
    struct host_receive own;
    MPI_Status arrived = {0};
    receive_prepare(&own, receive);
    receive_save(&own, receive);
    progress_block();
    if (replace)
        result = HOST_LARGE(Sendrecv_replace)(send->buffer, (host_count)send->count, own.type,
                                              send->peer, send->tag, receive->peer, receive->tag,
                                              send->comm, &arrived);
    else
        result = HOST_LARGE(Sendrecv)(send->buffer, (host_count)send->count, send->type, send->peer,
                                      send->tag, receive->buffer, (host_count)receive->count,
                                      own.type, receive->peer, receive->tag, send->comm, &arrived);
    progress_unblock();
    return receive_conclude(origin, &own, receive, result, &arrived, status);
}

/* A blocking receive has its errors raised on its own communicator by every host. */
static int send_then_receive(const struct origin *origin, const struct p2p_args *send,
                             const struct p2p_args *receive, bool replace, MPI_Status *status)
{
    struct p2p_request half;
    TRY(check_receive(receive));
    int error = fill_half(&half, origin, send);
    half.needs_snapshot = half.is_blocking = replace;
    if (!error)
        error = outbound_start(&half);
    half.request.awaited = true;
    int received = error ? 0 : p2p_recv(origin, receive, status);
    return error_first(received, p2p_request_conclude(&half, error, MPI_STATUS_IGNORE));
}

int p2p_sendrecv(const struct origin *origin, const struct p2p_args *send,
                 const struct p2p_args *receive, bool replace, MPI_Status *status)
{
    bool leave;
    MPI_Request request;
    TRY(error_raise(origin, leave_both_to_host(origin, send, receive, &leave)));
    if (leave && (!offers_in_use || receive_may_block(receive)))
        return host_sendrecv(origin, send, receive, replace, status);
    if (receive->peer == MPI_PROC_NULL) {
        TRY(receive_from_nobody(receive, status));
        return p2p_send(origin, SEND_STANDARD, send);
    }
    if (replace || truncation_needs_blocking_call(send->comm))
        return send_then_receive(origin, send, receive, replace, status);

    TRY(p2p_irecv(origin, receive, &request));
    int sent = p2p_send(origin, SEND_STANDARD, send);
    if (sent != MPI_SUCCESS)
        completion_cancel(&request);
    int received = completion_wait(&request, status);
    return sent != MPI_SUCCESS ? sent : received;
}

int p2p_isendrecv(const struct origin *origin, const struct p2p_args *send,
                  const struct p2p_args *receive, bool replace, MPI_Request *request)
{
    bool leave;
    TRY(error_raise(origin, leave_both_to_host(origin, send, receive, &leave)));
#ifdef HOST_HAS_Isendrecv
    bool is_hosts = !request || (leave && !offers_in_use);
    if (is_hosts && replace)
        return HOST_LARGE(Isendrecv_replace)(send->buffer, (host_count)send->count, send->type,
                                             send->peer, send->tag, receive->peer, receive->tag,
                                             send->comm, request);
    if (is_hosts)
        return HOST_LARGE(Isendrecv)(send->buffer, (host_count)send->count, send->type, send->peer,
                                     send->tag, receive->buffer, (host_count)receive->count,
                                     receive->type, receive->peer, receive->tag, send->comm,
                                     request);
#endif
    return error_raise(origin, start_exchange(origin, send, receive, replace, request));
}
