#include "coll/network.h"

#include "coll/by_node.h"
#include "coll/by_rail.h"
#include "pipeline/progress.h"
#include "topology/hierarchy.h"

/* Each is the largest that any rank says. */
enum fact {
    FACT_ON_DEVICE,
    FACT_ON_HOST,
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
    size_t bytes = collective_regular_bytes(c);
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

bool network_is_worthwhile(const struct collective *c)
{
    struct coll_facts facts = best_case(c, c->function->form);
    return family_cooperates(c->function->family) && algorithm_choose(&facts) != ALGORITHM_WHOLE &&
           collective_is_divisible(c) && communicator_is_in_world(c->comm);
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
        [FACT_ON_DEVICE] = e->c.on_device,
        [FACT_ON_HOST] = e->c.on_host,
        [FACT_CANNOT_CHUNK] =
            !e->chunked.is_open || (needs_buffers && exchange_reserve(&e->chunked.exchange) != 0),
        [FACT_CANNOT_GO_BY_NODE] = !by_node_is_open,
        [FACT_CANNOT_FOLD] = !by_node->folds,
        [FACT_BYTES] = (int64_t)facts.bytes,
        [FACT_MINUS_BYTES] = -(int64_t)facts.bytes,
    };
    int error = BLOCKING(
        host.Allreduce(MPI_IN_PLACE, most, FACT_COUNT, MPI_INT64_T, MPI_MAX, e->c.comm->handle));
    plan_note(&e->plan, error);
    facts.divisible = !error && most[FACT_ON_DEVICE] && !most[FACT_CANNOT_CHUNK] &&
                      most[FACT_BYTES] == -most[FACT_MINUS_BYTES];
    facts.has_legs = !most[FACT_CANNOT_GO_BY_NODE];
    facts.can_fold = !most[FACT_CANNOT_FOLD];
    enum algorithm algorithm = algorithm_choose(&facts);
    if (algorithm != best && e->detour == DETOUR_STAGED_WHOLE)
        e->detour = most[FACT_ON_HOST] ? DETOUR_HOST_PEER : DETOUR_NO_RESOURCES;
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
    return plan_switch(plan, algorithm == ALGORITHM_WHOLE ? whole_prepared(e) : &plan_nothing);
}

static bool would_gain_by_blocking(const struct collective *c)
{
    struct coll_facts facts = best_case(c, CALL_BLOCKING);
    return (facts.hierarchy || job.node_size > 1) &&
           (has_legs(algorithm_choose(&facts)) || facts.by_rail);
}

/* Some hosts accept one buffer for both sides, and only the root may know that it has. */
const struct step *network_prepare(struct execution *e)
{
    static const struct step steps[] = {{agree, NULL}, {0}};
    bool can_agree = e->call.form != CALL_NONBLOCKING;
    if (!can_agree && e->c.aliased)
        e->c.is_valid = true;
    if (e->c.is_valid)
        chunked_open(e);
    if (e->call.form != CALL_BLOCKING && would_gain_by_blocking(&e->c))
        e->detour = DETOUR_NOT_BLOCKING;
    return can_agree ? steps : chunked_steps;
}
