/* Two nodes of two ranks, joined by the network interface `wire`, whose counters the kernel keeps.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../coll/trial.h"

enum {
    BYTES = 2 << 20
};

/* Over UCX's TCP transport, MPICH 4.0.2 often hangs in MPI_Finalize, with or without gpumpi: a rank
 * that has closed its connections stops answering the peers that are still closing theirs. This
 * stands in for UCX's call, and leaves them open until the process ends. */
__attribute__((visibility("default"))) void *ucp_disconnect_nb(void *endpoint);
void *ucp_disconnect_nb(void *endpoint)
{
    (void)endpoint;
    return NULL;
}

static long long bytes_received(void)
{
    FILE *file = fopen("/proc/net/dev", "r");
    long long bytes = -1;
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strstr(line, "wire:"))
            bytes = strtoll(strchr(line, ':') + 1, NULL, 10);
    if (file)
        fclose(file);
    return bytes;
}

/* Headers and agreements add a little. */
static void expect_to_receive(enum collective collective, long long bytes)
{
    struct trial trial = trial_large(collective, MEM_DEVICE);
    trial.ints = BYTES / sizeof(int);
    long long before = bytes_received();
    MPI_Barrier(MPI_COMM_WORLD);
    trial_run(&trial);
    MPI_Barrier(MPI_COMM_WORLD);
    long long received = bytes_received() - before;
    if (received < bytes || received > bytes + bytes / 8 + BYTES / 8)
        FAIL("%lld bytes came over the wire, not about %lld", received, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void a_byte_enters_a_node_once(void)
{
    expect_to_receive(ALLREDUCE, BYTES);
    expect_to_receive(BCAST, test_shares_node(0) ? 0 : BYTES);
    expect_to_receive(ALLGATHER, 2LL * BYTES);
    expect_to_receive(ALLTOALL, 4LL * BYTES);
}

static void every_form_crosses_in_chunks(void)
{
    struct trial trial = trial_large(ALLREDUCE, test_rank == 1 ? MEM_HOST : MEM_DEVICE);
    trial.ints = BYTES / sizeof(int);
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        unsigned long long before = test_counter("transfers.messages");
        trial_run(&trial);
        EXPECT_EQ(test_counter("transfers.messages") > before, test_rank != 1);
    }
}

TEST_MAIN(TEST_CASE(a_byte_enters_a_node_once), TEST_CASE(every_form_crosses_in_chunks))
