/* Takes a collective from its wrapper to its plan, in each of the three forms. */
#include <string.h>

#include "coll/duplication.h"
#include "coll/forward.h"
#include "coll/internode.h"
#include "coll/over_nccl.h"
#include "core/recycler.h"
#include "pipeline/call_images.h"
#include "pipeline/progress.h"

static struct recycler spare_executions; /* under the job lock */

/* A rank with nothing to move in an irregular call joins in if it looks like one that uses the
 * device. If it abstained, all the others would have to stage their data. */
static bool looks_like_device_call(const struct collective *c)
{
    if (c->on_device || c->on_host || collective_is_regular(c))
        return c->on_device;
    return (c->send.syntax && !memory_is_host(c->send.blocks.buffer)) ||
           (c->recv.syntax && !memory_is_host(c->recv.blocks.buffer));
}

static struct vote next_vote(struct order *order)
{
    struct ballot *ballot = order ? order_ballot(order) : NULL;
    return (struct vote){ballot, ballot ? ++ballot->started : 0};
}

int forward_peer_failed(const struct origin *origin)
{
    return error_raise(origin, execution_peer_failed());
}

static bool may_keep_on_gpu(struct execution *e)
{
    const struct collective *c = &e->c;
    if (!family_cooperates(e->call.family))
        e->detour = DETOUR_POLICY;
    else if (!e->vote.ballot)
        internode_pass_by(e);
    else if (c->on_host)
        e->detour = DETOUR_HOST_PEER;
    else if (e->plan.is_urgent)
        e->detour = DETOUR_LATE_PEER;
    else
        return c->is_valid && looks_like_device_call(c) && !e->plan.error;
    return false;
}

/* The host checks the type of a side without neighbours, perhaps after the program has freed it.
 * Open MPI also wants the blocks of both sides of an Alltoall to be the same size. */
static void replace_unused_types(const struct communicator *comm, struct coll_args *args)
{
    struct blocks *unused = comm->destinations.count ? &args->recv : &args->send;
    struct blocks *other = comm->destinations.count ? &args->send : &args->recv;
    if (comm->destinations.count && comm->sources.count)
        return;
    if (!comm->destinations.count && !comm->sources.count)
        other->type = MPI_BYTE;
    unused->type = unused->count ? other->type : MPI_BYTE;
    unused->count = unused->count ? other->count : 0;
}

/* Makes the descriptor the execution's own, and returns the plan to start with. */
static const struct step *prepare(struct execution *e, bool surveyed)
{
    struct collective *c = &e->c;
    collective_fetch_arrays(c, &e->call, &e->args, e->call.form != CALL_BLOCKING);
    if (!surveyed && !e->call.error)
        collective_survey(c);
    bool over_nccl = !e->is_leg && over_nccl_takes_part(e->order, c);
    bool over_network = internode_takes_part(e->order, c);
    collective_own(c, &e->call, &e->args);
    if (collective_is_neighbourly(c))
        replace_unused_types(c->comm, &e->args);
    if (e->call.error) {
        plan_note(&e->plan, e->call.error);
        e->whole.loss = LOSS_CALL;
    }
    if (over_nccl && over_nccl_serve(e))
        return &plan_nothing;
    if (over_network && (c->is_valid || c->aliased || internode_agrees(c)))
        return internode_prepare(e);
    /* The host MPI must get a call that may be invalid at once, so that the call returns its error.
     */
    if (e->call.form == CALL_NONBLOCKING && !c->is_valid)
        order_force(e->order);
    e->vote = next_vote(e->order);
    if (may_keep_on_gpu(e) && mapped_prepare(e))
        return mapped_steps;
    return whole_prepared(e);
}

static void begin(struct execution *e, const struct origin *origin, const struct collective *c,
                  struct order *order, const struct coll_args *args)
{
    memset(e, 0, sizeof *e);
    e->plan.operation.origin = *origin;
    e->c = *c;
    e->call = (struct call){*origin, c->function->family, c->function->form, .error = 0};
    e->args = *args;
    e->order = order;
    e->whole.request = MPI_REQUEST_NULL;
}

/* The descriptor's types go last of all, since the host may run delete callbacks for them. */
static void finish(struct execution *e)
{
    mark_drop(&e->user_work);
    mapped_release(e);
    chunked_release(e);
    if (e->whole.request != MPI_REQUEST_NULL && e->call.form == CALL_PERSISTENT)
        host.Request_free(&e->whole.request);
    collective_disown(&e->c);
    images_release(e->call.staged);
}

static int outcome_of(const struct origin *origin, int error)
{
    return error < 0 ? error_deliver(origin, error) : error;
}

static int run_blocking(struct execution *e, bool surveyed)
{
    plan_run(&e->plan, prepare(e, surveyed));
    finish(e);
    progress_settle();
    return outcome_of(&e->call.origin, e->plan.error);
}

int execution_run_leg(const struct execution *whole_call, const struct coll_function *function,
                      const struct coll_args *args)
{
    struct collective c;
    struct execution e;
    TRY(collective_describe(&c, function, args));
    begin(&e, &whole_call->call.origin, &c, order_find(c.comm), args);
    e.call.family = whole_call->call.family;
    e.is_leg = true;
    plan_run(&e.plan, prepare(&e, false));
    finish(&e);
    return e.plan.error;
}

static struct execution *execution_of_request(struct request *request)
{
    return (struct execution *)((char *)request - offsetof(struct execution, request));
}

static void destroy(struct execution *e)
{
    finish(e);
    communicator_release(e->c.comm);
    job_lock();
    recycler_give(&spare_executions, e);
    job_unlock();
}

static void end_round(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (!plan->operation.owner)
        destroy(e);
    else if (e->call.form == CALL_NONBLOCKING)
        mapped_release(e);
}

static void start_round(struct execution *e, const struct step *steps, struct request *owner)
{
    enum background background = steps == mapped_steps ? BACKGROUND_ON : BACKGROUND_OFF;
    if (job.multiple && e->c.on_device)
        background = BACKGROUND_WITH_HOST;
    plan_start(&e->plan, steps, owner, background, end_round);
    if (owner)
        whole_download_if_prompt(e);
}

static int restart_request(struct request *request)
{
    struct execution *e = execution_of_request(request);
    e->plan.error = 0;
    e->context = NULL;
    if (e->restart == mapped_steps)
        mapped_rearm(e);
    else if (e->restart == chunked_steps)
        chunked_open(e);
    else
        whole_rearm(e);
    start_round(e, e->restart, request);
    return 0;
}

struct execution *execution_find(struct request *request)
{
    return request->kind->start == restart_request ? execution_of_request(request) : NULL;
}

static void destroy_request(struct request *request)
{
    destroy(execution_of_request(request));
}

static void abandon_request(struct request *request)
{
    job_lock();
    struct operation *operation = request->operation;
    if (operation)
        operation->owner = NULL;
    job_unlock();
    if (!operation)
        destroy_request(request);
}

static int lend_handle(struct execution *e)
{
    static const struct request_kind kind = {.start = restart_request,
                                             .advance = engine_advance_request,
                                             .abandon = abandon_request,
                                             .destroy = destroy_request};
    e->request.kind = &kind;
    e->request.origin = e->call.origin;
    e->request.persistent = e->call.form == CALL_PERSISTENT;
    return request_lend_handle(&e->request);
}

/* Earlier calls were urgent too, so this is the only one that can be unsettled. Once it is not, it
 * may have been destroyed. */
static void settle_urgent(const struct order *order, struct execution *e)
{
    for (unsigned turns = 0; !order_is_settled(order); job_relax(&turns)) {
        job_lock();
        if (!order_is_settled(order))
            engine_advance(&e->plan.operation);
        job_unlock();
    }
}

/* A call that has failed here returns its error, and takes part without a request. */
static int run_nonblocking(struct execution *e, bool surveyed, MPI_Request *request)
{
    const struct origin origin = e->call.origin;
    const struct order *order = e->order;
    bool is_urgent = e->plan.is_urgent = duplication_could_overtake(e->c.comm);
    const struct step *steps = prepare(e, surveyed);
    if (e->c.is_valid) {
        order_enter(e->order, &e->turn);
    } else {
        plan_run(&e->plan, steps);
        steps = whole_later_steps;
    }
    if (!e->plan.error)
        plan_note(&e->plan, lend_handle(e));
    int error = e->plan.error;
    if (!error)
        *request = e->request.handle;
    start_round(e, steps, error ? NULL : &e->request);
    if (is_urgent)
        settle_urgent(order, e);
    return outcome_of(&origin, error);
}

static int run_persistent(struct execution *e, bool surveyed, MPI_Request *request)
{
    const struct origin origin = e->call.origin;
    plan_run(&e->plan, prepare(e, surveyed));
    if (!e->plan.error)
        plan_note(&e->plan, lend_handle(e));
    int error = e->plan.error;
    if (error)
        destroy(e);
    else
        *request = e->request.handle;
    return outcome_of(&origin, error);
}

static int execute(const struct origin *origin, struct collective *c, bool surveyed,
                   const struct coll_args *args, MPI_Request *request)
{
    enum call_form form = c->function->form;
    struct order *order;
    struct execution on_stack, *e = &on_stack;
    int error = order_get(c->comm, &order);
    if (!error && form != CALL_BLOCKING) {
        job_lock();
        e = recycler_take(&spare_executions, sizeof *e);
        error = e ? communicator_hold(args->comm, &c->comm) : fail_no_memory();
        if (e && error)
            recycler_give(&spare_executions, e);
        job_unlock();
    }
    if (error)
        return error_raise(origin, error);

    begin(e, origin, c, order, args);
    if (form == CALL_BLOCKING)
        return run_blocking(e, surveyed);
    return form == CALL_NONBLOCKING ? run_nonblocking(e, surveyed, request)
                                    : run_persistent(e, surveyed, request);
}

/* The host MPI complains of a null communicator or request before it touches a buffer. */
int coll_call(const struct origin *origin, const struct coll_function *function,
              const struct coll_args *args, MPI_Request *request)
{
    struct collective c;
    if (args->comm == MPI_COMM_NULL || (function->form != CALL_BLOCKING && !request))
        return function->host(args, request);
    int error = collective_describe(&c, function, args);
    if (error)
        return error_raise(origin, error);

    struct order *order = order_find(c.comm);
    if (order && function->form != CALL_NONBLOCKING && !order_is_settled(order))
        order_await(order);
    if (order)
        internode_count_call(order, &c);
    bool surveyed = collective_arrays_are_host(&c);
    if (surveyed)
        collective_survey(&c);
    if (surveyed && !looks_like_device_call(&c) && (!order || order_is_settled(order)) &&
        !internode_takes_part(order, &c) && !over_nccl_takes_part(order, &c))
        return forward_to_host(origin, function, args, request, order ? order_ballot(order) : NULL);
    return execute(origin, &c, surveyed, args, request);
}
