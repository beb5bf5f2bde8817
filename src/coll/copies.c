#include "coll/copies.h"

#include "core/error.h"
#include "core/sizes.h"
#include "datatype/reduce.h"

DEFINE_KERNEL(copy_kernel, "src/coll/copy_kernel.fatbin", "gpumpi_copy_list");

enum {
    MOST_LISTED_BYTES = 4 << 20 /* Above this, a call of its own costs less than the copy. */
};

int copies_fan_out(struct stream *stream, struct spot source, char *const *destinations, int count,
                   size_t bytes)
{
    uintptr_t address_bits = (uintptr_t)source.at;
    for (int i = 0; i < count; i++)
        address_bits |= (uintptr_t)destinations[i];
    /* The kernel reads the source once, but the driver's copies are better at odd addresses. */
    if (count > 1 && address_bits % REDUCE_VECTOR_BYTES == 0 &&
        reduction_is_usable(stream->context))
        return reduction_launch(stream, &REDUCTION_COPY,
                                &(struct reduce_operands){&source.at, destinations, 1, count}, 0,
                                bytes);
    for (int i = 0; i < count; i++)
        TRY(stream_copy(stream, (struct spot){destinations[i], PLACE_DEVICE}, source, bytes));
    return 0;
}

int copies_flush(struct copies *copies)
{
    struct copy_args *waiting = &copies->waiting;
    int error =
        stream_launch(copies->stream, &copy_kernel, waiting->count * waiting->longest, waiting);
    waiting->count = waiting->longest = 0;
    return error;
}

int copies_add(struct copies *copies, char *source, char *const *destinations, int count,
               size_t bytes)
{
    struct copy_args *waiting = &copies->waiting;
    if (bytes * count > MOST_LISTED_BYTES ||
        !kernel_is_usable(copies->stream->context, &copy_kernel))
        return copies_fan_out(copies->stream, (struct spot){source, PLACE_DEVICE}, destinations,
                              count, bytes);
    for (int i = 0; i < count; i++) {
        if (waiting->count == COPY_LIST_LENGTH)
            TRY(copies_flush(copies));
        waiting->copies[waiting->count++] = (struct listed_copy){destinations[i], source, bytes};
        size_t items = (bytes + COPY_ITEM_BYTES - 1) / COPY_ITEM_BYTES;
        waiting->longest = larger(items, waiting->longest);
    }
    return 0;
}
