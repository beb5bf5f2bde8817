#include "coll/route.h"

#include "coll/chunked.h"
#include "coll/node.h"
#include "coll/share.h"
#include "pipeline/progress.h"
#include "staging/admit.h"

/* The largest buffer of a regular call, which every rank can work out. 0 if it is invalid. */
static size_t regular_bytes(const struct collective *c)
{
    const struct blocks *blocks = c->send.blocks ? c->send.blocks : c->recv.blocks;
    struct datatype *type;
    if (c->irregular || !blocks || blocks->count <= 0 || datatype_get(*blocks->type, &type) ||
        !type)
        return 0;
    size_t each = type->size * (collective_has_one_block(c) ? 1 : c->comm->size), bytes;
    datatype_release(type);
    return __builtin_mul_overflow(each, blocks->count, &bytes) ? 0 : bytes;
}

static bool is_worth_chunking(size_t bytes)
{
    return bytes >= NODE_MIN_BYTES && bytes / 2 >= settings.chunk_size;
}

/* A rank with nothing to move in a `v` form joins in if it looks like one that uses the device. */
static bool is_all_on_device(const struct collective *c, struct residence residence)
{
    if (residence.host || residence.device)
        return !residence.host;
    return c->irregular && ((c->send.blocks && !memory_is_host(*c->send.blocks->pointer)) ||
                            (c->recv.blocks && !memory_is_host(*c->recv.blocks->pointer)));
}

static enum verdict serve_on_node(const struct collective *c, struct residence residence,
                                  int *error)
{
    size_t bytes = residence.device ? regular_bytes(c) : 0;
    if ((!c->irregular && bytes < NODE_MIN_BYTES) || !is_all_on_device(c, residence)) {
        team_abstain(&c->comm->team);
        return VERDICT_UNSUITED;
    }
    struct transfer transfer;
    enum verdict verdict = VERDICT_UNSUITED;
    if (transfer_open(&transfer, c))
        verdict = node_run(&transfer, bytes, error);
    else
        team_abstain(&c->comm->team);
    if (verdict == VERDICT_UNABLE && is_worth_chunking(bytes) && !transfer_is_padded(&transfer))
        verdict = chunked_run(&transfer, error);
    transfer_close(&transfer);
    return verdict;
}

/* Whether the policy hands the view to the host MPI as it is. */
static bool passes_through(const struct call *call, const struct leg *leg)
{
    bool stage = false;
    return view_on_device(&leg->view) &&
           (admit(&call->origin, call->family, leg->side->blocks->name, &leg->view, &stage) != 0 ||
            !stage);
}

/* What any rank says of its call. */
enum fact {
    FACT_DEVICE,
    FACT_HOST,
    FACT_UNSUITED,
    FACT_BYTES,
    FACT_MINUS_BYTES,
    FACT_COUNT
};

static enum verdict run_over_network(struct transfer *transfer, bool all_on_device, int *error)
{
    const struct collective *c = transfer->collective;
    if (all_on_device && share_is_allowed(c)) {
        *error = hierarchy_learn(&c->comm->hierarchy, c->comm->handle, &c->comm->team);
        if (*error)
            return VERDICT_FAILED;
        enum verdict verdict =
            c->comm->hierarchy.usable ? chunked_run_by_node(transfer, error) : VERDICT_UNABLE;
        if (verdict != VERDICT_UNABLE)
            return verdict;
    }
    return chunked_run(transfer, error);
}

static enum verdict serve_over_network(const struct collective *c, struct residence residence,
                                       int *error)
{
    size_t bytes = regular_bytes(c);
    if (!is_worth_chunking(bytes))
        return VERDICT_UNSUITED;
    struct transfer transfer;
    bool suited = transfer_open(&transfer, c) && !transfer_is_padded(&transfer) &&
                  !passes_through(c->call, &transfer.send) &&
                  !passes_through(c->call, &transfer.recv);
    int64_t mine[FACT_COUNT] = {residence.device, residence.host, !suited, (int64_t)bytes,
                                -(int64_t)bytes};
    int64_t most[FACT_COUNT];
    *error =
        BLOCKING(host.Allreduce(mine, most, FACT_COUNT, MPI_INT64_T, MPI_MAX, c->comm->handle));

    enum verdict verdict = *error ? VERDICT_FAILED : VERDICT_UNSUITED;
    if (!*error && most[FACT_DEVICE] && !most[FACT_UNSUITED] &&
        most[FACT_BYTES] == -most[FACT_MINUS_BYTES])
        verdict = run_over_network(&transfer, !most[FACT_HOST], error);
    transfer_close(&transfer);
    return verdict;
}

static bool may_cooperate(const struct collective *c)
{
    return c->call->form == CALL_BLOCKING && job.agreed && family_cooperates(c->call->family) &&
           !c->comm->inter && c->pattern != PATTERN_NEIGHBOUR && c->root >= 0 &&
           c->root < c->comm->size;
}

bool route_serve(const struct collective *c, struct residence residence)
{
    struct call *call = c->call;
    if (call->error || !may_cooperate(c))
        return call->error != 0;
    if (c->comm->reach == REACH_UNKNOWN && (c->irregular || regular_bytes(c) >= NODE_MIN_BYTES))
        call->error = communicator_learn_reach(c->comm);

    enum verdict verdict = VERDICT_UNSUITED;
    if (!call->error && c->comm->reach == REACH_TEAM)
        verdict = serve_on_node(c, residence, &call->error);
    else if (!call->error && c->comm->reach == REACH_NETWORK)
        verdict = serve_over_network(c, residence, &call->error);

    if (verdict == VERDICT_FAILED && !call->error)
        call->error = fail(MPI_ERR_OTHER, "comm: another rank could not move its part of the data; "
                                          "see that rank's message");
    call->served = verdict == VERDICT_READY;
    if (call->served)
        progress_settle();
    return call->served || call->error;
}
