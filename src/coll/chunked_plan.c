/* The plan of a collective that goes through host memory in chunks. It is at the end of this file.
 *
 * The chunks of a nonblocking call take its turn on the program's communicator. A persistent call
 * has a communicator of its own, since ranks may start their requests in different orders. After
 * the chunks, one more small reduction tells every rank whether all the input was true, provided
 * that every rank runs this plan.
 */
#include "coll/execution.h"
#include "coll/tails.h"
#include "pipeline/progress.h"

/* MPICH has about 2,000 communicators for the whole program. */
#define MOST_PRIVATE_COMMUNICATORS 128

static atomic_int private_communicators;

void chunked_release(struct execution *e)
{
    chunked_close(e);
    for (enum half half = 0; e->restart && half < HALVES; half++) {
        view_close(&e->chunked.images[half].of);
        side_data_close(&e->chunked.images[half].of_blocks);
    }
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
    if (e->call.form != CALL_PERSISTENT || e->restart)
        return true;
    mark_drop(&e->user_work);
    chunked_close(e);
    enum {
        FAILED,
        TOO_MANY,
        COUNT
    };
    int any[COUNT] = {plan->error != 0, private_communicators >= MOST_PRIVATE_COMMUNICATORS};
    if (!execution_pool(e, any, COUNT, MPI_INT, MPI_MAX) || any[FAILED]) {
        execution_note_peer_failure(e);
        return plan_switch(plan, &plan_nothing);
    }
    if (any[TOO_MANY]) {
        e->detour = DETOUR_MANY_COMMUNICATORS;
        return plan_switch(plan, whole_prepared(e));
    }
    int error = BLOCKING(
        communicator_copy(e->c.comm, collective_is_neighbourly(&e->c), &state->private_comm));
    plan_note(plan, error);
    if (!error) {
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

static bool all_ranks_take_part(const struct execution *e)
{
    return !e->chunked.tails || e->call.form == CALL_PERSISTENT;
}

/* Memory for one chunk is enough to go on. Without it this rank can make none of the host's calls,
 * and would itself wait for ever in the last. */
static bool take_first_chunks(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct exchange *x = &e->chunked.exchange;
    exchange_download_ahead(x);
    plan->error = error_first(plan->error, error_first(x->error, x->chunks.error));
    bool has_stopped = x->chunks.error && !x->chunks.in_flight;
    if (has_stopped || !all_ranks_take_part(e))
        execution_own_up(e);
    if (!has_stopped)
        return true;
    chunked_close(e);
    order_leave(e->order, &e->turn);
    return plan_switch(plan, &plan_nothing);
}

/* Runs until the host MPI has every chunk. A rank that is about to block gives it them all now. */
static bool post_chunks(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunks *chunks = &e->chunked.exchange.chunks;
    if (e->chunked.tails)
        tails_advance(e->chunked.tails);
    if (!plan->in_engine) {
        (void)BLOCKING(chunks_run(chunks));
        return true;
    }
    if (!e->chunked.tails && execution_is_hurried(e) && chunks_spill_rest(chunks))
        report_fallback(FALLBACK_SPILL);
    chunks_advance(chunks);
    return chunks_have_begun(chunks, EXCHANGE_HOST_CALL);
}

/* The tails keep the call's turn too, so that those of calls with one tag stay in order. */
static bool post_tails(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct tails *tails = e->chunked.tails;
    if (!tails)
        return true;
    tails_advance(tails);
    if (execution_is_hurried(e) && tails_spill(tails))
        report_fallback(FALLBACK_SPILL);
    chunks_advance(&e->chunked.exchange.chunks);
    return tails_are_posted(tails);
}

static bool post_verdict(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunked_state *state = &e->chunked;
    const struct exchange *x = &state->exchange;
    state->input_was_lost = x->lost_input || x->chunks.error || (x->tails && x->tails->lost_input);
    state->verdict = MPI_REQUEST_NULL;
    if (all_ranks_take_part(e))
        plan_note(plan, chunks_host_error(
                            x->is_blocking
                                ? BLOCKING(host.Allreduce(MPI_IN_PLACE, &state->input_was_lost, 1,
                                                          MPI_INT, MPI_MAX, x->comm))
                                : host.Iallreduce(MPI_IN_PLACE, &state->input_was_lost, 1, MPI_INT,
                                                  MPI_MAX, x->comm, &state->verdict)));
    order_leave(e->order, &e->turn);
    plan_set_depended_on(plan, false);
    return true;
}

static bool await_chunks(struct plan *plan)
{
    struct chunked_state *state = &execution_of(plan)->chunked;
    bool has_ended = chunks_advance(&state->exchange.chunks);
    return (!state->tails || tails_advance(state->tails)) && has_ended;
}

static bool await_verdict(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct chunked_state *state = &e->chunked;
    int done = 1, result = MPI_SUCCESS;
    if (state->verdict != MPI_REQUEST_NULL)
        result = progress_test(&state->verdict, &done, MPI_STATUS_IGNORE);
    if (!done && result == MPI_SUCCESS)
        return false;
    exchange_report(&state->exchange);
    chunked_report_detour(e);
    chunked_close(e);
    plan_note(plan, chunks_host_error(result));
    if (state->input_was_lost || (state->tails && state->tails->peer_lost_input))
        execution_note_peer_failure(e);
    return true;
}

const struct step chunked_steps[] = {
    {keep_agreement, NULL},
    {begin_chunks, "earlier collectives on the communicator"},
    {execution_await_user_work, "the program's GPU work"},
    {take_first_chunks, NULL},
    {post_chunks, "the other ranks to take the first chunks"},
    {post_tails, "the other ranks to take the first pieces of the long blocks"},
    {post_verdict, NULL},
    {await_chunks, "the last chunks"},
    {await_verdict, "the other ranks to finish the call"},
    {0},
};
