/* The host images of one operation, and the copies between them and the program's buffers.
 * Private to call.c. A set belongs to one call, or to its request, so it needs no lock.
 */
#ifndef GPUMPI_PIPELINE_CALL_IMAGES_H
#define GPUMPI_PIPELINE_CALL_IMAGES_H

#include "pipeline/call.h"
#include "pipeline/request.h"
#include "staging/pool.h"

struct binding {
    struct view view;
    struct spot image;
    struct view shape; /* if open, the host MPI uses this and `image` is a step on the way */
    enum access access;
    bool is_array; /* read once, when it is described, and left out of the report */
};

struct scratch {
    struct block block;
    struct context *context;
    size_t bytes;
};

struct staged {
    struct request request; /* first, so that a request's callbacks find the rest */
    struct binding *bindings;
    size_t binding_count, binding_capacity;
    struct scratch *scratch;
    size_t scratch_count, scratch_capacity;
    MPI_Datatype *types;
    size_t type_count, type_capacity;
    bool filled;
    struct staged *next_spare;
};

/* An empty set, recycled if possible. */
int images_create(const struct origin *origin, struct staged **staged);

/* Closes the views and gives back the memory. NULL is allowed. */
void images_release(struct staged *staged);

int images_add_scratch(struct staged *staged, struct context *context, size_t bytes,
                       struct spot *spot);

/* Takes over the type on success. */
int images_add_type(struct staged *staged, MPI_Datatype type);

/* An address with its place, which is pinned if it lies in pinned scratch memory. */
struct spot images_spot(const struct staged *staged, char *at);

/* Takes over the binding's views on success. */
int images_add_binding(struct staged *staged, const struct binding *binding);

/* Checks again which images are pinned, for a set kept from an earlier call. */
void images_refresh(struct staged *staged);

/* Waits for the program's work on every buffer, then copies out those that are read. */
int images_fill(struct staged *staged);

/* Copies back the images that have all of `access`. The data is on the device on return. */
int images_store(struct staged *staged, enum access access);

#endif
