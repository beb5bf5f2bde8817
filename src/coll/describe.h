/* One description for each collective, shared by its blocking, nonblocking, persistent and
 * large-count forms. After the call, each takes the arguments of the MPI function it is named
 * after. It either stages them (pipeline/call.h) or does the whole call by a faster route.
 */
#ifndef GPUMPI_COLL_DESCRIBE_H
#define GPUMPI_COLL_DESCRIBE_H

#include "coll/collective.h"

/* A buffer argument of a plain, a `v` and a `w` form. */
#define BLOCKS(buffer, n, datatype)                                                                \
    (&(struct blocks){                                                                             \
        .name = #buffer, .pointer = (void **)&(buffer), .count = (n), .type = &(datatype)})
#define BLOCKS_V(buffer, count_array, displ_array, datatype)                                       \
    (&(struct blocks){.name = #buffer,                                                             \
                      .pointer = (void **)&(buffer),                                               \
                      .type = &(datatype),                                                         \
                      .counts = ARRAY_ARG(count_array),                                            \
                      .displs = ARRAY_ARG(displ_array)})
#define BLOCKS_W(buffer, count_array, displ_array, type_array)                                     \
    (&(struct blocks){.name = #buffer,                                                             \
                      .pointer = (void **)&(buffer),                                               \
                      .counts = ARRAY_ARG(count_array),                                            \
                      .displs = ARRAY_ARG(displ_array),                                            \
                      .types = {#type_array, (void **)&(type_array), sizeof(MPI_Datatype)}})

void describe_bcast(struct call *call, struct blocks *buffer, int root, MPI_Comm comm);
void describe_gather(struct call *call, struct blocks *send, struct blocks *recv, int root,
                     MPI_Comm comm);
void describe_scatter(struct call *call, struct blocks *send, struct blocks *recv, int root,
                      MPI_Comm comm);
void describe_allgather(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm);
void describe_alltoall(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm);

void describe_neighbor_allgather(struct call *call, struct blocks *send, struct blocks *recv,
                                 MPI_Comm comm);
void describe_neighbor_alltoall(struct call *call, struct blocks *send, struct blocks *recv,
                                MPI_Comm comm);

void describe_reduce(struct call *call, struct blocks *send, struct blocks *recv, MPI_Op op,
                     int root, MPI_Comm comm);
void describe_allreduce(struct call *call, struct blocks *send, struct blocks *recv, MPI_Op op,
                        MPI_Comm comm);
void describe_reduce_scatter_block(struct call *call, struct blocks *send, struct blocks *recv,
                                   MPI_Op op, MPI_Comm comm);
/* The counts in `send` and `recv` are ignored. */
void describe_reduce_scatter(struct call *call, struct blocks *send, struct blocks *recv,
                             struct array_arg counts, MPI_Op op, MPI_Comm comm);
void describe_scan(struct call *call, struct blocks *send, struct blocks *recv);
void describe_exscan(struct call *call, struct blocks *send, struct blocks *recv, MPI_Comm comm);
void describe_reduce_local(struct call *call, struct blocks *in, struct blocks *inout, MPI_Op op);

#endif
