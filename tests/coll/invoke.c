/* The MPI function for each collective and form. */
#include "trial.h"

#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

#if MPI_VERSION >= 4
#define LARGE(function) function##_c
#define LARGE_INIT(name) MPI_##name##_init_c
#else
#define LARGE(function) function
#define LARGE_INIT(name) INIT(name)
#endif

#define IN_FORM(name, nonblocking, ...)                                                            \
    switch (trial->form) {                                                                         \
    case BLOCKING:                                                                                 \
        return MPI_##name(__VA_ARGS__, trial->comm);                                               \
    case NONBLOCKING:                                                                              \
        return MPI_##nonblocking(__VA_ARGS__, trial->comm, request);                               \
    case PERSISTENT:                                                                               \
        return INIT(name)(__VA_ARGS__, trial->comm, MPI_INFO_NULL, request);                       \
    case BLOCKING_LARGE:                                                                           \
        return LARGE(MPI_##name)(__VA_ARGS__, trial->comm);                                        \
    case NONBLOCKING_LARGE:                                                                        \
        return LARGE(MPI_##nonblocking)(__VA_ARGS__, trial->comm, request);                        \
    default:                                                                                       \
        return LARGE_INIT(name)(__VA_ARGS__, trial->comm, MPI_INFO_NULL, request);                 \
    }

#define PLAIN(a) (a)->buffer, (a)->count, (a)->type
#define V(a) (a)->buffer, (a)->counts, (a)->displs, (a)->type
#define W(a) (a)->buffer, (a)->counts, (a)->displs, (a)->types
#define OPERANDS(count) send->buffer, recv->buffer, count, send->type, op

int trial_invoke(const struct trial *trial, const struct argument *send,
                 const struct argument *recv, MPI_Op op, MPI_Request *request)
{
    switch (trial->collective) {
    case BCAST:
        IN_FORM(Bcast, Ibcast, PLAIN(recv), trial->root)
    case GATHER:
        IN_FORM(Gather, Igather, PLAIN(send), PLAIN(recv), trial->root)
    case GATHERV:
        IN_FORM(Gatherv, Igatherv, PLAIN(send), V(recv), trial->root)
    case SCATTER:
        IN_FORM(Scatter, Iscatter, PLAIN(send), PLAIN(recv), trial->root)
    case SCATTERV:
        IN_FORM(Scatterv, Iscatterv, V(send), PLAIN(recv), trial->root)
    case ALLGATHER:
        IN_FORM(Allgather, Iallgather, PLAIN(send), PLAIN(recv))
    case ALLGATHERV:
        IN_FORM(Allgatherv, Iallgatherv, PLAIN(send), V(recv))
    case ALLTOALL:
        IN_FORM(Alltoall, Ialltoall, PLAIN(send), PLAIN(recv))
    case ALLTOALLV:
        IN_FORM(Alltoallv, Ialltoallv, V(send), V(recv))
    case ALLTOALLW:
        IN_FORM(Alltoallw, Ialltoallw, W(send), W(recv))
    case REDUCE:
        IN_FORM(Reduce, Ireduce, OPERANDS(recv->count), trial->root)
    case ALLREDUCE:
        IN_FORM(Allreduce, Iallreduce, OPERANDS(recv->count))
    case REDUCE_SCATTER_BLOCK:
        IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, OPERANDS(recv->count))
    case REDUCE_SCATTER:
        IN_FORM(Reduce_scatter, Ireduce_scatter, OPERANDS(send->counts))
    case SCAN:
        IN_FORM(Scan, Iscan, OPERANDS(recv->count))
    case EXSCAN:
        IN_FORM(Exscan, Iexscan, OPERANDS(recv->count))
    case NEIGHBOR_ALLGATHER:
        IN_FORM(Neighbor_allgather, Ineighbor_allgather, PLAIN(send), PLAIN(recv))
    case NEIGHBOR_ALLGATHERV:
        IN_FORM(Neighbor_allgatherv, Ineighbor_allgatherv, PLAIN(send), V(recv))
    case NEIGHBOR_ALLTOALL:
        IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, PLAIN(send), PLAIN(recv))
    case NEIGHBOR_ALLTOALLV:
        IN_FORM(Neighbor_alltoallv, Ineighbor_alltoallv, V(send), V(recv))
    default:
        IN_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, W(send), W(recv))
    }
}
