/* MPI's predefined operations on arrays of a predefined type, wherever the arrays are. Elements lie
 * as in a C array, so pair types have their padding, which kernels leave alone. Any alignment will
 * do. Thread-safe.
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
};

/* Queues one usable kernel that folds the sources from first to last, `count` elements of each from
 * byte `offset` on, and stores the result at that offset of every destination. */
int reduction_launch(struct stream *stream, const struct reduction *reduction,
                     const struct reduce_operands *operands, size_t offset, size_t count);

/* MPI_Reduce_local for a predefined type and spots of any place, after the stream's earlier work.
 * It is queued on `stream` if the kernel can do it, and else done on return by the host MPI, on
 * copies. `stream` may be NULL if both spots are in host memory. */
int reduce_into(struct stream *stream, MPI_Op op, MPI_Datatype type, struct spot inout,
                struct spot in, size_t count);

#endif
