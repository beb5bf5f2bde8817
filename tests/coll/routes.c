/* Large collectives: the data is right, and it took the route that it should have. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "trial.h"

enum {
    INTS = 17002, /* a little over 64 KiB a block, and no multiple of 16 bytes */
    HUGE_INTS = 800000
};

static const enum collective regular[] = {BCAST,    GATHER, SCATTER,   ALLGATHER,
                                          ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK};
static const enum collective others[] = {GATHERV,   SCATTERV,       ALLGATHERV, ALLTOALLV,
                                         ALLTOALLW, REDUCE_SCATTER, SCAN,       EXSCAN};
static const enum collective neighbourly[] = {NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV,
                                              NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV,
                                              NEIGHBOR_ALLTOALLW};

/* A bit for each route. */
enum {
    WHOLE = 1,
    IPC = 2,
    RELAY = 4,
    CHUNKS = 8,
    ANY_ROUTE = 0,
    /* Across nodes: both within them and between them. */
    BY_NODE = 16 | CHUNKS
};

static void read_counters(unsigned long long transfers[4])
{
    transfers[0] = test_counter("transfers.whole");
    transfers[1] = test_counter("transfers.ipc");
    transfers[2] = test_counter("transfers.relay");
    transfers[3] = test_counter("transfers.messages");
}

/* The ranks took at least one of the `routes`, and no other. */
static void run_by(const struct trial *trial, unsigned routes)
{
    if (test_is_bare() || routes == ANY_ROUTE) {
        trial_run(trial);
        return;
    }
    unsigned long long before[4], after[4];
    read_counters(before);
    if (!trial_run(trial))
        return;
    read_counters(after);
    unsigned taken = 0;
    for (int route = 0; route < LENGTH(before); route++)
        taken |= (unsigned)(after[route] > before[route]) << route;
    MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_UNSIGNED, MPI_BOR, trial->comm);
    EXPECT_EQ(taken & ~routes, 0);
    EXPECT(taken != 0 || (trial->in_place && trial->comm == MPI_COMM_SELF));
    bool root_may_be_idle =
        trial->in_place && (trial->collective == GATHER || trial->collective == SCATTER);
    if ((routes & BY_NODE) == BY_NODE)
        EXPECT((taken & CHUNKS) && (root_may_be_idle || (taken & (IPC | RELAY))));
}

/* Where ranks share a GPU each relay costs a process switch, so the size of the call decides. */
static unsigned routes_with_relays(void)
{
    bool may_share_gpu = !getenv("GPUMPI_SIM_GPU") || !test_is_simulated();
    return IPC | RELAY | (may_share_gpu ? WHOLE : 0);
}

static void run_each(struct trial trial, const enum collective *collectives, int count,
                     unsigned routes)
{
    int size;
    MPI_Comm_size(trial.comm, &size);
    for (int i = 0; i < count; i++) {
        trial.collective = collectives[i];
        if (collective_reduces(trial.collective))
            trial.send.gaps = false;
        trial.root = (i + 1) % size;
        trial.in_place = false;
        run_by(&trial, routes);

        /* Alltoalls and scattered reductions overwrite their input, so one of their buffers needs a
         * copy. */
        bool copies = trial.collective >= ALLTOALL && trial.collective <= REDUCE_SCATTER &&
                      trial.collective != REDUCE && trial.collective != ALLREDUCE;
        trial.root = test_mpi_is("MPICH 4.0") && trial.collective == REDUCE ? 0 : (i + 2) % size;
        trial.in_place = collective_has_in_place(trial.collective);
        run_by(&trial, routes == IPC && copies ? routes_with_relays() : routes);
    }
}

static void run_regular(struct trial trial, unsigned routes)
{
    run_each(trial, regular, LENGTH(regular), routes);
}

static void run_all(struct trial trial, unsigned routes)
{
    run_regular(trial, routes);
    run_each(trial, others, LENGTH(others), routes);
}

static struct trial in_memory(enum mem_kind kind)
{
    return (struct trial){
        .comm = MPI_COMM_WORLD, .ints = INTS, .send.kind = kind, .recv.kind = kind};
}

static struct trial with_gaps_on_some_ranks(void)
{
    struct trial trial = in_memory(MEM_DEVICE);
    trial.send.gaps = test_rank % 2;
    trial.recv.gaps = test_rank < 2;
    return trial;
}

static void run_on_ring(struct trial trial, unsigned routes)
{
    int periodic = true;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &periodic, false, &trial.comm);
    run_each(trial, neighbourly, LENGTH(neighbourly), routes);
    MPI_Comm_free(&trial.comm);
}

static void run_in_every_form(struct trial trial, unsigned routes)
{
    for (trial.form = 0; trial.form < FORMS; trial.form++) {
        run_all(trial, routes);
        run_on_ring(trial, routes);
        trial.ints += 22;
    }
}

static void node_payload_stays_on_the_gpu(void)
{
    run_in_every_form(in_memory(MEM_DEVICE), IPC);
}

static void node_reads_and_writes_gaps_in_place(void)
{
    struct trial trial = with_gaps_on_some_ranks();
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        run_all(trial, IPC);
        run_on_ring(trial, IPC);
    }
}

/* A transpose, with subarrays on one side and block lists on the other. */
static void node_moves_between_any_two_layouts(void)
{
    enum {
        ROWS = 96,
        COLUMNS = 64
    };
    int width = test_ranks * COLUMNS, ones[MAX_RANKS], zeroes[MAX_RANKS] = {0};
    size_t bytes = (size_t)ROWS * width * sizeof(double);
    double *values = test_alloc(bytes), *expected = test_alloc(bytes);
    MPI_Datatype sent[MAX_RANKS], received[MAX_RANKS];
    for (int peer = 0; peer < test_ranks; peer++) {
        int places[ROWS];
        for (int row = 0; row < ROWS; row++) {
            places[row] = (row * row % 2 ? row : (row * 37 + 2) % ROWS) * width + peer * COLUMNS;
            for (int column = 0; column < COLUMNS; column++) {
                values[row * width + peer * COLUMNS + column] =
                    ((test_rank * 8 + peer) * 1000 + row) * 1000.0 + column;
                expected[places[row] + column] =
                    ((peer * 8 + test_rank) * 1000 + row) * 1000.0 + column;
            }
        }
        MPI_Type_create_subarray(2, (int[]){ROWS, width}, (int[]){ROWS, COLUMNS},
                                 (int[]){0, peer * COLUMNS}, MPI_ORDER_C, MPI_DOUBLE, &sent[peer]);
        MPI_Type_create_indexed_block(ROWS, COLUMNS, places, MPI_DOUBLE, &received[peer]);
        MPI_Type_commit(&sent[peer]);
        MPI_Type_commit(&received[peer]);
        ones[peer] = 1;
    }
    struct buffer send = buffer_from(MEM_DEVICE, values, bytes),
                  recv = buffer_new(MEM_DEVICE, bytes);
    expect_reuse(&send);
    expect_reuse(&recv);
    unsigned long long before = test_is_bare() ? 0 : test_counter("bytes.ipc");
    MPI_Request request;
    MPI_Ialltoallw(send.data, ones, zeroes, sent, recv.data, ones, zeroes, received, MPI_COMM_WORLD,
                   &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_CONTENTS(&recv, expected);
    if (!test_is_bare())
        EXPECT_EQ(test_counter("bytes.ipc") - before, 2 * bytes);
    for (int peer = 0; peer < test_ranks; peer++) {
        MPI_Type_free(&sent[peer]);
        MPI_Type_free(&received[peer]);
    }
    buffer_free(&send);
    buffer_free(&recv);
    free(values);
    free(expected);
}

static void node_relays_what_peers_cannot_map(void)
{
    static const enum mem_kind kinds[] = {MEM_POOL, MEM_VMM, MEM_MANAGED};
    struct trial trial = in_memory(kinds[test_rank % LENGTH(kinds)]);
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        run_all(trial, RELAY);
        run_on_ring(trial, RELAY);
    }
    trial = with_gaps_on_some_ranks();
    trial.first_use = true;
    run_all(trial, RELAY);
}

static void node_relays_on_a_shared_gpu_only_when_large(void)
{
    struct trial trial = in_memory(test_rank % 2 ? MEM_POOL : MEM_VMM);
    const enum collective collectives[] = {BCAST, ALLREDUCE, ALLTOALLV};
    run_each(trial, collectives, LENGTH(collectives), WHOLE);
    trial.ints = HUGE_INTS;
    run_each(trial, collectives, test_is_simulated() ? 1 : LENGTH(collectives), RELAY);
}

static void node_moves_blocks_at_any_address(void)
{
    const size_t block = 20001;
    struct buffer send = buffer_new(MEM_DEVICE, test_ranks * block);
    struct buffer recv = buffer_new(MEM_DEVICE, send.size);
    char *expected = test_alloc(send.size);
    expect_reuse(&send);
    expect_reuse(&recv);
    buffer_fill(&send, test_rank);
    for (int rank = 0; rank < test_ranks; rank++)
        pattern_write(expected + rank * block, rank, test_rank * block, block);
    MPI_Alltoall(send.data, (int)block, MPI_BYTE, recv.data, (int)block, MPI_BYTE, MPI_COMM_WORLD);
    EXPECT_CONTENTS(&recv, expected);
    free(expected);
    buffer_free(&send);
    buffer_free(&recv);
}

static void node_serves_any_communicator(void)
{
    struct trial trial = in_memory(MEM_DEVICE);
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &trial.comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    trial.form = NONBLOCKING;
    run_regular(trial, IPC);
    MPI_Comm_free(&trial.comm);
    trial.form = BLOCKING;
    trial.comm = MPI_COMM_SELF;
    run_regular(trial, IPC);
    MPI_Comm_split(MPI_COMM_WORLD, test_rank == 1, -test_rank, &trial.comm);
    if (test_rank != 1)
        run_regular(trial, IPC);
    MPI_Comm_free(&trial.comm);
}

static void node_stages_whole_when_a_rank_has_host_buffers(void)
{
    struct trial trial = in_memory(test_rank == 1 ? MEM_HOST : MEM_DEVICE);
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++)
        run_regular(trial, WHOLE);
    run_regular(in_memory(MEM_DEVICE), IPC);
}

static void node_stages_small_calls_whole(void)
{
    struct trial trial = in_memory(MEM_DEVICE);
    run_by(&trial, IPC);
    trial.ints = 100;
    run_all(trial, WHOLE);
}

static long long driver_calls(const char *name)
{
    long long (*count)(const char *) = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count(name);
}

/* Ranks 0 and 2 have one GPU, and ranks 1 and 3 the other. */
static void one_rank_of_each_gpu_does_the_work(void)
{
    CUDA_OK(cudaSetDevice(test_rank % 2));
    struct trial trial = in_memory(MEM_DEVICE);
    trial.collective = ALLREDUCE;
    run_by(&trial, IPC);
    long long launches = driver_calls("cuLaunchKernel");
    run_by(&trial, IPC);
    EXPECT_EQ(driver_calls("cuLaunchKernel") - launches, test_rank < 2);
    run_all(trial, IPC);
    EXPECT_EQ(driver_calls("cuIpcOpenMemHandle") > 0, test_rank < 2);
}

static void the_cpu_copies_small_managed_buffers_on_a_shared_gpu(void)
{
    struct buffer buffer = buffer_new(MEM_MANAGED, 256 * KIB);
    buffer_fill(&buffer, test_rank);
    long long copies = driver_calls("cuMemcpyDtoHAsync") + driver_calls("cuMemcpyHtoDAsync");
    MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, MPI_COMM_WORLD);
    EXPECT_EQ(driver_calls("cuMemcpyDtoHAsync") + driver_calls("cuMemcpyHtoDAsync"), copies);
    EXPECT_EQ(test_counter("transfers.whole"), 1);
    EXPECT_PATTERN(&buffer, 0, buffer.size);
    buffer_free(&buffer);
}

static long long costly_driver_calls(void)
{
    return driver_calls("cuMemAlloc") + driver_calls("cuMemHostRegister") +
           driver_calls("cuIpcOpenMemHandle") + driver_calls("cuModuleLoadData") +
           driver_calls("cuCtxSynchronize");
}

static void steady_state_allocates_and_maps_nothing(void)
{
    struct buffer buffer = buffer_new(test_rank == 0 ? MEM_POOL : MEM_DEVICE, INTS * sizeof(int));
    expect_reuse(&buffer);
    long long settled = 0;
    for (int round = 0; round < 4; round++) {
        MPI_Allreduce(MPI_IN_PLACE, buffer.data, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, buffer.data, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, buffer.data, INTS / test_ranks, MPI_INT,
                     MPI_COMM_WORLD);
        if (round == 0)
            settled = costly_driver_calls();
    }
    EXPECT_EQ(costly_driver_calls(), settled);
    EXPECT_BLANK(&buffer);
    buffer_free(&buffer);
}

static void only_own_buffers_are_exported(void)
{
    struct trial trial = in_memory(MEM_DEVICE);
    trial.ints = test_is_simulated() ? INTS : HUGE_INTS;
    run_all(trial, RELAY);
}

static void all_is_staged_whole(void)
{
    run_all(in_memory(MEM_DEVICE), WHOLE);
}

static void run_in_chunks(struct trial trial)
{
    static const enum collective scans[] = {SCAN, EXSCAN};
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        run_regular(trial, CHUNKS);
        run_each(trial, scans, LENGTH(scans), CHUNKS);
    }
}

static void all_goes_in_chunks(void)
{
    run_in_chunks(in_memory(MEM_DEVICE));
    run_in_chunks(with_gaps_on_some_ranks());
    struct trial alone = in_memory(MEM_DEVICE);
    alone.comm = MPI_COMM_SELF;
    run_regular(alone, ANY_ROUTE);
}

static void gather_and_scatter_by_node(enum mem_kind kind, int root, unsigned routes)
{
    struct trial trial = in_memory(kind);
    trial.root = root;
    for (int in_place = 0; in_place < 2; in_place++) {
        trial.in_place = in_place;
        trial.collective = GATHER;
        run_by(&trial, routes);
        trial.collective = SCATTER;
        run_by(&trial, routes);
    }
}

/* Peers map gpumpi's own scratch memory, whatever the program's buffers are. */
static void network_has_a_node_step(void)
{
    run_regular(in_memory(MEM_DEVICE), BY_NODE | IPC);
    run_regular(with_gaps_on_some_ranks(), BY_NODE | IPC);
    struct trial trial = in_memory(MEM_POOL);
    trial.ints = 17024;
    run_regular(trial, BY_NODE | IPC | RELAY);
    for (trial.root = 0; trial.root < test_ranks; trial.root++) {
        trial.collective = BCAST;
        run_by(&trial, BY_NODE | IPC | RELAY);
        trial.collective = REDUCE;
        run_by(&trial, BY_NODE | IPC | RELAY);
        gather_and_scatter_by_node(MEM_DEVICE, trial.root, BY_NODE | IPC);
        gather_and_scatter_by_node(MEM_POOL, trial.root, BY_NODE | IPC | RELAY);
    }
}

static void network_chunks_any_mix_of_memory(void)
{
    struct trial trial = in_memory(test_rank == 1 ? MEM_HOST : MEM_DEVICE);
    run_in_chunks(trial);
    trial.send.kind = test_rank % 2 ? MEM_DEVICE : MEM_HOST;
    trial.recv.gaps = test_rank == 1;
    run_in_chunks(trial);
}

static void network_takes_a_huge_buffer_in_rounds(void)
{
    const enum collective collectives[] = {BCAST, REDUCE, ALLREDUCE};
    struct trial trial = in_memory(MEM_DEVICE);
    trial.ints = 128 * MIB / sizeof(int) + 50;
    run_each(trial, collectives, LENGTH(collectives), BY_NODE | IPC);
}

/* The bytes that this rank's GPU link carries, in quarters of the buffer. */
static unsigned long long quarters_carried(enum collective collective, size_t bytes,
                                           unsigned routes)
{
    struct trial trial = in_memory(MEM_DEVICE);
    trial.collective = collective;
    trial.ints = (int)(bytes / sizeof(int) / (collective == REDUCE_SCATTER_BLOCK ? test_ranks : 1));
    unsigned long long before = test_counter("bytes.messages");
    run_by(&trial, routes);
    return (test_counter("bytes.messages") - before) / (bytes / 4);
}

/* Two nodes of two ranks, all on one GPU. With more bytes, more switches pay. */
static void network_reduces_on_a_shared_gpu_by_size(void)
{
    if (test_skip_if_bare())
        return;
    EXPECT_EQ(quarters_carried(ALLREDUCE, MIB, CHUNKS), 8);
    EXPECT_EQ(quarters_carried(ALLREDUCE, 4 * MIB, BY_NODE | IPC), 4);
    EXPECT_EQ(quarters_carried(REDUCE, 4 * MIB, BY_NODE | IPC), test_shares_node(0) ? 4 : 2);
    EXPECT_EQ(quarters_carried(REDUCE_SCATTER_BLOCK, 4 * MIB, BY_NODE | IPC), 3);
    EXPECT_EQ(quarters_carried(REDUCE_SCATTER_BLOCK, 32 * MIB, BY_NODE | IPC), 2);
}

/* A rank that is alone on its node deals out half of its blocks, where the host MPI would get all.
 */
static void network_reduces_on_lone_gpus(void)
{
    if (test_skip_if_bare())
        return;
    EXPECT_EQ(quarters_carried(REDUCE_SCATTER_BLOCK, 32 * MIB, CHUNKS | IPC), 4);
    EXPECT_EQ(quarters_carried(REDUCE, 32 * MIB, CHUNKS | IPC), 6);
    EXPECT_EQ(quarters_carried(ALLREDUCE, 32 * MIB, CHUNKS | IPC), 8);
}

static void network_says_why_a_call_is_not_by_node(void)
{
    if (test_skip_if_bare())
        return;
    struct trial trial = in_memory(MEM_DEVICE);
    trial.collective = ALLREDUCE;
    trial.ints = 4 * MIB / sizeof(int);
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        unsigned long long before = test_counter("detours.not_blocking");
        trial_run(&trial);
        EXPECT_EQ(test_counter("detours.not_blocking") > before, trial.form != BLOCKING);
    }
    trial.form = BLOCKING;
    trial.send.kind = trial.recv.kind = test_rank == 1 ? MEM_HOST : MEM_DEVICE;
    trial_run(&trial);
    EXPECT_EQ(test_counter("detours.host_peer") > 0, test_rank != 1);
}

/* Every rank that has device buffers names this reason. */
static void expect_reason(const struct trial *trial, const char *reason)
{
    unsigned long long before = test_counter(reason), whole = test_counter("transfers.whole");
    trial_run(trial);
    EXPECT_EQ(test_counter(reason) > before, test_counter("transfers.whole") > whole);
    EXPECT_EQ(test_counter(reason) > before, trial->send.kind == MEM_DEVICE);
}

static void network_says_why_a_call_is_staged_whole(void)
{
    if (test_skip_if_bare())
        return;
    struct trial trial = in_memory(MEM_DEVICE);
    trial.ints = MIB / sizeof(int);
    trial.collective = BCAST;
    expect_reason(&trial, "detours.one_chunk");
    trial.ints *= 2;
    trial.form = NONBLOCKING;
    expect_reason(&trial, "detours.not_blocking");
    trial.collective = ALLREDUCE;
    trial.send.gaps = true;
    expect_reason(&trial, "detours.operation");
}

/* Rank 0 gives the vote up before rank 1 has come to it. */
static void node_tells_every_rank_why_a_call_is_staged_whole(void)
{
    if (test_skip_if_bare())
        return;
    struct trial trial = in_memory(MEM_DEVICE);
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    trial.ints = MIB / sizeof(int);
    trial.form = NONBLOCKING;
    unsigned long long before = test_counter("detours.late_peer");
    struct run *run = trial_begin(&trial);
    MPI_Request *request = test_rank == 0 ? trial_start(run) : NULL;
    MPI_Barrier(other);
    MPI_Wait(request ? request : trial_start(run), MPI_STATUS_IGNORE);
    trial_check(run);
    trial_end(run);
    EXPECT(test_counter("detours.late_peer") > before);
    MPI_Comm_free(&other);
}

/* Must come first, with chunks of 16 KiB. Staging whole would pin all 4 MiB twice over. */
static void network_staging_memory_is_bounded(void)
{
    struct trial trial = in_memory(MEM_DEVICE);
    trial.ints = 1 << 20;
    trial.collective = ALLREDUCE;
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++)
        run_by(&trial, IPC | CHUNKS);
    if (!test_is_bare())
        EXPECT(test_counter("peak.pinned") < 4 * MIB);
}

/* For runs in which a driver call is made to fail or a limit is too low. */
static void a_slower_route_steps_in(void)
{
    run_all(in_memory(test_rank == 0 ? MEM_POOL : MEM_DEVICE), ANY_ROUTE);
    static const char *const reasons[] = {"pinned_limit", "pin_refused", "device_memory",
                                          "ipc_refused", "no_kernels"};
    unsigned long long fallbacks = 0;
    for (int i = 0; i < LENGTH(reasons); i++) {
        char name[64];
        snprintf(name, sizeof name, "fallbacks.%s", reasons[i]);
        fallbacks += test_counter(name);
    }
    MPI_Allreduce(MPI_IN_PLACE, &fallbacks, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(fallbacks > 0);
}

TEST_MAIN(TEST_CASE(node_payload_stays_on_the_gpu), TEST_CASE(node_reads_and_writes_gaps_in_place),
          TEST_CASE(node_moves_between_any_two_layouts),
          TEST_CASE_BY_NAME(node_relays_what_peers_cannot_map),
          TEST_CASE(node_relays_on_a_shared_gpu_only_when_large),
          TEST_CASE(node_moves_blocks_at_any_address), TEST_CASE(node_serves_any_communicator),
          TEST_CASE(node_stages_whole_when_a_rank_has_host_buffers),
          TEST_CASE(node_stages_small_calls_whole),
          TEST_CASE(node_tells_every_rank_why_a_call_is_staged_whole),
          TEST_CASE_BY_NAME(network_says_why_a_call_is_staged_whole),
          TEST_CASE_BY_NAME(one_rank_of_each_gpu_does_the_work),
          TEST_CASE_BY_NAME(the_cpu_copies_small_managed_buffers_on_a_shared_gpu),
          TEST_CASE_BY_NAME(steady_state_allocates_and_maps_nothing),
          TEST_CASE_BY_NAME(only_own_buffers_are_exported), TEST_CASE_BY_NAME(all_is_staged_whole),
          TEST_CASE_BY_NAME(all_goes_in_chunks),
          TEST_CASE_BY_NAME(network_staging_memory_is_bounded),
          TEST_CASE_BY_NAME(network_has_a_node_step),
          TEST_CASE_BY_NAME(network_takes_a_huge_buffer_in_rounds),
          TEST_CASE_BY_NAME(network_reduces_on_a_shared_gpu_by_size),
          TEST_CASE_BY_NAME(network_reduces_on_lone_gpus),
          TEST_CASE_BY_NAME(network_says_why_a_call_is_not_by_node),
          TEST_CASE_BY_NAME(network_chunks_any_mix_of_memory),
          TEST_CASE_BY_NAME(a_slower_route_steps_in))
