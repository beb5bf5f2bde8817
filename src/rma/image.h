/* The host image of one device buffer in an access that the host MPI performs. */
#ifndef GPUMPI_RMA_IMAGE_H
#define GPUMPI_RMA_IMAGE_H

#include "datatype/view.h"
#include "rma/rma.h"
#include "staging/pool.h"

/* The owner sets `view`, and takes a `block` of `bytes` once the image is laid out. */
struct image {
    struct view view;
    struct block block;
    size_t bytes;
    size_t fetched; /* of a result: the packed bytes that the target supplies */
    /* If set, the block starts with a C array of these, and the packed bytes come after it. */
    struct datatype *padded;
};

/* Chooses the image's layout, and changes the count and type of `buffer` to describe it. */
int image_lay_out(struct image *image, enum rma_verb verb, struct rma_buffer *buffer);

/* Sets `fetched`. A result buffer may have more room than the target's data needs. */
int image_measure_result(struct image *image, const struct rma_target *target);

/* From the device, and back to it. Both are done on return. */
int image_fill(const struct image *image);
int image_store(struct image *image);

/* A zeroed image is allowed. */
void image_close(struct image *image);

#endif
