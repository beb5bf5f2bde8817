/* What a stream's proxy runs for MPIX_Allreduce_enqueue. */
#ifndef GPUMPI_INTERCEPT_ALLREDUCE_H
#define GPUMPI_INTERCEPT_ALLREDUCE_H

#include "enqueue/enqueue.h"

/* Goes through gpumpi's own wrapper, and so takes the route that an ordinary call would. */
static inline int allreduce_as_exported(const struct allreduce_args *args)
{
#ifdef HOST_HAS_Allreduce_c
    /* On a host from before MPI 4 this name is withdrawn, and counts fit an int. */
    if (args->count != (int)args->count)
        return PMPI_Allreduce_c(args->send, args->receive, args->count, args->type, args->op,
                                args->comm);
#endif
    return PMPI_Allreduce(args->send, args->receive, (int)args->count, args->type, args->op,
                          args->comm);
}

#endif
