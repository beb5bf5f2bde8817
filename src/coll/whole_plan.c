/* The plan of a collective that is staged whole: download, the host MPI's own call, upload. A rank
 * that fails on the way still makes that call, so that the others are not left waiting.
 */
#include "coll/execution.h"
#include "pipeline/call_images.h"
#include "pipeline/progress.h"

/* A host may deliver a collective of this size with no further call of the sender's. */
#define LARGEST_PROMPT_INPUT ((size_t)256 << 10)

static void lay_out_images(struct execution *e)
{
    e->whole.laid_out = true;
    e->call.error = 0;
    if (e->whole.loss != LOSS_CALL)
        e->whole.loss = whole_lay_out(&e->c, &e->call, &e->args);
    e->plan.error = error_first(e->plan.error, e->call.error);
}

static void follow_bindings(struct execution *e)
{
    const struct images *images = e->call.staged;
    size_t input_bytes = 0;
    for (size_t index = 0; images && index < images->binding_count; index++) {
        const struct binding *binding = &images->bindings[index];
        if (binding->is_array)
            continue;
        execution_follow(e, &binding->view);
        if (!view_on_device(&binding->view) || !(binding->access & ACCESS_READ))
            continue;
        input_bytes += binding->view.bytes;
        if (images->images[binding->image].block.spot.place == PLACE_PAGEABLE)
            e->copies_block = true;
    }
    e->whole.may_be_prompt = input_bytes && input_bytes <= LARGEST_PROMPT_INPUT && !e->copies_block;
}

void whole_prepare(struct execution *e)
{
    lay_out_images(e);
    follow_bindings(e);
}

void whole_rearm(struct execution *e)
{
    if (e->call.staged)
        images_refresh(e->call.staged);
    follow_bindings(e);
}

/* It stops as soon as the host MPI has the call, which a further step would poll. */
void whole_download_if_prompt(struct execution *e)
{
    if (!e->whole.may_be_prompt)
        return;
    double deadline = job_clock() + IDLE_GPU_SECONDS;
    bool goes_on = true, was_late = false;
    for (unsigned turns = 0; goes_on; job_relax(&turns)) {
        job_lock();
        goes_on = e->request.operation &&
                  (e->whole.is_downloading || (!was_late && !mark_passed(&e->user_work)));
        was_late = job_clock() > deadline;
        if (goes_on)
            engine_advance(e->request.operation);
        job_unlock();
    }
}

static bool abstain(struct plan *plan)
{
    struct vote vote = execution_of(plan)->vote;
    if (!vote.ballot || ballot_voter(vote.ballot, vote.ballot->team.rank)->passed >= vote.number)
        return true;
    if (!ballot_is_next(vote.ballot, vote.number))
        return false;
    ballot_explain(vote.ballot, vote.number, execution_of(plan)->detour);
    ballot_abstain(vote.ballot, vote.number);
    return true;
}

/* The steps after this one call the host MPI, so the progress thread leaves the plan here. */
static bool lay_out(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (!plan_needs_host(plan))
        return false;
    if (!e->whole.laid_out)
        lay_out_images(e);
    return true;
}

static void report_reason(const struct execution *e)
{
    const struct images *images = e->call.staged;
    size_t bytes = 0;
    for (size_t index = 0; index < images->binding_count; index++)
        if (images->bindings[index].access && view_on_device(&images->bindings[index].view))
            bytes += images->bindings[index].view.bytes;
    if (e->detour != DETOUR_STAGED_WHOLE)
        report_detour(&e->call.origin, e->detour, bytes);
}

static bool download(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (!e->call.staged)
        return true;
    report_reason(e);
    e->whole.is_downloading = true;
    int error = images_download(e->call.staged);
    plan_note(plan, error);
    if ((error || (plan->error && !e->whole.loss)) && e->whole.loss < LOSS_INPUT)
        e->whole.loss = LOSS_INPUT;
    return true;
}

/* The copies are short, so a call that may wait does so. */
static int await_copies(struct execution *e, bool *idle)
{
    *idle = true;
    if (!e->call.staged)
        return 0;
    return e->plan.in_engine ? images_advance(e->call.staged, idle) : images_wait(e->call.staged);
}

static bool await_download(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    bool idle;
    int error = await_copies(e, &idle);
    if (!error && idle && e->call.staged)
        error = images_downloaded(e->call.staged);
    plan_note(plan, error);
    if (error && e->whole.loss < LOSS_INPUT)
        e->whole.loss = LOSS_INPUT;
    e->whole.is_downloading = !idle;
    return idle;
}

static bool await_turn(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    return order_is_turn(e->order, &e->turn);
}

static void own_up_to_loss(struct execution *e)
{
    if (e->whole.loss >= LOSS_INPUT)
        execution_own_up(e);
    if (e->whole.loss == LOSS_INPUT && e->vote.ballot)
        ballot_round(e->vote.ballot, e->vote.number)->lost_input = e->vote.number;
}

static bool await_host(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    int done = 1, result = MPI_SUCCESS;
    if (e->whole.request != MPI_REQUEST_NULL)
        result = progress_test(&e->whole.request, &done, MPI_STATUS_IGNORE);
    plan_note(plan, result);
    return done || result != MPI_SUCCESS;
}

static bool upload(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (e->vote.ballot &&
        ballot_round(e->vote.ballot, e->vote.number)->lost_input == e->vote.number)
        execution_note_peer_failure(e);
    if (!plan->error && e->call.staged)
        plan_note(plan, images_upload(e->call.staged, ACCESS_WRITE));
    return true;
}

static bool await_upload(struct plan *plan)
{
    bool idle;
    plan_note(plan, await_copies(execution_of(plan), &idle));
    return idle;
}

static bool release_peers(struct plan *plan)
{
    plan_set_depended_on(plan, false);
    return true;
}

const struct step whole_later_steps[] = {
    {release_peers, NULL},
    {await_host, "the host MPI's collective"},
    {upload, NULL},
    {await_upload, "an upload"},
    {0},
};

static bool start_in_host(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    own_up_to_loss(e);
    e->whole.loss = LOSS_NONE;
    plan_note(plan, host.Start(&e->whole.request));
    return plan_switch(plan, whole_later_steps);
}

static const struct step restart_steps[] = {
    {execution_await_user_work, "the program's GPU work"},
    {download, NULL},
    {await_download, "a download"},
    {start_in_host, NULL},
    {0},
};

/* A rank that fails to make a persistent request could never start it. */
static void pool_losses(struct execution *e)
{
    int any = e->whole.loss >= LOSS_INPUT || (e->call.form == CALL_PERSISTENT && e->plan.error);
    if (execution_pool(e, &any, 1, MPI_INT, MPI_MAX) && !any)
        return;
    e->whole.loss = LOSS_CALL;
    execution_note_peer_failure(e);
}

static bool call_host(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    const struct coll_function *function = e->c.function;
    own_up_to_loss(e);
    if (e->whole.pools_losses)
        pool_losses(e);
    if (e->whole.loss != LOSS_CALL) {
        int result = function->form == CALL_BLOCKING ? BLOCKING(function->host(&e->args, NULL))
                                                     : function->host(&e->args, &e->whole.request);
        if (result != MPI_SUCCESS)
            e->whole.request = MPI_REQUEST_NULL;
        plan_note(plan, result);
    }
    order_leave(e->order, &e->turn);
    if (function->form == CALL_PERSISTENT) {
        e->vote.ballot = NULL;
        e->restart = restart_steps;
    }
    return function->form == CALL_BLOCKING || plan->in_engine ? plan_switch(plan, whole_later_steps)
                                                              : true;
}

/* A persistent call downloads too, though each start does so again: MPICH 4.0 reads some buffers
 * when the request is made. */
const struct step whole_steps[] = {
    {abstain, "earlier collectives on the communicator"},
    {lay_out, NULL},
    {execution_await_user_work, "the program's GPU work"},
    {download, NULL},
    {await_download, "a download"},
    {await_turn, "earlier collectives on the communicator"},
    {call_host, NULL},
    {0},
};
