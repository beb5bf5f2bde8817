#include "coll/describe.h"

#include "coll/operand.h"
#include "coll/route.h"
#include "coll/whole.h"

/* False if there is nothing to describe; the host MPI complains of a null communicator. */
static bool find(struct call *call, MPI_Comm handle, struct coll_record **comm)
{
    if (call->error || handle == MPI_COMM_NULL)
        return false;
    call->error = coll_record_get(handle, comm);
    return !call->error;
}

static bool begin(struct collective *c, struct call *call, enum pattern pattern, MPI_Comm comm)
{
    *c = (struct collective){.call = call, .pattern = pattern};
    return find(call, comm, &c->comm);
}

static bool in_place(const struct blocks *blocks)
{
    return *blocks->pointer == MPI_IN_PLACE;
}

static bool is_root(const struct collective *c)
{
    return c->root == (c->comm->inter ? MPI_ROOT : c->comm->rank);
}

/* Whether this rank exchanges data with the root; on an intracommunicator the root does too. */
static bool faces_root(const struct collective *c)
{
    return c->root >= 0 && c->root < c->comm->peers;
}

static struct side one_block(struct blocks *blocks, int peer)
{
    return (struct side){blocks, 1, peer, 0, NULL};
}

static struct side block_per_peer(const struct collective *c, struct blocks *blocks)
{
    return (struct side){blocks, c->comm->peers, EVERY_PEER, BLOCK_OF_PEER, NULL};
}

static struct side block_per_neighbour(struct blocks *blocks,
                                       const struct coll_neighbours *neighbours)
{
    return (struct side){blocks, neighbours->count, EVERY_PEER, BLOCK_OF_PEER, neighbours->ranks};
}

static void move(struct collective *c)
{
    if (!survey_stage_arrays(c))
        return;
    struct residence residence = survey_residence(c);
    if (!route_serve(c, residence) && residence.device)
        whole_stage(c);
}

void describe_bcast(struct call *call, struct blocks *buffer, int root, MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_BCAST, comm))
        return;
    c.root = root;
    c.keeps_own = true;
    if (is_root(&c))
        c.send = one_block(buffer, EVERY_PEER);
    else if (faces_root(&c))
        c.recv = one_block(buffer, root);
    move(&c);
}

/* Gather and Scatter are mirror images: `all` is the root's argument, and `own` every rank's. */
static void describe_rooted(struct collective *c, struct side *all_side, struct blocks *all,
                            struct side *own_side, struct blocks *own)
{
    c->irregular = blocks_vary(all);
    c->keeps_own = !c->comm->inter && in_place(own);
    if (is_root(c))
        *all_side = block_per_peer(c, all);
    if (faces_root(c) && !in_place(own))
        *own_side = one_block(own, c->root);
    move(c);
}

void describe_gather(struct call *call, struct blocks *send, struct blocks *recv, int root,
                     MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_GATHER, comm))
        return;
    c.root = root;
    describe_rooted(&c, &c.recv, recv, &c.send, send);
}

void describe_scatter(struct call *call, struct blocks *send, struct blocks *recv, int root,
                      MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_SCATTER, comm))
        return;
    c.root = root;
    describe_rooted(&c, &c.send, send, &c.recv, recv);
}

void describe_allgather(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_ALLGATHER, comm))
        return;
    c.irregular = blocks_vary(recv);
    c.keeps_own = in_place(send);
    c.recv = block_per_peer(&c, recv);
    c.send = one_block(send, EVERY_PEER);
    if (in_place(send)) {
        c.send = c.recv;
        c.send.block = c.comm->rank;
    }
    move(&c);
}

void describe_alltoall(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_ALLTOALL, comm))
        return;
    c.irregular = blocks_vary(recv);
    c.keeps_own = in_place(send);
    c.send = block_per_peer(&c, in_place(send) ? recv : send);
    c.recv = block_per_peer(&c, recv);
    move(&c);
}

static bool begin_neighbourhood(struct collective *c, struct call *call, struct blocks *recv,
                                MPI_Comm comm)
{
    if (!begin(c, call, PATTERN_NEIGHBOUR, comm))
        return false;
    call->error = coll_record_learn_neighbours(c->comm);
    c->recv = block_per_neighbour(recv, &c->comm->sources);
    return !call->error;
}

void describe_neighbor_allgather(struct call *call, struct blocks *send, struct blocks *recv,
                                 MPI_Comm comm)
{
    struct collective c;
    if (!begin_neighbourhood(&c, call, recv, comm))
        return;
    if (c.comm->destinations.count > 0)
        c.send = one_block(send, EVERY_PEER);
    move(&c);
}

void describe_neighbor_alltoall(struct call *call, struct blocks *send, struct blocks *recv,
                                MPI_Comm comm)
{
    struct collective c;
    if (!begin_neighbourhood(&c, call, recv, comm))
        return;
    c.send = block_per_neighbour(send, &c.comm->destinations);
    move(&c);
}

/* `read` is the number of elements in the input. */
static void reduce(struct collective c, struct blocks *send, MPI_Count read, struct blocks *recv,
                   MPI_Op op)
{
    c.op = op;
    struct blocks input = *send;
    if (c.send.blocks && c.recv.blocks && in_place(send)) {
        input.name = recv->name;
        input.pointer = recv->pointer;
        c.send.blocks = &input;
    }
    struct residence residence = survey_residence(&c);
    if (!route_serve(&c, residence) && residence.device)
        operands_stage(c.call, send, c.send.blocks ? read : 0, recv,
                       c.recv.blocks ? recv->count : 0);
}

void describe_reduce(struct call *call, struct blocks *send, struct blocks *recv, MPI_Op op,
                     int root, MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_REDUCE, comm))
        return;
    c.root = root;
    if (is_root(&c))
        c.recv = one_block(recv, EVERY_PEER);
    if (faces_root(&c) && (is_root(&c) || !in_place(send)))
        c.send = one_block(send, root);
    reduce(c, send, send->count, recv, op);
}

void describe_allreduce(struct call *call, struct blocks *send, struct blocks *recv, MPI_Op op,
                        MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_ALLREDUCE, comm))
        return;
    c.send = one_block(send, EVERY_PEER);
    c.recv = one_block(recv, EVERY_PEER);
    reduce(c, send, send->count, recv, op);
}

/* Even on an intercommunicator, the input has a block for each rank of the local group. */
static void reduce_and_scatter(struct collective *c, struct blocks *send, MPI_Count read,
                               struct blocks *recv, MPI_Op op)
{
    c->send = block_per_peer(c, send);
    c->send.length = c->comm->size;
    c->recv = one_block(recv, EVERY_PEER);
    reduce(*c, send, read, recv, op);
}

void describe_reduce_scatter_block(struct call *call, struct blocks *send, struct blocks *recv,
                                   MPI_Op op, MPI_Comm comm)
{
    struct collective c;
    if (begin(&c, call, PATTERN_REDUCE_SCATTER, comm))
        reduce_and_scatter(&c, send, c.comm->size * send->count, recv, op);
}

void describe_reduce_scatter(struct call *call, struct blocks *send, struct blocks *recv,
                             struct array_arg counts, MPI_Op op, MPI_Comm comm)
{
    struct collective c;
    if (!begin(&c, call, PATTERN_REDUCE_SCATTER, comm) || !*counts.pointer)
        return;
    call_array(call, counts, c.comm->size, ACCESS_READ);
    if (call->error || (call->error = communicator_reserve_displs(c.comm)))
        return;
    MPI_Count total = 0;
    for (int rank = 0; rank < c.comm->size; rank++) {
        c.comm->displs[rank] = total;
        total += array_at(counts, rank) > 0 ? array_at(counts, rank) : 0;
    }
    c.irregular = true;
    send->counts = counts;
    send->displs = ARRAY_ARG(c.comm->displs);
    recv->count = array_at(counts, c.comm->rank);
    reduce_and_scatter(&c, send, total, recv, op);
}

void describe_scan(struct call *call, struct blocks *send, struct blocks *recv)
{
    operands_stage(call, send, send->count, recv, recv->count);
}

void describe_exscan(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm)
{
    struct coll_record *group;
    if (find(call, comm, &group))
        operands_stage(call, send, send->count, recv, group->rank == 0 ? 0 : recv->count);
}

void describe_reduce_local(struct call *call, struct blocks *in, struct blocks *inout, MPI_Op op)
{
    operands_reduce_locally(call, in, inout, op);
}
