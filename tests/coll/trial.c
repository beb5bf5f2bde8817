#include "trial.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    FROM_ROOT = 1,    /* Only the root sends. */
    TO_ROOT = 2,      /* Only the root receives. */
    SEND_EACH = 4,    /* The send buffer has a block for each peer. */
    RECV_EACH = 8,    /* So has the receive buffer. */
    VARIES = 16,      /* Blocks differ in size. */
    TYPED = 32,       /* a `w` form */
    REDUCES = 64,     /* What a rank receives is folded into one block. */
    NEIGHBOURS = 128, /* Peers come from the topology. */
    BOTH_EACH = SEND_EACH | RECV_EACH
};

static const struct {
    const char *name;
    unsigned traits;
} collectives[COLLECTIVES] = {
    [BCAST] = {"Bcast", FROM_ROOT},
    [GATHER] = {"Gather", TO_ROOT | RECV_EACH},
    [GATHERV] = {"Gatherv", TO_ROOT | RECV_EACH | VARIES},
    [SCATTER] = {"Scatter", FROM_ROOT | SEND_EACH},
    [SCATTERV] = {"Scatterv", FROM_ROOT | SEND_EACH | VARIES},
    [ALLGATHER] = {"Allgather", RECV_EACH},
    [ALLGATHERV] = {"Allgatherv", RECV_EACH | VARIES},
    [ALLTOALL] = {"Alltoall", BOTH_EACH},
    [ALLTOALLV] = {"Alltoallv", BOTH_EACH | VARIES},
    [ALLTOALLW] = {"Alltoallw", BOTH_EACH | VARIES | TYPED},
    [REDUCE] = {"Reduce", REDUCES | TO_ROOT},
    [ALLREDUCE] = {"Allreduce", REDUCES},
    [REDUCE_SCATTER_BLOCK] = {"Reduce_scatter_block", REDUCES | SEND_EACH},
    [REDUCE_SCATTER] = {"Reduce_scatter", REDUCES | SEND_EACH | VARIES},
    [SCAN] = {"Scan", REDUCES},
    [EXSCAN] = {"Exscan", REDUCES},
    [NEIGHBOR_ALLGATHER] = {"Neighbor_allgather", NEIGHBOURS | RECV_EACH},
    [NEIGHBOR_ALLGATHERV] = {"Neighbor_allgatherv", NEIGHBOURS | RECV_EACH | VARIES},
    [NEIGHBOR_ALLTOALL] = {"Neighbor_alltoall", NEIGHBOURS | BOTH_EACH},
    [NEIGHBOR_ALLTOALLV] = {"Neighbor_alltoallv", NEIGHBOURS | BOTH_EACH | VARIES},
    [NEIGHBOR_ALLTOALLW] = {"Neighbor_alltoallw", NEIGHBOURS | BOTH_EACH | VARIES | TYPED},
};

bool collective_reduces(enum collective collective)
{
    return collectives[collective].traits & REDUCES;
}

bool collective_varies(enum collective collective)
{
    return collectives[collective].traits & VARIES;
}

bool collective_has_in_place(enum collective collective)
{
    return collective != BCAST && !(collectives[collective].traits & NEIGHBOURS);
}

void expect_reuse(const struct buffer *buffer)
{
    int (*warm_up)(const void *, size_t) = NULL;
    *(void **)&warm_up = dlsym(RTLD_DEFAULT, "gpumpi_warm_up");
    if (warm_up && buffer->kind == MEM_DEVICE)
        warm_up(buffer->data, 0);
}

/* Ranks are named as in MPI_COMM_WORLD, or MPI_PROC_NULL. */
struct peers {
    int count;
    int ranks[MAX_RANKS];
};

/* One buffer argument. Its blocks are laid out in units of ints and the gaps that follow them. */
struct side {
    int blocks, stride;
    int ints[MAX_RANKS], first[MAX_RANKS];
    struct buffer buffer, counts, displs, types;
    struct argument argument;
    unsigned *contents; /* what the buffer should hold */
};

struct run {
    struct trial copy;
    const struct trial *trial;
    MPI_Op op;
    MPI_Request request;
    unsigned traits, round;
    int rank, root; /* `root` is a world rank, or MPI_PROC_NULL */
    bool sends, receives, in_place;
    struct peers sources, destinations;
    struct side send, recv;
};

static void find_neighbours(MPI_Comm comm, int rank, struct peers *in, struct peers *out)
{
    int topology, weighted, weights[MAX_RANKS];
    MPI_Topo_test(comm, &topology);
    if (topology == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(comm, &in->count, &out->count, &weighted);
        MPI_Dist_graph_neighbors(comm, in->count, in->ranks, weights, out->count, out->ranks,
                                 weights);
        return;
    }
    if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(comm, rank, &in->count);
        MPI_Graph_neighbors(comm, rank, in->count, in->ranks);
    } else {
        MPI_Cartdim_get(comm, &in->count);
        in->count *= 2;
        for (int i = 0; i < in->count; i += 2)
            MPI_Cart_shift(comm, i / 2, 1, &in->ranks[i], &in->ranks[i + 1]);
    }
    *out = *in;
}

static void translate(MPI_Group group, struct peers *peers)
{
    MPI_Group world;
    struct peers local = *peers;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, local.count, local.ranks, world, peers->ranks);
    MPI_Group_free(&world);
}

static void find_roles(struct run *run)
{
    const struct trial *trial = run->trial;
    int inter;
    MPI_Group group;
    MPI_Comm_rank(trial->comm, &run->rank);
    MPI_Comm_test_inter(trial->comm, &inter);
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(trial->comm, &group);
    MPI_Group_size(group, &run->sources.count);
    for (int i = 0; i < run->sources.count; i++)
        run->sources.ranks[i] = i;
    run->destinations = run->sources;
    if (run->traits & NEIGHBOURS)
        find_neighbours(trial->comm, run->rank, &run->sources, &run->destinations);
    translate(group, &run->sources);
    translate(group, &run->destinations);
    MPI_Group_free(&group);

    bool rooted = run->traits & (FROM_ROOT | TO_ROOT);
    bool is_root = trial->root == (inter ? MPI_ROOT : run->rank), faces_root = trial->root >= 0;
    run->root = rooted && faces_root ? run->sources.ranks[trial->root] : MPI_PROC_NULL;
    run->sends = !rooted || (run->traits & FROM_ROOT ? is_root : faces_root);
    run->receives = !rooted || (run->traits & TO_ROOT ? is_root : faces_root);
    run->in_place = trial->in_place && (!rooted || is_root);
    if (run->traits & FROM_ROOT)
        run->sources = (struct peers){1, {run->root}};
    if (run->traits & TO_ROOT)
        run->destinations = (struct peers){1, {run->root}};
}

/* Symmetric where both buffers have a block for each peer, as MPI_IN_PLACE needs. */
static int ints_between(const struct run *run, int from, int to)
{
    if (!(run->traits & VARIES) || from == MPI_PROC_NULL || to == MPI_PROC_NULL)
        return run->trial->ints;
    int mix = (run->traits & RECV_EACH ? from : 0) + (run->traits & SEND_EACH ? to : 0);
    return run->trial->ints * ((mix + 1) % 3);
}

static unsigned value(const struct run *run, int from, int to, int index)
{
    unsigned addressee = run->traits & SEND_EACH ? (unsigned)to : 0;
    unsigned mixed = ((unsigned)index * 64 + (unsigned)from * 8 + addressee + run->round * 7919);
    return mixed * 2654435761U >> 5 | 1;
}

/* An element (a, b) is the map x -> a x + b, and the result applies `in` first. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    const unsigned *first = in;
    unsigned *second = inout;
    for (int i = 0; i < *count; i++, first += 4, second += 4) {
        second[2] += second[0] * first[2];
        second[0] *= first[0];
    }
}

static MPI_Datatype type_with_gaps(void)
{
    MPI_Datatype pair, type;
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &pair);
    MPI_Type_create_resized(pair, 0, 4 * sizeof(unsigned), &type);
    MPI_Type_free(&pair);
    MPI_Type_commit(&type);
    return type;
}

static struct buffer array_of(enum mem_kind kind, const int *values, int count, bool wide)
{
    MPI_Count widened[MAX_RANKS];
    for (int i = 0; i < count; i++)
        widened[i] = values[i];
    return wide ? buffer_from(kind, widened, count * sizeof *widened)
                : buffer_from(kind, values, count * sizeof *values);
}

static void make_arrays(const struct run *run, struct side *side)
{
    const struct trial *trial = run->trial;
    int counts[MAX_RANKS], displs[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS];
    for (int i = 0; i < side->blocks; i++) {
        counts[i] = side->ints[i] / side->stride;
        displs[i] = run->traits & TYPED ? side->first[i] * side->stride * (int)sizeof(unsigned)
                                        : side->first[i] / side->stride;
        types[i] = side->argument.type;
    }
    bool wide = trial->form >= BLOCKING_LARGE;
    side->counts = array_of(trial->counts, counts, side->blocks, wide);
    side->displs = array_of(trial->displs, displs, side->blocks,
                            wide || trial->collective == NEIGHBOR_ALLTOALLW);
    side->types = buffer_from(trial->types, types, side->blocks * sizeof(MPI_Datatype));
    side->argument.counts = side->counts.data;
    side->argument.displs = side->displs.data;
    side->argument.types = side->types.data;
}

/* Blocks with displacements adjoin on some ranks, and on the others run backwards with spaces. */
static int place_blocks(const struct run *run, struct side *side, bool each)
{
    bool spaced = each && (run->traits & VARIES) && !(run->traits & REDUCES) && test_rank % 2 == 0;
    int end = 0;
    for (int i = 0; i < side->blocks; i++) {
        int block = spaced ? side->blocks - 1 - i : i;
        side->first[block] = end + (spaced ? 6 : 0);
        end = side->first[block] + side->ints[block];
    }
    return end;
}

static void make_side(const struct run *run, struct side *side, bool sending, int least_ints)
{
    const struct trial *trial = run->trial;
    const struct peers *peers = sending ? &run->destinations : &run->sources;
    bool each = run->traits & (sending ? SEND_EACH : RECV_EACH);
    bool gaps = sending || (run->traits & REDUCES) ? trial->send.gaps : trial->recv.gaps;
    side->stride = gaps ? 2 : 1;
    side->blocks = each ? peers->count : 1;
    for (int i = 0; i < side->blocks; i++) {
        int peer = each ? peers->ranks[i] : test_rank;
        side->ints[i] =
            sending ? ints_between(run, test_rank, peer) : ints_between(run, peer, test_rank);
    }
    int ints = place_blocks(run, side, each);
    size_t bytes =
        (size_t)(ints > least_ints ? ints : least_ints) * side->stride * sizeof(unsigned);
    side->buffer = buffer_new(sending ? trial->send.kind : trial->recv.kind, bytes);
    if (!trial->first_use)
        expect_reuse(&side->buffer);
    side->contents = test_alloc(bytes + 1);
    side->argument = (struct argument){.buffer = side->buffer.data,
                                       .count = (each ? trial->ints : side->ints[0]) / side->stride,
                                       .type = gaps ? type_with_gaps() : MPI_UNSIGNED};
    if (each && (run->traits & VARIES))
        make_arrays(run, side);
}

static void free_side(struct side *side)
{
    if (side->argument.counts) {
        buffer_free(&side->counts);
        buffer_free(&side->displs);
        buffer_free(&side->types);
    }
    if (side->stride > 1)
        MPI_Type_free(&side->argument.type);
    buffer_free(&side->buffer);
    free(side->contents);
}

static void put_block(const struct run *run, struct side *side, int first, int from, int to)
{
    int ints = from == MPI_PROC_NULL || to == MPI_PROC_NULL ? 0 : ints_between(run, from, to);
    for (int i = 0; i < ints; i++)
        side->contents[(size_t)(first + i) * side->stride] = value(run, from, to, i);
}

static void put_input(struct run *run)
{
    struct side *send = &run->send, *recv = &run->recv;
    if (run->trial->collective == BCAST) {
        put_block(run, recv, 0, test_rank, test_rank);
        return;
    }
    bool from_recv = run->in_place && !(run->traits & FROM_ROOT);
    for (int i = 0; i < send->blocks; i++) {
        int to = run->traits & SEND_EACH ? run->destinations.ranks[i] : test_rank;
        if (!from_recv)
            put_block(run, send, send->first[i], test_rank, to);
        else if (run->traits & REDUCES)
            put_block(run, recv, send->first[i], test_rank, to);
        else
            put_block(run, recv, recv->first[run->traits & SEND_EACH ? i : run->rank], test_rank,
                      to);
    }
}

static void put_reduced(struct run *run)
{
    enum collective collective = run->trial->collective;
    int sources = collective == SCAN     ? run->rank + 1
                  : collective == EXSCAN ? run->rank
                                         : run->sources.count;
    struct side *recv = &run->recv;
    for (int i = 0; sources > 0 && i < recv->ints[0]; i += 2) {
        unsigned a = recv->stride > 1 ? 1 : 0, b = 0;
        for (int source = 0; source < sources; source++) {
            unsigned next_a = value(run, run->sources.ranks[source], test_rank, i);
            unsigned next_b = value(run, run->sources.ranks[source], test_rank, i + 1);
            b = (recv->stride > 1 ? next_a * b : b) + next_b;
            a = recv->stride > 1 ? a * next_a : a + next_a;
        }
        recv->contents[(size_t)i * recv->stride] = a;
        recv->contents[(size_t)(i + 1) * recv->stride] = b;
    }
}

static void put_output(struct run *run)
{
    if (run->traits & REDUCES)
        put_reduced(run);
    else if (!(run->in_place && (run->traits & FROM_ROOT)))
        for (int i = 0; i < run->recv.blocks; i++)
            put_block(run, &run->recv, run->recv.first[i], run->sources.ranks[i], test_rank);
}

static void prepare_round(struct run *run)
{
    struct side *sides[] = {&run->send, &run->recv};
    for (int i = 0; i < 2; i++)
        memset(sides[i]->contents, BUFFER_BLANK, sides[i]->buffer.size);
    if (run->sends)
        put_input(run);
    for (int i = 0; i < 2; i++)
        buffer_write(&sides[i]->buffer, 0, sides[i]->contents, sides[i]->buffer.size);
    if (run->receives)
        put_output(run);
}

static void say_which(const struct trial *trial)
{
    test_context("%s, form %d, %d ints, root %d%s, from %s%s to %s%s",
                 collectives[trial->collective].name, trial->form, trial->ints, trial->root,
                 trial->in_place ? ", in place" : "", mem_kind_name(trial->send.kind),
                 trial->send.gaps ? " with gaps" : "", mem_kind_name(trial->recv.kind),
                 trial->recv.gaps ? " with gaps" : "");
}

void trial_check(struct run *run)
{
    say_which(run->trial);
    run->round++;
    size_t bytes = run->recv.buffer.size;
    /* MPI leaves the rest of this buffer undefined. */
    if (run->in_place && (run->traits & REDUCES) && (run->traits & SEND_EACH))
        bytes = (size_t)run->recv.ints[0] * run->recv.stride * sizeof(unsigned);
    EXPECT_BYTES(&run->recv.buffer, 0, run->recv.contents, bytes);
    EXPECT_CONTENTS(&run->send.buffer, run->send.contents);
}

static bool is_persistent(const struct trial *trial)
{
    return trial->form % BLOCKING_LARGE == PERSISTENT;
}

static int invoke(struct run *run)
{
    struct argument send = run->send.argument, recv = run->recv.argument;
    struct argument *ignored = run->traits & FROM_ROOT ? &recv : &send;
    if (run->in_place && (run->traits & REDUCES))
        send.buffer = MPI_IN_PLACE;
    else if (run->in_place)
        *ignored = (struct argument){.buffer = MPI_IN_PLACE, .type = MPI_DATATYPE_NULL};
    return trial_invoke(run->trial, &send, &recv, run->op, &run->request);
}

MPI_Request *trial_start(struct run *run)
{
    say_which(run->trial);
    prepare_round(run);
    int (*start)(MPI_Request *) = run->trial->start ? run->trial->start : MPI_Start;
    EXPECT_EQ(is_persistent(run->trial) ? start(&run->request) : invoke(run), MPI_SUCCESS);
    return &run->request;
}

/* These fail on host buffers without gpumpi. */
static bool host_mpi_is_faulty(const struct trial *trial)
{
    enum collective collective = trial->collective;
    int size, inter;
    MPI_Comm_size(trial->comm, &size);
    MPI_Comm_test_inter(trial->comm, &inter);
    /* On one rank, Open MPI 4.1.4 and 5.0.11 scale the displacement of MPI_Alltoallw, and MPICH
     * 4.0.2 ignores that of MPI_Allgatherv. An image has none, so device buffers work. */
    if (size == 1 && !inter && test_is_bare() &&
        (collective == ALLTOALLW || collective == ALLGATHERV))
        return true;
    if (!test_mpi_is("MPICH 4.0"))
        return false;
    /* MPICH 4.0.2: the `w` form takes one degree for the other, and reads past its arrays. */
    int topology;
    MPI_Topo_test(trial->comm, &topology);
    if (topology == MPI_DIST_GRAPH && collective == NEIGHBOR_ALLTOALLW)
        return true;
    /* MPICH 4.0.2: persistent gathers deliver nothing, nor does MPI_Allgather_init on four ranks,
     * and persistent scatters fail to start. */
    if (is_persistent(trial))
        return collective == GATHER || collective == SCATTER ||
               ((inter || size == 4) && collective == ALLGATHER);
    /* MPICH 4.0.2: a large MPI_Reduce in place crashes unless the root is rank 0. */
    return collective == REDUCE && trial->in_place && trial->root != 0 && trial->ints > 500;
}

struct run *trial_begin(const struct trial *trial)
{
    if (host_mpi_is_faulty(trial))
        return NULL;
    say_which(trial);
    struct run *run = test_alloc(sizeof *run);
    *run = (struct run){.copy = *trial,
                        .trial = &run->copy,
                        .op = MPI_SUM,
                        .request = MPI_REQUEST_NULL,
                        .traits = collectives[trial->collective].traits};
    find_roles(run);
    make_side(run, &run->send, true, 0);
    int input = (int)(run->send.buffer.size / sizeof(unsigned)) / run->send.stride;
    make_side(run, &run->recv, false, run->in_place && (run->traits & REDUCES) ? input : 0);
    if ((run->traits & REDUCES) && trial->send.gaps)
        MPI_Op_create(compose, false, &run->op);
    if (is_persistent(trial))
        EXPECT_EQ(invoke(run), MPI_SUCCESS);
    return run;
}

void trial_end(struct run *run)
{
    if (is_persistent(run->trial))
        MPI_Request_free(&run->request);
    if (run->op != MPI_SUM)
        MPI_Op_free(&run->op);
    free_side(&run->send);
    free_side(&run->recv);
    free(run);
}

bool trial_run(const struct trial *trial)
{
    struct run *run = trial_begin(trial);
    if (!run)
        return false;
    for (int round = 0; round < (is_persistent(trial) ? 2 : 1); round++) {
        EXPECT_EQ(MPI_Wait(trial_start(run), MPI_STATUS_IGNORE), MPI_SUCCESS);
        trial_check(run);
    }
    trial_end(run);
    return true;
}
