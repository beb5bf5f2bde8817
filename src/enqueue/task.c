#include "enqueue/task.h"

#include <stdlib.h>

#include "core/report.h"
#include "core/settings.h"
#include "p2p/offer.h"
#include "p2p/truncation.h"
#include "pipeline/completion.h"
#include "topology/communicator.h"

static int create(const struct origin *origin, struct task **task)
{
    *task = malloc(sizeof **task);
    if (!*task)
        return fail_no_memory();
    **task = (struct task){.request.origin = *origin,
                           .references = 1,
                           .inner = MPI_REQUEST_NULL,
                           .adopted = MPI_REQUEST_NULL,
                           .watch.subject.call = origin->call};
    return origin->kind == ORIGIN_COMM ? communicator_hold(origin->comm, &(*task)->communicator)
                                       : 0;
}

static int keep_unless(int error, struct task *task)
{
    if (error && task)
        task_release(task);
    return error;
}

void task_hold(struct task *task)
{
    task->references++;
}

void task_release(struct task *task)
{
    if (--task->references)
        return;
    enqueued_collective_close(&task->collective);
    if (task->adopted != MPI_REQUEST_NULL && task->adopted != task->inner)
        completion_free(&task->adopted);
    if (task->inner != MPI_REQUEST_NULL)
        completion_free(&task->inner);
    view_close(&task->partitions);
    bounce_close(&task->source);
    bounce_close(&task->target);
    datatype_release(task->type);
    retention_end(&task->retention);
    communicator_release(task->communicator);
    communicator_reap();
    datatype_reap();
    free(task);
}

static int name_message(struct task *task, bool sends, const struct p2p_args *args)
{
    TRY(datatype_get(args->type, &task->type));
    task->receives = !sends;
    task->watch.subject = (struct subject){.call = task->request.origin.call,
                                           .peer_role = sends ? "dest" : "source",
                                           .peer = args->peer,
                                           .has_tag = true,
                                           .tag = args->tag,
                                           .has_data = true,
                                           .count = args->count,
                                           .type = args->type};
    return 0;
}

/* Even the smallest has room for an offer, so that a truncated transfer is still ended. */
static int receive_into_bounce(struct task *task, struct p2p_args args)
{
    size_t room = larger(task->target.view.bytes, OFFER_BYTES);
    if (!truncation_can_overrun(args.comm)) {
        if (room == OFFER_BYTES) {
            args.count = OFFER_BYTES;
            args.type = MPI_BYTE;
        }
        return p2p_own_recv_init(&task->request.origin, &args, &task->inner);
    }
    args.count = 1;
    TRY(truncation_bytes_type(room, true, &args.type));
    int error = p2p_own_recv_init(&task->request.origin, &args, &task->inner);
    datatype_free(&args.type);
    return error;
}

/* Sets `task->inner` or `task->buffered` if the message can go through a bounce buffer. */
static int bounce_message(struct task *task, const struct bounce_place *place, bool sends,
                          enum send_mode mode, struct p2p_args args)
{
    struct bounce *bounce = sends ? &task->source : &task->target;
    struct view view;
    if (args.peer == MPI_PROC_NULL)
        return 0;
    TRY(view_open(&view, "buf", args.buffer, args.count, args.type));
    TRY(bounce_open(bounce, &view, place,
                    (struct bounce_needs){sends ? PACK : UNPACK, FAMILY_P2P,
                                          sends ? 0 : OFFER_BYTES + TRUNCATION_GUARD_BYTES,
                                          .lasting = task->adopted != MPI_REQUEST_NULL}));
    if (!bounce->at)
        return 0;
    args.buffer = bounce->at;
    TRY(sends ? datatype_describe_image(bounce->view.type, &args.count, &args.type)
              : datatype_gapless(bounce->view.type, &args.type));
    if (mode == SEND_BUFFERED) {
        task->buffered = args;
        return 0;
    }
    failure_watch();
    return failure_seen(sends ? p2p_send_init(&task->request.origin, mode, &args, &task->inner)
                              : receive_into_bounce(task, args));
}

static int plan_message(struct task *task, const struct bounce_place *place, bool sends,
                        const struct p2p_args *args)
{
    TRY(name_message(task, sends, args));
    TRY(bounce_message(task, place, sends, SEND_STANDARD, *args));
    if (task->inner != MPI_REQUEST_NULL)
        return 0;
    failure_watch();
    return failure_seen(
        sends ? p2p_send_init(&task->request.origin, SEND_STANDARD, args, &task->inner)
              : p2p_own_recv_init(&task->request.origin, args, &task->inner));
}

int task_for_message(const struct origin *origin, const struct bounce_place *place, bool sends,
                     const struct p2p_args *args, struct task **task)
{
    int error = create(origin, task);
    if (!error)
        error = plan_message(*task, place, sends, args);
    return keep_unless(error, *task);
}

/* Partitioned requests are matched as they are made, so the program's own has to be run. */
static int bounce_partitions(struct task *task, const struct bounce_place *place,
                             const struct p2p_args *args)
{
    struct bounce *bounce = &task->target;
    struct view view;
    task->receives = true;
    TRY(view_open(&view, "buf", args->buffer, args->count, args->type));
    TRY(bounce_open(bounce, &view, place,
                    (struct bounce_needs){UNPACK, FAMILY_P2P, .lasting = true}));
    if (!bounce->at)
        return 0;
    return view_open(&task->partitions, "buf", bounce->at, (MPI_Count)bounce->view.bytes, MPI_BYTE);
}

static int plan_persistent(struct task *task, const struct bounce_place *place,
                           struct request *request)
{
    struct p2p_args args;
    enum send_mode mode = SEND_STANDARD;
    if (!request)
        return 0;
    task->start_holds = p2p_is_partitioned_send(request);
    if (p2p_is_staged_partitioned_receive(request, &args))
        return bounce_partitions(task, place, &args);
    bool sends = p2p_is_send(request, &mode, &args);
    if (!sends && !p2p_is_receive(request, &args))
        return enqueued_collective_open(&task->collective, request, place->context);
    TRY(name_message(task, sends, &args));
    return bounce_message(task, place, sends, mode, args);
}

int task_for_persistent(const struct origin *origin, const struct bounce_place *place,
                        MPI_Request handle, struct task **task)
{
    struct request *request = request_find(handle);
    if (request && (!request->persistent || request->active))
        return fail(MPI_ERR_REQUEST, "request: is not an inactive persistent request; make it with "
                                     "a call such as MPI_Send_init, and complete it first");
    int error = create(request ? &request->origin : origin, task);
    TRY(keep_unless(error, *task));
    (*task)->adopted = handle;
    if ((error = plan_persistent(*task, place, request))) {
        (*task)->adopted = MPI_REQUEST_NULL;
        return keep_unless(error, *task);
    }
    if ((*task)->inner == MPI_REQUEST_NULL && !(*task)->buffered.buffer)
        (*task)->inner = handle;
    return 0;
}

static int bounce_operand(struct task *task, const struct bounce_place *place,
                          enum direction direction, const char *name, const void *buffer,
                          const struct allreduce_args *args)
{
    struct bounce *bounce = direction == PACK ? &task->source : &task->target;
    struct view view;
    TRY(view_open(&view, name, buffer, args->count, args->type));
    TRY(bounce_open(bounce, &view, place,
                    (struct bounce_needs){direction, .family = FAMILY_REDUCE}));
    return bounce_add_shape(bounce);
}

static int plan_allreduce(struct task *task, const struct bounce_place *place,
                          const struct allreduce_args *args)
{
    bool in_place = args->send == MPI_IN_PLACE;
    TRY(datatype_get(args->type, &task->type));
    if (!task->type)
        return fail(MPI_ERR_TYPE, "datatype: is null or not committed");
    if (args->count < 0)
        return fail(MPI_ERR_COUNT, "count: %lld is negative", (long long)args->count);
    if (args->op == MPI_OP_NULL)
        return fail(MPI_ERR_OP, "op: is MPI_OP_NULL");
    TRY(bounce_operand(task, place, PACK, in_place ? "recvbuf" : "sendbuf",
                       in_place ? args->receive : args->send, args));
    TRY(bounce_operand(task, place, UNPACK, "recvbuf", args->receive, args));
    task->reduction = *args;
    TRY(retention_begin(&task->retention, args->comm, args->op));
    if (task->source.at)
        task->reduction.send = bounce_operand_of(&task->source);
    else if (in_place)
        bounce_close(&task->target);
    if (task->target.at)
        task->reduction.receive = bounce_operand_of(&task->target);
    return 0;
}

int task_for_allreduce(const struct origin *origin, const struct bounce_place *place,
                       const struct allreduce_args *args,
                       int (*reduce)(const struct allreduce_args *args), struct task **task)
{
    int error = create(origin, task);
    if (!error) {
        (*task)->reduce = reduce;
        error = plan_allreduce(*task, place, args);
    }
    return keep_unless(error, *task);
}

int task_queue_packs(const struct task *task, struct stream *stream)
{
    TRY(bounce_queue(&task->source, stream));
    return enqueued_collective_queue_copies(&task->collective, PACK, stream);
}

int task_queue_unpacks(const struct task *task, struct stream *stream, bool *any)
{
    *any = *any || task->target.at || task->collective.copy_count;
    TRY(bounce_queue(&task->target, stream));
    return enqueued_collective_queue_copies(&task->collective, UNPACK, stream);
}

void task_orphan(struct task *task)
{
    if (task->watched)
        watchdog_leave(&task->watch);
    if (task->watch.subject.peer_role)
        completion_free(&task->inner);
}

void task_watch(struct task *task)
{
    if (settings.watchdog > 0 && !task->watched) {
        task->watched = true;
        watchdog_enter(&task->watch);
    }
}

/* A receive may have posted more room than the program's buffer has. */
static int measure_arrival(struct task *task, int error)
{
    size_t capacity = task->target.view.bytes;
    bool fills = task->reduce || task->partitions.type;
    size_t bytes = fills ? capacity : (size_t)status_bytes(&task->status);
    int class = MPI_SUCCESS;
    if (error)
        host.Error_class(error, &class);
    if (class != MPI_SUCCESS && (class != MPI_ERR_TRUNCATE || fills))
        bytes = 0;
    host.Status_set_elements_x(&task->status, MPI_BYTE, (MPI_Count)smaller(bytes, capacity));
    if (error || bytes <= capacity)
        return error;
    return fail(
        MPI_ERR_TRUNCATE,
        "buf: a message was truncated to the %zu bytes that fit; receive with a larger count",
        capacity);
}

static void report_staged(const struct origin *origin, size_t bytes)
{
    if (!bytes)
        return;
    report_transfer(origin, ROUTE_STREAM, bytes);
    report_detour(origin, DETOUR_ENQUEUED, bytes);
}

static void end(struct task *task, const struct proxy *proxy, int error)
{
    const struct origin *origin = &task->request.origin;
    if (task->watched)
        watchdog_leave(&task->watch);
    task->watched = false;
    /* MPICH gives a persistent receive from nobody the status of a null request. */
    if (task->receives && task->watch.subject.peer == MPI_PROC_NULL)
        task->status.MPI_SOURCE = MPI_PROC_NULL;
    if (task->target.at)
        error = measure_arrival(task, error);
    if (error)
        failure_keep(origin, task->communicator, proxy, error);
    if (task->collective.execution)
        on_stream_end(task->collective.execution);
    if (!error) {
        report_staged(origin, task->source.view.bytes + task->collective.staged_bytes);
        report_staged(origin, task->target.at ? (size_t)status_bytes(&task->status) : 0);
    }
    task->error = abs(error);
    task->state = TASK_ENDED;
}

static void empty_status(MPI_Status *status)
{
    MPI_Request null = MPI_REQUEST_NULL;
    int done;
    host.Test(&null, &done, status);
}

static int run_reduction(struct task *task)
{
    TRY(bounce_reshape(&task->source, UNPACK));
    TRY(failure_seen(task->reduce(&task->reduction)));
    return bounce_reshape(&task->target, PACK);
}

static int start_inner(struct task *task)
{
    if (task->buffered.buffer)
        return p2p_isend(&task->request.origin, SEND_BUFFERED, &task->buffered, &task->inner);
    struct request *diverted = task->partitions.type ? request_find(task->inner) : NULL;
    if (diverted)
        p2p_divert_partitions(diverted, &task->partitions);
    return completion_start(&task->inner);
}

void task_start(struct task *task, const struct proxy *proxy)
{
    task->status = (MPI_Status){0};
    task->state = TASK_RUNNING;
    bounce_pack_host_blocks(&task->source);
    enqueued_collective_pack_host_blocks(&task->collective);
    failure_watch();
    if (task->reduce) {
        task_watch(task);
        end(task, proxy, run_reduction(task));
        return;
    }
    int error = task->collective.execution ? on_stream_begin(task->collective.execution) : 0;
    if (!error)
        error = failure_seen(start_inner(task));
    if (error)
        end(task, proxy, error);
}

bool task_poll(struct task *task, const struct proxy *proxy)
{
    int done = 0;
    bool shared = task->inner == task->adopted;
    failure_watch();
    int error = failure_seen(completion_test(&task->inner, &done, &task->status));
    /* Open MPI frees a persistent request that has failed. */
    if (shared)
        task->adopted = task->inner;
    if (!done && !error)
        return false;
    end(task, proxy, error);
    return true;
}

bool task_open_gates(struct task *task)
{
    if (task->state != TASK_RUNNING ||
        on_stream_take_parts(task->collective.execution, task->collective.gates))
        return true;
    task_watch(task);
    return false;
}

void task_shut_gates(struct task *task)
{
    on_stream_finish_parts(task->collective.execution, task->collective.gates);
}

void task_conclude(struct task *task, MPI_Status *status)
{
    if (task->collective.execution)
        enqueued_collective_deliver(&task->collective, task->state == TASK_ENDED && !task->error);
    if (task->state == TASK_IDLE) {
        empty_status(&task->status);
        task->error = MPI_SUCCESS;
    }
    if (task->target.at)
        bounce_deliver(&task->target, (size_t)status_bytes(&task->status));
    status_deliver(status, &task->status);
    if (status && status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = task->error;
    task->state = TASK_IDLE;
}
