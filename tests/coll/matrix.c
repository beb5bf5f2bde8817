/* Every collective in every form, at sizes that are staged whole. */
#include "trial.h"

enum {
    INTS = 10
};

/* Runs collectives `first` to `last` in every form, in place too where `trial.in_place` is set. */
static void run_forms(struct trial trial, enum collective first, enum collective last)
{
    bool in_place = trial.in_place;
    for (trial.collective = first; trial.collective <= last; trial.collective++) {
        for (trial.form = 0; trial.form < FORMS; trial.form++) {
            trial.in_place = false;
            trial_run(&trial);
            trial.in_place = in_place && collective_has_in_place(trial.collective);
            if (trial.in_place)
                trial_run(&trial);
        }
    }
}

static MPI_Comm open_line(MPI_Comm comm)
{
    int size, periodic = false;
    MPI_Comm line;
    MPI_Comm_size(comm, &size);
    MPI_Cart_create(comm, 1, &size, &periodic, false, &line);
    return line;
}

/* A line's two ends have an MPI_PROC_NULL neighbour. */
static void run_all(MPI_Comm comm, struct trial trial)
{
    int size;
    MPI_Comm_size(comm, &size);
    trial.comm = comm;
    trial.root = size - 1;
    trial.in_place = true;
    run_forms(trial, BCAST, EXSCAN);
    trial.comm = open_line(comm);
    run_forms(trial, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW);
    MPI_Comm_free(&trial.comm);
}

static struct trial on_device(void)
{
    return (struct trial){.ints = INTS, .send.kind = MEM_DEVICE, .recv.kind = MEM_DEVICE};
}

static void every_memory_kind_works(void)
{
    for (enum mem_kind kind = 0; kind < MEM_KINDS; kind++)
        run_all(MPI_COMM_WORLD, (struct trial){.ints = INTS, .send.kind = kind, .recv.kind = kind});
}

static void gaps_are_left_alone_and_user_operations_keep_rank_order(void)
{
    struct trial trial = on_device();
    trial.send.gaps = trial.recv.gaps = true;
    run_all(MPI_COMM_WORLD, trial);
}

static void ranks_may_differ_in_memory_kind(void)
{
    for (int turn = 0; turn < 2; turn++) {
        struct trial trial = {.ints = INTS};
        trial.send.kind = (test_rank + turn) % 2 ? MEM_DEVICE : MEM_HOST;
        trial.recv.kind = (test_rank / 2 + turn) % 2 ? MEM_HOST : MEM_DEVICE;
        run_all(MPI_COMM_WORLD, trial);
    }
}

static void ranks_may_differ_in_datatype(void)
{
    struct trial trial = on_device();
    trial.send.gaps = test_rank % 2;
    trial.recv.gaps = test_rank < 2;
    trial.comm = open_line(MPI_COMM_WORLD);
    trial.in_place = true;
    run_forms(trial, BCAST, ALLTOALLW);
    run_forms(trial, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW);
    MPI_Comm_free(&trial.comm);
}

static void counts_displacements_and_types_may_be_on_the_device(void)
{
    MPI_Comm line = open_line(MPI_COMM_WORLD);
    for (int mix = 1; mix < 16; mix += 2) {
        int mine = mix + test_rank;
        enum mem_kind data = mine & 8 ? MEM_DEVICE : MEM_HOST;
        struct trial trial = {.comm = line,
                              .ints = INTS,
                              .in_place = true,
                              .send.kind = data,
                              .recv.kind = data,
                              .counts = mine & 1 ? MEM_DEVICE : MEM_HOST,
                              .displs = mine & 2 ? MEM_DEVICE : MEM_HOST,
                              .types = mine & 4 ? MEM_DEVICE : MEM_HOST};
        for (enum collective collective = 0; collective < COLLECTIVES; collective++)
            if (collective_varies(collective))
                run_forms(trial, collective, collective);
    }
    MPI_Comm_free(&line);
}

static void zero_counts_succeed(void)
{
    struct trial trial = on_device();
    trial.ints = 0;
    run_all(MPI_COMM_WORLD, trial);
}

static void a_communicator_may_have_one_rank(void)
{
    run_all(MPI_COMM_SELF, on_device());
}

static MPI_Comm join_groups(MPI_Comm among, int first_size)
{
    MPI_Comm group, inter;
    bool first = test_rank < first_size;
    MPI_Comm_split(among, first, test_rank, &group);
    MPI_Intercomm_create(group, 0, among, first ? first_size : 0, 0, &inter);
    MPI_Comm_free(&group);
    return inter;
}

static void intercommunicators_work(void)
{
    /* Rank 0 is alone in its group. Each group has the root in turn. */
    struct trial trial = on_device();
    trial.counts = trial.displs = MEM_DEVICE;
    trial.comm = join_groups(MPI_COMM_WORLD, 1);
    trial.root = test_rank == 0 ? MPI_ROOT : 0;
    run_forms(trial, BCAST, ALLREDUCE);
    trial.root = test_rank == 0 ? 0 : test_rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
    run_forms(trial, BCAST, SCATTERV);
    run_forms(trial, REDUCE, REDUCE);
    MPI_Comm_free(&trial.comm);
}

static void graph_topologies_work(void)
{
    /* Each rank sends to all higher ranks, so the first has no source and the last no destination.
     */
    int ranks[MAX_RANKS], weights[MAX_RANKS], ends[MAX_RANKS], edges[2 * MAX_RANKS], count = 0;
    for (int rank = 0; rank < test_ranks; rank++) {
        ranks[rank] = rank;
        weights[rank] = 1;
        if (rank > 0)
            edges[count++] = rank - 1;
        if (rank + 1 < test_ranks)
            edges[count++] = rank + 1;
        ends[rank] = count;
    }
    struct trial trial = on_device();
    trial.counts = trial.displs = trial.types = MEM_DEVICE;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, test_rank, ranks, weights,
                                   test_ranks - test_rank - 1, ranks + test_rank + 1, weights,
                                   MPI_INFO_NULL, false, &trial.comm);
    run_forms(trial, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW);
    MPI_Comm_free(&trial.comm);
    MPI_Graph_create(MPI_COMM_WORLD, test_ranks, ends, edges, false, &trial.comm);
    run_forms(trial, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALLW);
    MPI_Comm_free(&trial.comm);
}

TEST_MAIN(TEST_CASE(every_memory_kind_works),
          TEST_CASE(gaps_are_left_alone_and_user_operations_keep_rank_order),
          TEST_CASE(ranks_may_differ_in_memory_kind), TEST_CASE(ranks_may_differ_in_datatype),
          TEST_CASE(counts_displacements_and_types_may_be_on_the_device),
          TEST_CASE(zero_counts_succeed), TEST_CASE(a_communicator_may_have_one_rank),
          TEST_CASE(intercommunicators_work), TEST_CASE(graph_topologies_work))
