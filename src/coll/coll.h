/* Collectives in every form, for any mix of host and device buffers. A generated wrapper puts its
 * parameters in a struct coll_args and calls coll_call, which raises its own errors.
 */
#ifndef GPUMPI_COLL_COLL_H
#define GPUMPI_COLL_COLL_H

#include "pipeline/call.h"
#include "topology/communicator.h"

/* The reductions come last. */
enum pattern {
    PATTERN_BARRIER,
    PATTERN_BCAST,
    PATTERN_GATHER,
    PATTERN_SCATTER,
    PATTERN_ALLGATHER,
    PATTERN_ALLTOALL,
    PATTERN_NEIGHBOR_ALLGATHER,
    PATTERN_NEIGHBOR_ALLTOALL,
    PATTERN_REDUCE,
    PATTERN_ALLREDUCE,
    PATTERN_REDUCE_SCATTER,
    PATTERN_SCAN,
    PATTERN_EXSCAN
};

/* A buffer argument, which holds one block or one for each peer. */
struct blocks {
    void *buffer;
    MPI_Count count;             /* of every block, unless there are `counts` */
    MPI_Datatype type;           /* of every block, unless there are `types` */
    const void *counts, *displs; /* `v` and `w` forms */
    const MPI_Datatype *types;   /* `w` forms, whose displacements are in bytes */
};

/* MPI_Bcast's buffer is `recv`. MPI_Reduce_scatter's counts are `send.counts`. */
struct coll_args {
    struct blocks send, recv;
    MPI_Op op;
    int root;
    MPI_Comm comm;
    MPI_Info info;
};

/* The names of a buffer argument's parameters, NULL for those that the function lacks, and the
 * bytes in an entry of its arrays. */
struct blocks_syntax {
    const char *buffer, *counts, *displs, *types;
    size_t count_width, displ_width;
};

struct coll_function {
    enum pattern pattern;
    enum call_form form;
    enum family family;
    struct blocks_syntax send, recv;
    /* Calls the host MPI's function. A blocking one ignores `request`. */
    int (*host)(const struct coll_args *args, MPI_Request *request);
};

int coll_call(const struct origin *origin, const struct coll_function *function,
              const struct coll_args *args, MPI_Request *request);

/* Describes MPI_Reduce_local: serves it with a kernel if it can, and otherwise stages it. */
void coll_reduce_local(struct call *call, struct buffer_arg in, struct buffer_arg inout, MPI_Op op);

/* Collective over MPI_COMM_WORLD. Call once the job has agreed, after communicator_start. */
void coll_start(void);

/* Collective over a communicator that a blocking call has just made. */
int coll_adopt(struct communicator *comm);

/* The same in two halves, before and after the host's MPI_Comm_idup. Call the second even after an
 * error, with NULL for `comm`. Only then can either wait for a peer. */
struct duplication;
int coll_adopt_begin(MPI_Comm parent, struct duplication **begun);
int coll_adopt_end(const struct origin *origin, struct duplication *duplication,
                   struct communicator *comm, const MPI_Request *request);

/* Call ahead of the host's MPI_Comm_free or MPI_Comm_disconnect. Collectives in delete callbacks
 * are then staged whole, since hosts may run those at different times on different ranks. */
void coll_abandon(MPI_Comm comm);

/* For a blocking call that is collective over `comm`: waits until this rank's earlier collectives
 * there have found their routes. A drain would settle them too, but by giving up on a late peer. */
void coll_settle(MPI_Comm comm);

#endif
