/* The plan of a collective whose ranks share a node, with the payload kept on the GPUs. The plan is
 * at the end of this file.
 */
#include "coll/execution.h"
#include "core/sizes.h"
#include "device/signal.h"
#include "pipeline/progress.h"
#include "topology/node.h"

/* How long a rank leaves work to its usual worker, who has the mappings and spares the GPU a
 * switch, before it does the work itself. */
#define WORKER_PATIENCE 2e-3
#define WORKER_PATIENCE_WHEN_DRAINING 200e-6

/* A rank that is about to block in the host MPI waits this long for late peers, and as long again
 * as staging would take, before it calls the vote off. Guessing wrong then at most doubles the
 * cost. */
#define VOTE_PATIENCE 2e-3

static bool is_kept(const struct execution *e)
{
    return e->vote.ballot == &e->mapped.kept_ballot;
}

static bool only_agrees(const struct execution *e)
{
    return e->call.form == CALL_PERSISTENT && !is_kept(e);
}

static struct stream *stream_of(const struct execution *e)
{
    return &e->mapped.buffers.context->streams[STREAM_LOCAL];
}

static size_t bytes_for_entry(const struct execution *e)
{
    const struct side_data *sides = e->mapped.buffers.sides;
    const struct collective *c = &e->c;
    if (!collective_is_regular(c) || collective_has_one_block(c))
        return larger(sides[SENDING].bytes, sides[RECEIVING].bytes);
    const struct side *side = c->send.syntax ? &c->send : &c->recv;
    return side->blocks.count * side->type->size * c->comm->size;
}

static struct coll_facts best_case(const struct execution *e, size_t bytes)
{
    return (struct coll_facts){.bytes = bytes,
                               .reduces = collective_reduces(&e->c),
                               .is_leg = e->is_leg,
                               .on_node = true,
                               .all_on_device = true,
                               .mappable = true};
}

static struct coll_facts facts_of_all(const struct execution *e)
{
    struct coll_facts facts = best_case(e, 0);
    facts.divisible = collective_is_regular(&e->c);
    ballot_read_facts(e->vote.ballot, e->vote.number, &facts);
    return facts;
}

/* Peers' kernels read the table of the view's datatype too. */
static void follow_view(struct execution *e, const struct view *view)
{
    struct mark placed;
    execution_follow(e, view);
    plan_note(&e->plan, view_mark_placed(view, &placed));
    mark_join(&e->user_work, &placed);
}

static void follow_sides(struct execution *e)
{
    for (enum half half = 0; half < HALVES; half++) {
        const struct side_data *data = &e->mapped.buffers.sides[half];
        for (int index = 0; index < data->view_count; index++)
            follow_view(e, &data->views[index]);
    }
}

bool mapped_prepare(struct execution *e)
{
    struct listed_buffers *buffers = &e->mapped.buffers;
    bool is_regular = collective_is_regular(&e->c);
    struct coll_facts facts = best_case(e, is_regular ? collective_common_bytes(&e->c) : 0);
    if (is_regular && algorithm_choose(&facts) == ALGORITHM_WHOLE)
        return false;
    if (!listing_open(buffers, &e->c, &e->call, e->call.form == CALL_PERSISTENT)) {
        listing_close(buffers);
        e->detour = collective_lacks_kernel(&e->c)   ? DETOUR_OPERATION
                    : collective_is_mispaired(&e->c) ? DETOUR_REPEATED_NEIGHBOUR
                                                     : DETOUR_DATATYPE;
        return false;
    }
    job_lock();
    node_announce(buffers->context);
    job_unlock();
    follow_sides(e);
    return true;
}

/* The program may have freed a buffer since the last start, and allocated it again. */
void mapped_rearm(struct execution *e)
{
    struct listed_buffers *buffers = &e->mapped.buffers;
    e->vote.number = ++e->vote.ballot->started;
    if (!buffers->mappable || !side_data_is_current(&buffers->sides[SENDING]) ||
        !side_data_is_current(&buffers->sides[RECEIVING])) {
        e->mapped.has_moved = true;
        listing_close(buffers);
        buffers->mappable = listing_open(buffers, &e->c, &e->call, true) && buffers->mappable;
        e->call.error = 0;
    }
    if (buffers->mappable)
        follow_sides(e);
    else
        plan_note(&e->plan, fail(MPI_ERR_BUFFER,
                                 "request: a buffer has been freed since the request was made, and "
                                 "peers cannot map what is there now; make a new request"));
}

void mapped_release(struct execution *e)
{
    worker_close(&e->mapped.kept_mappings);
    team_close(&e->mapped.kept_ballot.team);
    listing_close(&e->mapped.buffers);
}

static bool join(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct mapped_state *state = &e->mapped;
    const struct listed_buffers *buffers = &state->buffers;
    struct ballot_entry *entry = ballot_reserve(e->vote.ballot, e->vote.number);
    if (!entry)
        return false;
    state->facts_hold = is_kept(e);
    state->cannot_work = !buffers->mappable;
    state->parts_taken = 0;
    state->away_since = state->draining_since = 0;
    state->wait = (struct background_wait){0};
    atomic_store_explicit(&entry->mappable, buffers->mappable, memory_order_relaxed);
    if (buffers->block.at) {
        int relays = listing_count_lasting_relays(buffers);
        atomic_store_explicit(&entry->listing, shared_name(buffers->block.at),
                              memory_order_relaxed);
        atomic_store_explicit(&entry->gpu, node_gpu_digest(buffers->context), memory_order_relaxed);
        atomic_store_explicit(&entry->bytes, bytes_for_entry(e), memory_order_relaxed);
        atomic_store_explicit(&entry->relays, relays, memory_order_relaxed);
    }
    ballot_join(e->vote.ballot, e->vote.number);
    return true;
}

static bool has_lasted(double *since, double seconds)
{
    double now = job_clock();
    if (*since == 0)
        *since = now;
    return now - *since > seconds;
}

static bool cannot_wait_for_peers(struct execution *e)
{
    struct coll_facts facts = best_case(e, bytes_for_entry(e));
    return execution_is_hurried(e) && !is_kept(e) &&
           has_lasted(&e->mapped.draining_since,
                      VOTE_PATIENCE + algorithm_cost(ALGORITHM_WHOLE, &facts));
}

/* The ranks of a blocking call are all here, so none needs to be stood in for. */
static bool should_act_for(struct execution *e, int worker)
{
    if (worker == e->c.comm->rank)
        return true;
    if (!e->plan.in_engine)
        return false;
    background_await(&e->mapped.wait, ballot_voter(e->vote.ballot, worker)->node_rank);
    return has_lasted(&e->mapped.away_since,
                      execution_is_hurried(e) ? WORKER_PATIENCE_WHEN_DRAINING : WORKER_PATIENCE);
}

static enum detour reason_against(const struct execution *e, const struct coll_facts *facts)
{
    if (settings.staging[e->call.family] != POLICY_AUTO)
        return DETOUR_POLICY;
    if (settings.ipc == IPC_OFF)
        return DETOUR_IPC_OFF;
    return facts->mappable ? DETOUR_MEMORY_KIND : DETOUR_UNMAPPED;
}

/* Calls the vote off if it is lost, or this rank cannot wait for it. */
static enum turnout watch_vote(struct execution *e)
{
    struct vote vote = e->vote;
    int awaited = -1;
    enum turnout turnout = ballot_count(vote.ballot, vote.number, &awaited);
    bool lost = turnout == TURNOUT_ABSTAINED;
    enum detour reason = lost ? DETOUR_HOST_PEER : DETOUR_LATE_PEER;
    if (turnout >= TURNOUT_ALL_JOINED && !e->mapped.facts_hold) {
        struct coll_facts facts = facts_of_all(e);
        lost = algorithm_choose(&facts) == ALGORITHM_WHOLE;
        e->mapped.facts_hold = !lost;
        reason = lost ? reason_against(e, &facts) : reason;
    }
    if (lost || (turnout != TURNOUT_ALL_READY && cannot_wait_for_peers(e))) {
        ballot_explain(vote.ballot, vote.number, reason);
        ballot_call_off(vote.ballot, vote.number);
    } else if (awaited >= 0 && awaited != e->c.comm->rank && e->call.form != CALL_BLOCKING) {
        background_await(&e->mapped.wait, ballot_voter(vote.ballot, awaited)->node_rank);
    }
    return turnout;
}

static void copy_relay(struct execution *e, enum half half)
{
    const struct listed_buffers *buffers = &e->mapped.buffers;
    struct spot relay = {buffers->relays[half].relay.at, PLACE_DEVICE};
    int error = (half == SENDING ? side_data_pack : side_data_unpack)(&buffers->sides[half], relay,
                                                                      stream_of(e));
    plan_note(&e->plan, error ? error_first(error, stream_wait(stream_of(e)))
                              : stream_mark(stream_of(e), &e->mapped.relayed));
}

/* Filling a relay can cost a switch, so it waits for the others' entries unless it would pay even
 * if they all had relays too. */
static bool fill_relay(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    const struct listed_buffers *buffers = &e->mapped.buffers;
    if (!listing_has_relay(buffers, SENDING) || !buffers->mappable || only_agrees(e) ||
        e->mapped.on_stream)
        return true;
    struct coll_facts worst = best_case(e, bytes_for_entry(e));
    worst.shares_gpu = true;
    worst.switches = HALVES * (e->c.comm->size - 1);
    enum algorithm outcome;
    watch_vote(e);
    if (ballot_outcome(e->vote.ballot, e->vote.number, &outcome))
        return true;
    worst.divisible = collective_is_regular(&e->c);
    if (!e->mapped.facts_hold && algorithm_choose(&worst) != ALGORITHM_MAPPED)
        return false;

    copy_relay(e, SENDING);
    return true;
}

static bool await_relay(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    plan_note(plan, mark_poll(&e->mapped.relayed));
    return mark_passed(&e->mapped.relayed);
}

/* Once a kept call's rank is ready, any one rank can finish it, so no peer depends on this one. */
static bool declare_ready(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (plan->error)
        ballot_entry(e->vote.ballot, e->c.comm->rank, e->vote.number)->mappable = false;
    ballot_declare_ready(e->vote.ballot, e->vote.number);
    plan_set_depended_on(plan, !is_kept(e));
    return true;
}

/* This rank works for its own GPU, and each other GPU's first rank for that one. */
static void hand_out_parts(struct execution *e)
{
    struct ballot_round *round = ballot_round(e->vote.ballot, e->vote.number);
    int part_of[BALLOT_MOST_RANKS];
    round->part_count = ballot_find_parts(e->vote.ballot, e->vote.number, part_of);
    atomic_store_explicit(&round->failed, false, memory_order_relaxed);
    for (int rank = e->c.comm->size - 1; rank >= 0; rank--) {
        struct ballot_part *part = &round->parts[part_of[rank]];
        part->worker = rank;
        atomic_store_explicit(&part->state, PART_OPEN, memory_order_relaxed);
        atomic_store_explicit(&part->finished, false, memory_order_relaxed);
    }
    round->parts[part_of[e->c.comm->rank]].worker = e->c.comm->rank;
}

/* The rank that decides maps every buffer first. It can then finish any part by itself, so nothing
 * that happens later can send the call back to the host MPI. */
static enum algorithm decide(struct execution *e)
{
    struct coll_facts facts = facts_of_all(e);
    enum algorithm algorithm = algorithm_choose(&facts);
    if (is_kept(e))
        algorithm = facts.mappable ? ALGORITHM_MAPPED : ALGORITHM_WHOLE;
    if (algorithm != ALGORITHM_MAPPED)
        ballot_explain(e->vote.ballot, e->vote.number, reason_against(e, &facts));
    if (algorithm == ALGORITHM_WHOLE || !worker_finds_match(e->vote, &e->c))
        return ALGORITHM_WHOLE;
    if (algorithm != ALGORITHM_MAPPED || only_agrees(e))
        return algorithm;
    if (worker_open(&e->mapped.worker, e->vote, &e->mapped.buffers, &e->call)) {
        hand_out_parts(e);
        return ALGORITHM_MAPPED;
    }
    facts.mappable = false;
    ballot_explain(e->vote.ballot, e->vote.number, DETOUR_UNMAPPED);
    return is_kept(e) ? ALGORITHM_WHOLE : algorithm_choose(&facts);
}

/* The progress thread may not load a kernel, so it decides nothing until a call has done so. */
static bool may_decide(const struct execution *e)
{
    const struct context *context = e->mapped.buffers.context;
    return progress_may_call_host() || (context && kernel_is_decided(context));
}

/* Every rank maps every buffer for the life of the request, so that any of them can finish a start
 * alone. A start then never falls back, and needs neither images nor a request of the host's. */
static bool keep_agreement(struct execution *e)
{
    struct mapped_state *state = &e->mapped;
    struct team *team = &state->kept_ballot.team;
    plan_note(&e->plan,
              BLOCKING(team_open(team, e->c.comm->handle, ballot_bytes(e->c.comm->size))));
    bool mapped = ballot_is_open(&state->kept_ballot) &&
                  worker_open(&state->kept_mappings, e->vote, &state->buffers, &e->call);
    /* After the barrier a peer may free its request, and its listing with it. */
    if (mapped && job.multiple)
        worker_copy_listings(&state->kept_mappings, &e->call);
    bool kept = ballot_is_open(&state->kept_ballot) && !team_barrier(team, !mapped);
    ballot_leave(e->vote.ballot, e->vote.number);
    if (!kept) {
        mapped_release(e);
        e->detour = DETOUR_UNMAPPED;
        return plan_switch(&e->plan, whole_steps);
    }
    e->vote.ballot = &state->kept_ballot;
    e->restart = mapped_steps;
    return plan_switch(&e->plan, &plan_nothing);
}

static bool fall_back(struct execution *e, enum algorithm outcome)
{
    e->detour = ballot_reason(e->vote.ballot, e->vote.number);
    ballot_leave(e->vote.ballot, e->vote.number);
    if (!is_kept(e))
        return plan_switch(&e->plan, outcome == ALGORITHM_CHUNKED ? chunked_steps : whole_steps);
    plan_note(&e->plan, execution_peer_failed());
    return plan_switch(&e->plan, &plan_nothing);
}

static bool await_outcome(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct vote vote = e->vote;
    enum algorithm outcome;
    if (!ballot_outcome(vote.ballot, vote.number, &outcome)) {
        if (watch_vote(e) == TURNOUT_ALL_READY && should_act_for(e, 0) && may_decide(e) &&
            ballot_claim(vote.ballot, vote.number))
            ballot_announce(vote.ballot, vote.number, decide(e));
        if (!ballot_outcome(vote.ballot, vote.number, &outcome))
            return false;
    }
    if (outcome != ALGORITHM_MAPPED)
        return fall_back(e, outcome);
    if (only_agrees(e))
        return keep_agreement(e);
    order_leave(e->order, &e->turn);
    e->mapped.away_since = 0;
    return true;
}

static void fail_parts(struct execution *e, int error)
{
    struct ballot_round *round = ballot_round(e->vote.ballot, e->vote.number);
    plan_note(&e->plan, error);
    stream_wait(stream_of(e));
    round->failed = true;
    for (int index = 0; index < round->part_count; index++)
        if (e->mapped.parts_taken >> index & 1)
            round->parts[index].finished = true;
}

/* The GPU itself reports the end, so the others finish even if this rank goes on to compute. */
static void take_part(struct execution *e, struct ballot_part *part, int index)
{
    struct mapped_state *state = &e->mapped;
    enum part_state was = part->state;
    bool is_needed =
        was == PART_DECLINED ? state->worker.size > 0 : should_act_for(e, part->worker);
    if (was == PART_TAKEN || state->cannot_work || !is_needed || !may_decide(e) ||
        !atomic_compare_exchange_strong(&part->state, &was, PART_TAKEN))
        return;
    if (!state->worker.size && !worker_open(&state->worker, e->vote, &state->buffers, &e->call)) {
        state->cannot_work = true;
        part->state = PART_DECLINED;
        return;
    }
    state->parts_taken |= 1U << index;
    int error = worker_queue_part(&state->worker, &state->buffers, index, stream_of(e));
    if (!error)
        error = signal_send(stream_of(e), &part->finished, shared_pin(part, state->buffers.context),
                            true);
    if (error)
        fail_parts(e, error);
}

static bool await_parts(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct ballot_round *round = ballot_round(e->vote.ballot, e->vote.number);
    unsigned unfinished = 0;
    for (int index = 0; index < round->part_count; index++) {
        struct ballot_part *part = &round->parts[index];
        if (!part->finished && part->state != PART_TAKEN && !e->mapped.on_stream)
            take_part(e, part, index);
        unfinished |= (unsigned)!part->finished << index;
    }
    e->mapped.parts_are_out = unfinished;
    plan_set_depended_on(plan, unfinished && e->mapped.worker.size);
    if (unfinished & e->mapped.parts_taken) {
        job_lock();
        int error = stream_check(stream_of(e));
        job_unlock();
        if (error)
            fail_parts(e, error);
    }
    if (unfinished)
        return false;
    if (round->failed)
        execution_note_peer_failure(e);
    worker_close(&e->mapped.worker);
    ballot_leave(e->vote.ballot, e->vote.number);
    return true;
}

static void report_side(const struct origin *origin, const struct side_data *side, bool relayed)
{
    if (!side->bytes)
        return;
    report_transfer(origin, relayed ? ROUTE_RELAY : ROUTE_IPC, side->bytes);
    const struct view *view = side->views;
    while (!view->bytes)
        view++;
    if (relayed)
        report_detour(origin, export_relay_reason(&view->memory), side->bytes);
}

static bool empty_relay(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    const struct listed_buffers *buffers = &e->mapped.buffers;
    for (enum half half = 0; half < HALVES; half++)
        report_side(&e->call.origin, &buffers->sides[half], listing_has_relay(buffers, half));
    if (!plan->error && listing_has_relay(buffers, RECEIVING) && !e->mapped.on_stream)
        copy_relay(e, RECEIVING);
    return true;
}

const struct step mapped_steps[] = {
    {join, "earlier collectives on the communicator"},
    {execution_await_user_work, "the program's GPU work"},
    {fill_relay, "the other ranks to start the call"},
    {await_relay, "a copy on the GPU"},
    {declare_ready, NULL},
    {await_outcome, "the other ranks to start the call, and their GPU work to end"},
    {await_parts, "the work on the GPU"},
    {empty_relay, NULL},
    {await_relay, "a copy on the GPU"},
    {0},
};
