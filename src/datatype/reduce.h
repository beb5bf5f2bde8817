/* MPI's predefined operations on arrays of a predefined type, as one kernel. Elements lie as in a C
 * array, so pair types have their padding, which the kernel leaves alone. Any alignment will do.
 * Thread-safe.
 */
#ifndef GPUMPI_DATATYPE_REDUCE_H
#define GPUMPI_DATATYPE_REDUCE_H

#include "core/host.h"
#include "datatype/reduce_args.h"
#include "device/stream.h"

struct reduction {
    enum reduce_operation operation;
    enum reduce_element element;
    size_t size, extent; /* of one element, without and with its padding */
};

/* With one source, this copies bytes to every destination. */
#define REDUCTION_COPY ((struct reduction){REDUCE_BOR, ELEMENT_U8, 1, 1})

/* Whether the kernel knows the pairing. It does not know user operations, derived types, long
 * double, or pairings that MPI leaves undefined: those are for the host MPI to do or to refuse. */
bool reduction_find(MPI_Op op, MPI_Datatype type, struct reduction *reduction);

/* Loads the kernel if need be. False means that the host must do its work. */
bool reduction_is_usable(struct context *context);

/* Each address is device or pinned memory. A destination may be the same array as a source. */
struct reduce_operands {
    char *const *sources;
    char *const *destinations;
    int source_count, destination_count; /* 1 to REDUCE_MAX_OPERANDS */
    /* For a scan, with as many destinations as sources: destination i gets only the fold of sources
     * 0 to i, and may be the same array as source i or i + 1. */
    bool prefixes;
};

/* Queues one usable kernel that folds the sources from first to last, `count` elements of each from
 * byte `offset` on, and stores the result at that offset of every destination. */
int reduction_launch(struct stream *stream, const struct reduction *reduction,
                     const struct reduce_operands *operands, size_t offset, size_t count);

#endif
