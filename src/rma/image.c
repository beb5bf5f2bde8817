#include "rma/image.h"

#include "rma/elements.h"

static size_t element_count(const struct image *image)
{
    return image->view.bytes / image->padded->size;
}

static struct spot packed_part(const struct image *image)
{
    return spot_plus(image->block.spot, image->bytes - image->view.bytes);
}

int image_lay_out(struct image *image, enum rma_verb verb, struct rma_buffer *buffer)
{
    struct datatype *element = NULL;
    image->bytes = image->view.bytes;
    if (verb != RMA_PUT && verb != RMA_GET)
        TRY(elements_type(image->view.type, &element));
    if (!elements_are_padded(element))
        return datatype_gapless(image->view.type, &buffer->type);
    image->padded = element;
    image->bytes += element_count(image) * (size_t)element->extent;
    buffer->count = (MPI_Count)element_count(image);
    buffer->type = element->handle;
    return 0;
}

int image_fill(const struct image *image)
{
    TRY(view_fetch(&image->view, 0, image->view.bytes, packed_part(image)));
    if (!image->padded)
        return 0;
    return elements_pad(image->padded, element_count(image), image->block.spot.at,
                        packed_part(image).at);
}

int image_measure_result(struct image *image, const struct rma_target *target)
{
    struct datatype *type;
    TRY(datatype_get(target->type, &type));
    if (!type || __builtin_mul_overflow(target->count, type->size, &image->fetched) ||
        image->fetched > image->view.bytes)
        image->fetched = image->view.bytes;
    datatype_release(type);
    return 0;
}

int image_store(struct image *image)
{
    pool_refresh(&image->block, image->view.memory.context);
    if (image->padded)
        TRY(elements_pack(image->padded, element_count(image), image->block.spot.at,
                          packed_part(image).at));
    return view_store(&image->view, 0, image->fetched, packed_part(image));
}

void image_close(struct image *image)
{
    pool_give(&image->block, image->bytes);
    view_close(&image->view);
}
