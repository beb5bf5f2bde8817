/* Runs any collective in any form and checks every byte of its buffers, gaps and guards included,
 * against values worked out from the MPI standard's definition of the call.
 */
#ifndef GPUMPI_TESTS_COLL_TRIAL_H
#define GPUMPI_TESTS_COLL_TRIAL_H

#include "../support/harness.h"

enum collective {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVES
};

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT, /* started twice, with new contents */
    BLOCKING_LARGE,
    NONBLOCKING_LARGE,
    PERSISTENT_LARGE,
    FORMS = MPI_VERSION >= 4 ? PERSISTENT_LARGE + 1 : PERSISTENT + 1
};

enum {
    MAX_RANKS = 8,
    LARGE_INTS = 20000 /* enough for the faster routes */
};

struct operand {
    enum mem_kind kind;
    /* Two ints an element, each followed by a gap. A reduction follows `send`, and then uses a user
     * operation that does not commute in place of MPI_SUM. */
    bool gaps;
};

struct trial {
    enum collective collective;
    enum form form;
    MPI_Comm comm;
    int root; /* as MPI takes it */
    int ints; /* in a block; even. The `v` and `w` forms use 0 to 2 times as many. */
    bool in_place;
    bool first_use; /* Otherwise gpumpi is told to expect the buffers again, and so maps them. */
    struct operand send, recv;
    /* Where the counts, the displacements and the datatypes of `v` and `w` forms are. */
    enum mem_kind counts, displs, types;
    int (*start)(MPI_Request *request); /* If set, it takes the place of MPI_Start. */
};

static inline struct trial trial_large(enum collective collective, enum mem_kind kind)
{
    return (struct trial){.collective = collective,
                          .comm = MPI_COMM_WORLD,
                          .ints = LARGE_INTS,
                          .send.kind = kind,
                          .recv.kind = kind};
}

/* False, on every rank, if the host MPI has a fault of its own in this call and nothing was run. */
bool trial_run(const struct trial *trial);

/* The same in steps, so that several can be in flight. trial_begin makes the buffers, and a
 * persistent form's request; it returns NULL where trial_run would return false. trial_start makes
 * the call or starts the request, and gives the request to complete before trial_check. A
 * persistent trial may be started again. */
struct run *trial_begin(const struct trial *trial);
MPI_Request *trial_start(struct run *run);
void trial_check(struct run *run);
void trial_end(struct run *run);

/* Has gpumpi map a device buffer from its first use on. */
void expect_reuse(const struct buffer *buffer);

bool collective_reduces(enum collective collective);
bool collective_varies(enum collective collective);
bool collective_has_in_place(enum collective collective);

/* What trial_run hands to trial_invoke. The arrays hold ints, or wider ones in the large forms. */
struct argument {
    void *buffer;
    int count;
    MPI_Datatype type;
    void *counts, *displs, *types;
};

/* Makes the MPI call. `request` is used unless the form blocks. */
int trial_invoke(const struct trial *trial, const struct argument *send,
                 const struct argument *recv, MPI_Op op, MPI_Request *request);

#endif
