/* The host images of one call, and the copies between them and the program's buffers. A set belongs
 * to one call, or to its request, so it needs no lock.
 */
#ifndef GPUMPI_PIPELINE_CALL_IMAGES_H
#define GPUMPI_PIPELINE_CALL_IMAGES_H

#include "pipeline/call.h"
#include "pipeline/request.h"
#include "staging/image.h"

/* A view, and the place of its packed bytes in one of the images. */
struct binding {
    struct view view;
    size_t image, at;
    struct view
        shape; /* if open, the host MPI uses this and the packed bytes are a step on the way */
    enum access access;
    bool is_array; /* read once, when it is described, and left out of the report */
};

struct images {
    struct request request; /* first, so that a request's callbacks find the rest */
    struct binding *bindings;
    size_t binding_count, binding_capacity;
    struct image *images;
    size_t image_count, image_capacity;
    MPI_Datatype *types;
    size_t type_count, type_capacity;
    bool filled;
    bool copied_by_caller; /* Someone else moves the packed bytes to and from the device. */
    struct images *next_spare;
};

/* An empty set, recycled if possible. */
int images_create(const struct origin *origin, struct images **staged);

/* Closes the views and gives back the memory. NULL is allowed. */
void images_release(struct images *staged);

int images_add(struct images *staged, struct context *context, size_t bytes, struct spot *spot);

/* Takes over the type on success. */
int images_add_type(struct images *staged, MPI_Datatype type);

/* Ties a binding to the address `at` in one of the images. Takes over its views on success. */
int images_bind(struct images *staged, const struct binding *binding, const char *at);

/* Checks again which images are pinned, for a set kept from an earlier call. */
void images_refresh(struct images *staged);

/* Queues the downloads of the buffers that are read, once the program's work on them has ended.
 * When they have ended, images_downloaded completes the images. */
int images_download(struct images *staged);
int images_downloaded(struct images *staged);

/* Queues the uploads of the buffers that have all of `access`. */
int images_upload(struct images *staged, enum access access);

/* Sets `*idle` once the queued copies have ended, as they have after an error. */
int images_advance(struct images *staged, bool *idle);

/* Waits for them instead, which the driver notices sooner than a poll does. */
int images_wait(struct images *staged);

/* The same from start to end. images_fill first waits for the program's work on every buffer. */
int images_fill(struct images *staged);
int images_store(struct images *staged, enum access access);

#endif
