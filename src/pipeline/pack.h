/* Describes MPI_Pack, MPI_Unpack and their external forms, with either side in any memory. */
#ifndef GPUMPI_PIPELINE_PACK_H
#define GPUMPI_PIPELINE_PACK_H

#include "pipeline/call.h"

/* The side that holds packed bytes. */
struct packed_arg {
    const char *name;
    void **pointer;
    MPI_Count size;
    struct array_arg position;
};

#define PACKED_ARG(buffer, size, position)                                                         \
    ((struct packed_arg){#buffer, (void **)&(buffer), (size), ARRAY_ARG(position)})

/* `access` is what the call does to `data`: MPI_Pack reads it and MPI_Unpack writes it. */
void describe_pack(struct call *call, struct buffer_arg data, enum access access,
                   struct packed_arg packed);

void describe_pack_external(struct call *call, const char *representation, struct buffer_arg data,
                            enum access access, struct packed_arg packed);

#endif
