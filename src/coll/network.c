#include "coll/network.h"

#include "pipeline/progress.h"

/* Each is the largest that any rank says. */
enum fact {
    FACT_ON_DEVICE,
    FACT_UNABLE,
    FACT_BYTES,
    FACT_MINUS_BYTES,
    FACT_COUNT
};

static struct coll_facts best_case(const struct collective *c)
{
    return (struct coll_facts){
        .bytes = collective_regular_bytes(c), .reduces = collective_reduces(c), .divisible = true};
}

bool network_is_worthwhile(const struct collective *c)
{
    struct coll_facts facts = best_case(c);
    return family_cooperates(c->function->family) && algorithm_choose(&facts) != ALGORITHM_WHOLE &&
           collective_is_divisible(c) && communicator_is_in_world(c->comm);
}

static enum algorithm pool_facts(struct execution *e)
{
    struct coll_facts facts = best_case(&e->c);
    int64_t most[FACT_COUNT] = {
        [FACT_ON_DEVICE] = e->c.on_device,
        [FACT_UNABLE] = !e->chunked.is_open || (e->call.form == CALL_BLOCKING &&
                                                exchange_reserve(&e->chunked.exchange) != 0),
        [FACT_BYTES] = (int64_t)facts.bytes,
        [FACT_MINUS_BYTES] = -(int64_t)facts.bytes,
    };
    int error = BLOCKING(
        host.Allreduce(MPI_IN_PLACE, most, FACT_COUNT, MPI_INT64_T, MPI_MAX, e->c.comm->handle));
    plan_note(&e->plan, error);
    facts.divisible = !error && most[FACT_ON_DEVICE] && !most[FACT_UNABLE] &&
                      most[FACT_BYTES] == -most[FACT_MINUS_BYTES];
    return algorithm_choose(&facts);
}

static bool agree(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    if (pool_facts(e) == ALGORITHM_CHUNKED)
        return plan_switch(plan, chunked_steps);
    chunked_close(e);
    return plan_switch(plan, whole_prepared(e));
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
    return can_agree ? steps : chunked_steps;
}
