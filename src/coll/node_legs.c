#include "coll/node_legs.h"

#include "datatype/reduce_sum.h"
#include "topology/hierarchy.h"

static int host_reduce_scatter(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Reduce_scatter(a->send.buffer, a->recv.buffer, a->send.counts, a->recv.type,
                               reduce_op_for_host(a->op, a->recv.type), a->comm);
}

static int host_bcast(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Bcast(a->recv.buffer, (int)a->recv.count, a->recv.type, a->root, a->comm);
}

static int host_allgatherv(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Allgatherv(a->send.buffer, (int)a->send.count, a->send.type, a->recv.buffer,
                           a->recv.counts, a->recv.displs, a->recv.type, a->comm);
}

static int host_gatherv(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Gatherv(a->send.buffer, (int)a->send.count, a->send.type, a->recv.buffer,
                        a->recv.counts, a->recv.displs, a->recv.type, a->root, a->comm);
}

static int host_scatterv(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Scatterv(a->send.buffer, a->send.counts, a->send.displs, a->send.type,
                         a->recv.buffer, (int)a->recv.count, a->recv.type, a->root, a->comm);
}

static int host_alltoallv(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Alltoallv(a->send.buffer, a->send.counts, a->send.displs, a->send.type,
                          a->recv.buffer, a->recv.counts, a->recv.displs, a->recv.type, a->comm);
}

static int host_alltoallw(const struct coll_args *a, MPI_Request *request)
{
    (void)request;
    return host.Alltoallw(a->send.buffer, a->send.counts, a->send.displs, a->send.types,
                          a->recv.buffer, a->recv.counts, a->recv.displs, a->recv.types, a->comm);
}

/* clang-format off */
#define ONE(name) {.buffer = (name)}
#define COUNTED(name) {(name), "counts", .count_width = sizeof(int)}
#define VARIED(name) {(name), "counts", "displs", NULL, sizeof(int), sizeof(int)}
#define TYPED(name) {(name), "counts", "displs", "types", sizeof(int), sizeof(int)}
#define FUNCTION(pattern, send, recv, host)                                                        \
    {PATTERN_##pattern, CALL_BLOCKING, FAMILY_COLL, send("sendbuf"), recv("recvbuf"), host}

static const struct coll_function
    reduce_scatter = FUNCTION(REDUCE_SCATTER, COUNTED, ONE, host_reduce_scatter),
    bcast = FUNCTION(BCAST, ONE, ONE, host_bcast),
    allgatherv = FUNCTION(ALLGATHER, ONE, VARIED, host_allgatherv),
    gatherv = FUNCTION(GATHER, ONE, VARIED, host_gatherv),
    scatterv = FUNCTION(SCATTER, VARIED, ONE, host_scatterv),
    alltoallv = FUNCTION(ALLTOALL, VARIED, VARIED, host_alltoallv),
    alltoallw = FUNCTION(ALLTOALL, TYPED, TYPED, host_alltoallw);
/* clang-format on */

/* A leg, as the arguments of a collective on the node. */
struct node_call {
    struct execution *e;
    const struct leg *leg;
    const struct node_map *map;
    int place, size;
    const int *ranks; /* of the node, in the program's communicator */
    struct coll_args args;
    int counts[BALLOT_MOST_RANKS], displs[BALLOT_MOST_RANKS];
};

static void run(struct node_call *call, const struct coll_function *function)
{
    struct plan *plan = &call->e->plan;
    int error = execution_run_leg(call->e, function, &call->args);
    if (error > 0)
        plan_note(plan, chunks_host_error(error));
    plan->error = error_first(plan->error, error);
}

static void move_shares(struct node_call *call)
{
    const struct exchange *x = &call->e->chunked.exchange;
    struct blocks *send = &call->args.send, *recv = &call->args.recv;
    enum leg_kind kind = call->leg->kind;
    for (int place = 0; place < call->size; place++) {
        call->counts[place] = (int)(leg_share_bytes(call->leg, place) / x->element_bytes);
        call->displs[place] = (int)(leg_share_offset(call->leg, place) / x->element_bytes);
    }
    send->type = recv->type = x->element;
    send->count = recv->count = call->counts[call->place];
    if (kind == LEG_BROADCAST) {
        recv->count = (MPI_Count)call->leg->bytes;
        run(call, &bcast);
    } else if (kind == LEG_REDUCE_SHARES) {
        send->counts = call->counts;
        call->args.op = x->op;
        run(call, &reduce_scatter);
    } else {
        recv->counts = call->counts;
        recv->displs = call->displs;
        send->buffer = send->buffer == recv->buffer ? MPI_IN_PLACE : send->buffer;
        run(call, kind == LEG_SPREAD_SHARES ? &allgatherv : &gatherv);
    }
}

/* A root that works in place has no buffer for its own block. */
static void move_local_blocks(struct node_call *call, MPI_Datatype block)
{
    struct blocks *sides[] = {&call->args.send, &call->args.recv};
    enum pattern pattern = call->leg->pattern;
    for (int place = 0; place < call->size; place++)
        call->counts[place] = 1;
    for (enum half half = 0; half < HALVES; half++) {
        bool is_own = pattern == (half == SENDING ? PATTERN_GATHER : PATTERN_SCATTER);
        void *buffer = is_own && !sides[half]->buffer ? MPI_IN_PLACE : sides[half]->buffer;
        *sides[half] = (struct blocks){
            buffer, 1, block, is_own ? NULL : call->counts, is_own ? NULL : call->ranks, NULL};
    }
    run(call, pattern == PATTERN_GATHER    ? &gatherv
              : pattern == PATTERN_SCATTER ? &scatterv
                                           : &alltoallv);
}

static void spread_rails(struct node_call *call, const struct block_types *types)
{
    int rail_count = call->map->rail_count, sent[BALLOT_MOST_RANKS];
    MPI_Datatype block = types->block, send_types[BALLOT_MOST_RANKS], recv_types[BALLOT_MOST_RANKS];
    for (int place = 0; place < call->size; place++) {
        sent[place] =
            call->place < rail_count ? rank_list_length(call->map->rails, call->place) : 0;
        call->counts[place] = place < rail_count;
        send_types[place] = block;
        recv_types[place] = place < rail_count ? types->rails[place] : block;
    }
    call->args.send =
        (struct blocks){call->args.send.buffer, 0, block, sent, call->displs, send_types};
    call->args.recv =
        (struct blocks){call->args.recv.buffer, 0, block, call->counts, call->displs, recv_types};
    run(call, &alltoallw);
}

static int copy_on_gpu(const struct node_call *call, MPI_Datatype type)
{
    struct view view;
    TRY(view_open(&view, "sendbuf", call->args.send.buffer, 1, type));
    int error =
        view_fetch(&view, 0, view.bytes, (struct spot){call->args.recv.buffer, PLACE_DEVICE});
    view_close(&view);
    return error;
}

/* Every node folds in the order of the tier, with one launch. */
static int fold(const struct execution *e, const struct leg *leg, char *arrived, char *own)
{
    const struct exchange *x = &e->chunked.exchange;
    struct stream *stream = &e->context->streams[STREAM_LOCAL];
    struct reduction reduction;
    char *sources[REDUCE_MAX_OPERANDS];
    if (e->plan.error || !reduction_find(x->op, x->element, &reduction))
        return 0;
    for (int index = 0; index < leg->from.blocks; index++)
        sources[index] = index == leg->index ? own : arrived + index * leg->bytes;
    TRY(reduction_launch(stream, &reduction,
                         &(struct reduce_operands){sources, &own, leg->from.blocks, 1, false}, 0,
                         leg->bytes / reduction.size));
    return stream_finish(stream);
}

static int move_blocks(struct node_call *call, const struct block_types *types)
{
    if (call->leg->kind == LEG_LOCAL_BLOCKS)
        move_local_blocks(call, types->block);
    else if (call->leg->kind == LEG_SPREAD_RAILS)
        spread_rails(call, types);
    else
        return copy_on_gpu(call, call->leg->kind == LEG_COPY ? types->block : types->sorted);
    return 0;
}

void node_leg_run(struct execution *e, const struct leg *leg, const struct block_types *types,
                  char *from, char *to)
{
    const struct hierarchy *hierarchy = hierarchy_find(e->c.comm);
    const struct node_map *map = &hierarchy->map;
    int node = map->node_of[e->c.comm->rank];
    bool is_rooted = leg->kind == LEG_BROADCAST || leg->kind == LEG_GATHER_SHARES ||
                     leg->kind == LEG_LOCAL_BLOCKS;
    struct node_call call = {
        .e = e,
        .leg = leg,
        .map = map,
        .place = map->place_of[e->c.comm->rank],
        .size = rank_list_length(map->nodes, node),
        .ranks = rank_list(map->nodes, node),
        .args = {.send.buffer = from,
                 .recv.buffer = to,
                 .root = is_rooted ? leg->root : 0,
                 .comm = hierarchy->node},
    };
    if (leg->kind < LEG_LOCAL_BLOCKS)
        move_shares(&call);
    else if (leg->kind == LEG_FOLD)
        plan_note(&e->plan, fold(e, leg, from, to));
    else
        plan_note(&e->plan, move_blocks(&call, types));
}
