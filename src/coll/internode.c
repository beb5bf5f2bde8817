#include "coll/internode.h"

#include "coll/by_node.h"
#include "coll/by_rail.h"
#include "coll/rounds.h"
#include "coll/tails.h"
#include "pipeline/progress.h"
#include "topology/hierarchy.h"

/* Each is the largest that any rank says. */
enum fact {
    FACT_ON_DEVICE,
    FACT_ON_HOST,
    FACT_CROWDED,
    FACT_CANNOT_CHUNK,
    FACT_CANNOT_GO_BY_NODE,
    FACT_CANNOT_FOLD,
    FACT_BYTES,
    FACT_MINUS_BYTES,
    FACT_COUNT
};

static bool may_go_by_node(const struct collective *c, size_t bytes)
{
    return (!order_find(c->comm)->knows_nodes || hierarchy_find(c->comm)) &&
           by_node_can_express(c, bytes);
}

static bool has_legs(enum algorithm algorithm)
{
    return algorithm == ALGORITHM_BY_NODE || algorithm == ALGORITHM_FOLDED;
}

static struct coll_facts best_case(const struct collective *c, enum call_form form)
{
    size_t bytes = collective_common_bytes(c);
    bool blocks = form == CALL_BLOCKING;
    return (struct coll_facts){.bytes = bytes,
                               .reduces = collective_reduces(c),
                               .divisible = true,
                               .all_on_device = true,
                               .has_legs = blocks && may_go_by_node(c, bytes),
                               .can_fold = true,
                               .by_rail = blocks && by_rail_applies(c),
                               .hierarchy = blocks ? hierarchy_find(c->comm) : NULL};
}

static bool is_large_enough(const struct collective *c)
{
    if (algorithm_finds_small(collective_common_bytes(c)))
        return false;
    struct coll_facts facts = best_case(c, c->function->form);
    return algorithm_choose(&facts) != ALGORITHM_WHOLE;
}

/* DETOUR_ONE_CHUNK for none. Every rank finds the same. */
static enum detour obstacle_to_tails(const struct order *order, const struct collective *c)
{
    if (order->tags.repeats_neighbours && collective_mispairs_repeats(c))
        return DETOUR_REPEATED_NEIGHBOUR;
    return order->tags.has_range ? DETOUR_ONE_CHUNK : DETOUR_MANY_COMMUNICATORS;
}

/* On one node, a call that may be on host memory alone must not depend on the ranks' counts being
 * the same, or wait for an agreement. Only heads and tails need neither. */
bool internode_is_worthwhile(const struct order *order, struct collective *c)
{
    if (communicator_is_on_node(c->comm) && (collective_has_common_sizes(c) || internode_agrees(c)))
        return false;
    return family_cooperates(c->function->family) &&
           (collective_has_common_sizes(c)
                ? is_large_enough(c)
                : internode_agrees(c) || (obstacle_to_tails(order, c) == DETOUR_ONE_CHUNK &&
                                          tails_are_wanted(c, &order->tags))) &&
           collective_is_divisible(c) && communicator_is_in_world(c->comm);
}

/* For a call that blocking would let share its nodes' work, if nothing else stood in the way. */
static enum detour obstacle_to_legs(const struct execution *e)
{
    const struct collective *c = &e->c;
    struct coll_facts facts = best_case(c, CALL_BLOCKING);
    bool is_allowed = facts.has_legs;
    facts.has_legs =
        collective_is_regular(c) && !collective_scans(c) && (facts.hierarchy || job.node_size > 1);
    if (!has_legs(algorithm_choose(&facts)) && !facts.by_rail)
        return DETOUR_STAGED_WHOLE;
    if (settings.staging[e->call.family] != POLICY_AUTO)
        return DETOUR_POLICY;
    if (settings.ipc == IPC_OFF)
        return DETOUR_IPC_OFF;
    if (e->order->knows_nodes && !facts.hierarchy)
        return DETOUR_MANY_COMMUNICATORS;
    return is_allowed && e->call.form != CALL_BLOCKING ? DETOUR_NOT_BLOCKING : DETOUR_STAGED_WHOLE;
}

/* What this rank can tell alone of why a call misses its best route. */
static enum detour find_detour(const struct execution *e)
{
    const struct collective *c = &e->c;
    if (!e->order->cooperates || !communicator_is_in_world(c->comm))
        return DETOUR_COMMUNICATOR;
    if (collective_lacks_kernel(c))
        return DETOUR_OPERATION;
    if (communicator_is_on_node(c->comm))
        return c->comm->size > BALLOT_MOST_RANKS ? DETOUR_CROWDED_NODE : DETOUR_NO_RESOURCES;
    return collective_is_divisible(c) ? obstacle_to_legs(e) : DETOUR_DATATYPE;
}

void internode_pass_by(struct execution *e)
{
    struct collective *c = &e->c;
    size_t bytes = c->on_device ? collective_own_bytes(c) : 0;
    if (bytes < LARGE_TRANSFER)
        return;
    bool has_tails = !collective_has_common_sizes(c) && tails_are_wanted(c, &e->order->tags);
    e->detour = find_detour(e);
    execution_note_detour(e, has_tails ? obstacle_to_tails(e->order, c) : DETOUR_ONE_CHUNK);
}

/* Until the nodes are known, this says only whether they are worth finding. */
static bool can_go_by_node(struct execution *e, struct by_node *by_node, bool folds)
{
    return e->chunked.is_open && !e->plan.error && !e->c.on_host &&
           (!e->order->knows_nodes || by_node_open(by_node, e, folds));
}

static enum algorithm pool_facts(struct execution *e, struct by_node *by_node)
{
    struct coll_facts facts = best_case(&e->c, e->call.form);
    enum algorithm best = algorithm_choose(&facts);
    bool by_node_is_open = has_legs(best) && can_go_by_node(e, by_node, best == ALGORITHM_FOLDED);
    bool needs_buffers = e->call.form == CALL_BLOCKING && !by_node_is_open &&
                         algorithm_applies(ALGORITHM_CHUNKED, &facts);
    int64_t most[FACT_COUNT] = {
        [FACT_ON_DEVICE] = e->c.on_device || e->plan.error,
        [FACT_ON_HOST] = e->c.on_host,
        [FACT_CROWDED] = job.node_size > BALLOT_MOST_RANKS,
        [FACT_CANNOT_CHUNK] =
            !e->chunked.is_open || (needs_buffers && exchange_reserve(&e->chunked.exchange) != 0),
        [FACT_CANNOT_GO_BY_NODE] = !by_node_is_open,
        [FACT_CANNOT_FOLD] = !by_node->folds,
        [FACT_BYTES] = (int64_t)facts.bytes,
        [FACT_MINUS_BYTES] = -(int64_t)facts.bytes,
    };
    bool pooled = execution_pool(e, most, FACT_COUNT, MPI_INT64_T, MPI_MAX);
    facts.divisible = pooled && most[FACT_ON_DEVICE] && !most[FACT_CANNOT_CHUNK] &&
                      most[FACT_BYTES] == -most[FACT_MINUS_BYTES];
    e->whole.pools_losses = pooled && most[FACT_ON_DEVICE];
    facts.has_legs = !most[FACT_CANNOT_GO_BY_NODE];
    facts.can_fold = !most[FACT_CANNOT_FOLD];
    enum algorithm algorithm = algorithm_choose(&facts);
    if (algorithm != best)
        execution_note_detour(e, most[FACT_ON_HOST]   ? DETOUR_HOST_PEER
                                 : most[FACT_CROWDED] ? DETOUR_CROWDED_NODE
                                                      : DETOUR_NO_RESOURCES);
    by_node->folds = algorithm == ALGORITHM_FOLDED;
    return algorithm;
}

static bool agree(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    struct by_node by_node = {0};
    enum algorithm algorithm = pool_facts(e, &by_node);
    if (algorithm == ALGORITHM_BY_NODE && !e->order->knows_nodes) {
        plan_note(plan, by_node_learn(e));
        chunked_close(e);
        chunked_open(e);
        algorithm = pool_facts(e, &by_node);
    }
    if (has_legs(algorithm)) {
        by_node_run(&by_node, e);
        chunked_report_detour(e);
    }
    by_node_close(&by_node);
    if (algorithm == ALGORITHM_CHUNKED)
        return plan_switch(plan, chunked_steps);
    chunked_close(e);
    if (algorithm != ALGORITHM_WHOLE)
        return plan_switch(plan, &plan_nothing);
    execution_note_detour(e, DETOUR_ONE_CHUNK);
    return plan_switch(plan, whole_prepared(e));
}

/* Some hosts accept one buffer for both sides, and only the root may know that it has. */
static const struct step *prepare_alone(struct execution *e)
{
    e->c.is_valid = true;
    e->chunked.most_bytes = collective_common_bytes(&e->c);
    if (!collective_is_regular(&e->c) && !chunked_prepare_lists(e)) {
        plan_note(&e->plan, fail_no_memory());
        e->whole.loss = LOSS_CALL;
        return whole_prepared(e);
    }
    chunked_open(e);
    return chunked_steps;
}

const struct step *internode_prepare(struct execution *e)
{
    static const struct step regular[] = {{agree, NULL}, {0}};
    if (e->c.on_device)
        e->detour = find_detour(e);
    if (!internode_agrees(&e->c))
        return prepare_alone(e);
    if (!collective_is_regular(&e->c))
        return rounds_steps;
    if (e->c.is_valid)
        chunked_open(e);
    return regular;
}
