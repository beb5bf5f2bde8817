/* The plan of a collective that goes through host memory in chunks. It is at the end of this file.
 *
 * The chunks of a nonblocking call take its turn on the program's communicator. A persistent call
 * has a communicator of its own, since ranks may start their requests in different orders. After
 * the chunks, one more small reduction tells every rank whether all the input was true.
 */
#include "coll/by_rail.h"
#include "coll/execution.h"
#include "pipeline/progress.h"

/* MPICH has about 2,000 communicators for the whole program. */
#define MOST_PRIVATE_COMMUNICATORS 128

static atomic_int private_communicators;

int chunked_open_view(const struct execution *e, enum half half, struct view *view)
{
    const struct side *side = half == SENDING ? &e->c.send : &e->c.recv;
    bool is_one = side->block != BLOCK_OF_PEER;
    return view_open_as(view, side->name, side_address(side, is_one ? side->block : 0),
                        side->blocks.count * (is_one ? 1 : side->length), side->type);
}

static int open_image(const struct chunked_image *image, struct view *view)
{
    MPI_Datatype gapless;
    TRY(datatype_gapless(image->of.type, &gapless));
    return view_open(view, "image", image->at, image->of.count, gapless);
}

static void open_side(struct execution *e, enum half half, struct exchange_side *opened)
{
    const struct side *side = half == SENDING ? &e->c.send : &e->c.recv;
    struct view *view = &e->chunked.views[half];
    *opened = (struct exchange_side){0};
    if (!side->syntax)
        return;
    const struct chunked_image *image = &e->chunked.images[half];
    opened->blocks = side->block != BLOCK_OF_PEER ? 1 : side->length;
    int error = e->chunked.uses_images && image->at ? open_image(image, view)
                                                    : chunked_open_view(e, half, view);
    if (!error && view->bytes != opened->blocks * e->chunked.exchange.block_bytes)
        error = fail(MPI_ERR_TRUNCATE, "%s: its blocks are not as long as those that are sent",
                     side->name);
    plan_note(&e->plan, error);
    if (error)
        return;
    opened->view = view;
    execution_follow(e, view);
}

static void close_views(struct execution *e)
{
    for (enum half half = 0; half < HALVES; half++)
        view_close(&e->chunked.views[half]);
}

void chunked_open(struct execution *e)
{
    const struct collective *c = &e->c;
    const struct side *side = c->send.syntax ? &c->send : &c->recv;
    struct exchange *x = &e->chunked.exchange;
    bool reduces = collective_reduces(c);
    bool is_rooted = c->pattern == PATTERN_GATHER || c->pattern == PATTERN_SCATTER;
    *x = (struct exchange){
        .pattern = c->pattern,
        .comm = e->chunked.has_private_comm ? e->chunked.private_comm : c->comm->handle,
        .size = c->comm->size,
        .root = c->root,
        .op = c->op,
        .element = reduces ? side->type->handle : MPI_BYTE,
        .element_bytes = reduces ? side->type->size : 1,
        .block_bytes = side->blocks.count * side->type->size,
        .blocks = e->call.form == CALL_BLOCKING,
        .omitted = &c->root,
        .omitted_count = is_rooted && c->keeps_own,
        .overlaps = c->in_place || c->aliased,
        .origin = &e->call.origin,
    };
    x->hierarchy = x->blocks && by_rail_applies(c) ? hierarchy_find(c->comm) : NULL;
    open_side(e, SENDING, &x->send);
    open_side(e, RECEIVING, &x->recv);
    exchange_open(x);
    e->chunked.is_open = true;
}

void chunked_close(struct execution *e)
{
    if (e->chunked.is_open)
        e->plan.error = error_first(e->plan.error, exchange_close(&e->chunked.exchange));
    e->chunked.is_open = false;
    close_views(e);
}

void chunked_report_detour(const struct execution *e)
{
    for (enum half half = 0; half < HALVES && e->detour != DETOUR_STAGED_WHOLE; half++)
        if (view_on_device(&e->chunked.views[half]))
            report_detour(&e->call.origin, e->detour, e->chunked.views[half].bytes);
}

void chunked_release(struct execution *e)
{
    chunked_close(e);
    for (enum half half = 0; half < HALVES; half++)
        view_close(&e->chunked.images[half].of);
    if (!e->chunked.has_private_comm)
        return;
    e->chunked.has_private_comm = false;
    private_communicators--;
    if (job.active)
        host.Comm_free(&e->chunked.private_comm);
}

static bool keep_agreement(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunked_state *state = &e->chunked;
    MPI_Comm comm = e->c.comm->handle;
    int too_many = private_communicators >= MOST_PRIVATE_COMMUNICATORS;
    if (e->call.form != CALL_PERSISTENT || e->restart)
        return true;
    mark_drop(&e->user_work);
    chunked_close(e);
    int error = BLOCKING(host.Allreduce(MPI_IN_PLACE, &too_many, 1, MPI_INT, MPI_MAX, comm));
    if (error || too_many) {
        plan_note(plan, error);
        return plan_switch(plan, whole_prepared(e));
    }
    /* Unlike a duplicate, this runs none of the program's attribute callbacks. */
    error = BLOCKING(host.Comm_split(comm, 0, 0, &state->private_comm));
    plan_note(plan, error);
    if (!error) {
        host.Comm_set_errhandler(state->private_comm, MPI_ERRORS_RETURN);
        state->has_private_comm = true;
        private_communicators++;
    }
    mapped_release(e);
    e->vote.ballot = NULL;
    e->restart = chunked_steps;
    return plan_switch(plan, &plan_nothing);
}

/* A call that has come from a vote may be on the progress thread, which leaves the plan here. */
static bool begin_chunks(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (!plan_needs_host(plan))
        return false;
    if (!e->chunked.is_open)
        chunked_open(e);
    return order_is_turn(e->order, &e->turn);
}

/* Runs until the host MPI has every chunk. A rank that is about to block gives it them all now. */
static bool post_chunks(struct plan *plan)
{
    struct chunks *chunks = &execution_of(plan)->chunked.exchange.chunks;
    if (!plan->in_engine) {
        (void)BLOCKING(chunks_run(chunks));
        return true;
    }
    if (execution_is_hurried(execution_of(plan)) && chunks->plan.window != CHUNKS_UNLIMITED &&
        chunks->next < chunks->plan.end) {
        chunks_spill(chunks);
        report_fallback(FALLBACK_SPILL);
    }
    chunks_advance(chunks);
    return chunks_have_begun(chunks, EXCHANGE_HOST_CALL);
}

static bool post_verdict(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunked_state *state = &e->chunked;
    const struct exchange *x = &state->exchange;
    state->input_was_lost = x->lost_input || x->chunks.error;
    state->verdict = MPI_REQUEST_NULL;
    plan_note(plan, chunks_host_error(
                        x->blocks ? BLOCKING(host.Allreduce(MPI_IN_PLACE, &state->input_was_lost, 1,
                                                            MPI_INT, MPI_MAX, x->comm))
                                  : host.Iallreduce(MPI_IN_PLACE, &state->input_was_lost, 1,
                                                    MPI_INT, MPI_MAX, x->comm, &state->verdict)));
    order_leave(e->order, &e->turn);
    plan_set_depended_on(plan, false);
    return true;
}

static bool await_chunks(struct plan *plan)
{
    return chunks_advance(&execution_of(plan)->chunked.exchange.chunks);
}

static bool await_verdict(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunked_state *state = &e->chunked;
    int done = 1, result = MPI_SUCCESS;
    if (state->verdict != MPI_REQUEST_NULL)
        result = host.Test(&state->verdict, &done, MPI_STATUS_IGNORE);
    if (!done && result == MPI_SUCCESS)
        return false;
    exchange_report(&state->exchange);
    chunked_report_detour(e);
    chunked_close(e);
    plan_note(plan, chunks_host_error(result));
    if (state->input_was_lost && !plan->error)
        plan_note(plan, execution_peer_failed());
    return true;
}

const struct step chunked_steps[] = {
    {keep_agreement, NULL},
    {begin_chunks, "earlier collectives on the communicator"},
    {execution_await_user_work, "the program's GPU work"},
    {post_chunks, "the other ranks to take the first chunks"},
    {post_verdict, NULL},
    {await_chunks, "the last chunks"},
    {await_verdict, "the other ranks to finish the call"},
    {0},
};
