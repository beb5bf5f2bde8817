#include "rma/operand_image.h"

#include "rma/elements.h"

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

int operand_upload(struct operand_image *operand)
{
    struct image_part part = packed_part(operand, operand->fetched);
    char *array = image_at(&operand->image);
    image_recheck(&operand->image);
    if (operand->padded)
        TRY(elements_pack(operand->padded, element_count(operand), array, array + part.at));
    return image_copy(&operand->image, IMAGE_UPLOAD, part);
}

void operand_close(struct operand_image *operand)
{
    image_give(&operand->image);
    view_close(&operand->view);
}
