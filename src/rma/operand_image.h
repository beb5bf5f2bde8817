/* The host image of one device buffer in an access that the host MPI performs. */
#ifndef GPUMPI_RMA_OPERAND_IMAGE_H
#define GPUMPI_RMA_OPERAND_IMAGE_H

#include "rma/exposure.h"
#include "staging/image.h"

/* The owner sets `view`, and takes an `image` of `bytes` once it is laid out. */
struct operand_image {
    struct view view;
    struct image image;
    size_t bytes;
    size_t fetched; /* of a result: the packed bytes that the target supplies */
    /* If set, the image starts with a C array of these, and the packed bytes come after it. */
    struct datatype *padded;
    /* Of a result that is split: the host's type, and the packed bytes that go to the image. */
    struct datatype *split_type;
    struct byte_range *in_image;
    size_t in_image_count, in_image_capacity;
    /* Its elements that lie across the edge of a shadow, and get to the image from there. */
    struct edge_element {
        char *in_image;
        const char *in_shadow;
        size_t bytes;
    } * edges;
    size_t edge_count, edge_capacity;
};

/* Chooses the image's layout, and changes the count and type of `buffer` to describe it. */
int operand_lay_out(struct operand_image *operand, enum rma_verb verb, struct rma_buffer *buffer);

/* Sets `fetched`. A result buffer may have more room than the target's data needs. */
int operand_measure_result(struct operand_image *operand, const struct rma_target *target);

/* Changes `buffer` so that the host MPI writes each part of a result to a shadow of the exposure
 * if it lies in one, and otherwise to the image, which has been taken. */
int operand_split_result(struct operand_image *operand, enum rma_verb verb,
                         struct exposure *exposure, struct rma_buffer *buffer);

/* The two halves of a download. They do nothing without an image. */
int operand_start_download(struct operand_image *operand);
int operand_end_download(struct operand_image *operand);

/* Done on return. */
int operand_upload(struct operand_image *operand);

/* A zeroed one is allowed. */
void operand_close(struct operand_image *operand);

#endif
