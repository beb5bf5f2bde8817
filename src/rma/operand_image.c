#include "rma/operand_image.h"

#include <string.h>

#include "datatype/grow.h"
#include "rma/relocate.h"

static size_t element_count(const struct operand_image *operand)
{
    return operand->view.bytes / operand->padded->size;
}

static struct image_part packed_part(const struct operand_image *operand, size_t bytes)
{
    return (struct image_part){&operand->view, 0, bytes, operand->bytes - operand->view.bytes};
}

int operand_lay_out(struct operand_image *operand, enum rma_verb verb, struct rma_buffer *buffer)
{
    struct datatype *element = NULL;
    operand->bytes = operand->view.bytes;
    if (verb != RMA_PUT && verb != RMA_GET)
        TRY(elements_type(operand->view.type, &element));
    if (!elements_are_padded(element))
        return datatype_gapless(operand->view.type, &buffer->type);
    operand->padded = element;
    operand->bytes += element_count(operand) * (size_t)element->extent;
    buffer->count = (MPI_Count)element_count(operand);
    buffer->type = element->handle;
    return 0;
}

int operand_start_download(struct operand_image *operand)
{
    if (!image_exists(&operand->image))
        return 0;
    return image_queue(&operand->image, IMAGE_DOWNLOAD, packed_part(operand, operand->view.bytes));
}

int operand_end_download(struct operand_image *operand)
{
    char *array = image_at(&operand->image);
    TRY(image_wait(&operand->image));
    if (!array || !operand->padded)
        return 0;
    return elements_pad(operand->padded, element_count(operand), array,
                        array + packed_part(operand, 0).at);
}

int operand_measure_result(struct operand_image *operand, const struct rma_target *target)
{
    struct datatype *type;
    TRY(datatype_get(target->type, &type));
    if (!type || __builtin_mul_overflow(target->count, type->size, &operand->fetched) ||
        operand->fetched > operand->view.bytes)
        operand->fetched = operand->view.bytes;
    datatype_release(type);
    return 0;
}

struct result_split {
    struct operand_image *operand;
    struct exposure *exposure;
};

static int keep_for_upload(struct operand_image *operand, size_t packed, size_t bytes)
{
    size_t count = operand->in_image_count;
    if (!bytes)
        return 0;
    TRY(grow((void *)&operand->in_image, &operand->in_image_capacity, count,
             sizeof *operand->in_image));
    struct byte_range *ranges = operand->in_image;
    if (count && (size_t)ranges[count - 1].first + ranges[count - 1].bytes == packed)
        ranges[count - 1].bytes += bytes;
    else
        ranges[operand->in_image_count++] = (struct byte_range){(MPI_Aint)packed, bytes};
    return 0;
}

/* The packed bytes that come before an offset in an element. Only a pair can have a gap, and that
 * comes before its int. */
static size_t packed_before(const struct datatype *element, size_t offset)
{
    size_t gap = (size_t)element->true_extent - element->size;
    return offset - smaller(gap, offset - smaller(offset, element->size - sizeof(int)));
}

/* The host MPI must write a number in one piece, so all of it goes to the shadow and its margin.
 * Only what lies outside is uploaded, since the rest may have other ranks' updates by then. */
static int place_across_edge(struct operand_image *operand, const struct datatype *element,
                             const struct region *shadowed, size_t packed, char *in_image,
                             struct byte_range *part)
{
    part->bytes = (size_t)element->true_extent;
    struct byte_range inside = byte_range_overlap(shadowed->range, *part);
    size_t first = packed_before(element, (size_t)(inside.first - part->first));
    size_t end = packed_before(element, (size_t)(byte_range_end(inside) - part->first));
    part->first = region_redirect(shadowed, part->first);
    TRY(grow((void *)&operand->edges, &operand->edge_capacity, operand->edge_count,
             sizeof *operand->edges));
    operand->edges[operand->edge_count++] =
        (struct edge_element){in_image, (const char *)part->first, part->bytes};
    TRY(keep_for_upload(operand, packed, first));
    return keep_for_upload(operand, packed + end, element->size - end);
}

static int place_result_part(const struct relocation *relocation, size_t packed,
                             struct byte_range *part)
{
    const struct result_split *split = relocation->user;
    const struct datatype *element = relocation->element;
    size_t one = (size_t)element->true_extent, elements = part->bytes / one;
    char *at = image_at(&split->operand->image) + packed / element->size * (size_t)element->extent;
    struct region next;
    if (exposure_find_shadow(split->exposure, *part, &next)) {
        size_t reach = relocation_reach(relocation, *part, next.range);
        if (reach) {
            *part = (struct byte_range){region_redirect(&next, part->first), reach};
            return 0;
        }
        elements = (size_t)(byte_range_overlap(next.range, *part).first - part->first) / one;
        if (!elements)
            return place_across_edge(split->operand, element, &next, packed, at, part);
    }
    *part = (struct byte_range){(MPI_Aint)at, elements * one};
    return keep_for_upload(split->operand, packed, elements * element->size);
}

/* An erroneous accumulate is left as it is, for the host MPI to refuse. */
int operand_split_result(struct operand_image *operand, enum rma_verb verb,
                         struct exposure *exposure, struct rma_buffer *buffer)
{
    const struct view *view = &operand->view;
    struct relocation relocation = {.type = view->type,
                                    .count = view->count,
                                    .address = (MPI_Aint)view->base,
                                    .bytes = operand->fetched,
                                    .place = place_result_part,
                                    .user = &(struct result_split){operand, exposure}};
    MPI_Aint address;
    TRY(verb == RMA_GET ? datatype_get(MPI_BYTE, &relocation.element)
                        : elements_type(view->type, &relocation.element));
    if (!relocation.element || operand->fetched % relocation.element->size != 0)
        return 0;
    TRY(relocate(&relocation, &address, &operand->split_type));
    bool is_atomic = verb == RMA_FETCH_AND_OP || verb == RMA_COMPARE_AND_SWAP;
    *buffer = (struct rma_buffer){buffer->name, (void *)address, 1,
                                  is_atomic ? buffer->type : operand->split_type->handle};
    return 0;
}

int operand_upload(struct operand_image *operand)
{
    struct image_part part = packed_part(operand, operand->fetched);
    char *array = image_at(&operand->image);
    image_recheck(&operand->image);
    for (size_t index = 0; index < operand->edge_count; index++) {
        const struct edge_element *edge = &operand->edges[index];
        memcpy(edge->in_image, edge->in_shadow, edge->bytes);
    }
    if (operand->padded)
        TRY(elements_pack(operand->padded, element_count(operand), array, array + part.at));
    if (!operand->split_type)
        return image_copy(&operand->image, IMAGE_UPLOAD, part);
    for (size_t index = 0; index < operand->in_image_count; index++) {
        size_t first = (size_t)operand->in_image[index].first;
        TRY(image_copy(&operand->image, IMAGE_UPLOAD,
                       (struct image_part){part.view, first, operand->in_image[index].bytes,
                                           part.at + first}));
    }
    return 0;
}

void operand_close(struct operand_image *operand)
{
    image_give(&operand->image);
    view_close(&operand->view);
    datatype_release(operand->split_type);
    free(operand->in_image);
    free(operand->edges);
}
