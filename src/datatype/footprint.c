#include "datatype/footprint.h"

#include "core/error.h"
#include "datatype/record.h"

int footprint_find(struct datatype *type, MPI_Count count, struct footprint *footprint)
{
    const struct layout *layout = NULL;
    TRY(datatype_layout(type, &layout));
    struct span span = piece_span(layout, layout->one);
    ptrdiff_t bytes = 0;
    ptrdiff_t last = 0;
    /* An extent may be negative. */
    ptrdiff_t *moved = type->extent < 0 ? &span.low : &span.high;
    if (__builtin_mul_overflow(count, type->size, &bytes) ||
        __builtin_mul_overflow(count - 1, type->extent, &last) ||
        __builtin_add_overflow(*moved, last, moved) ||
        __builtin_sub_overflow(span.high, span.low, &last))
        return fail(MPI_ERR_COUNT, "count: %lld of its datatype exceed the address space",
                    (long long)count);
    footprint->span = span;
    footprint->cursor = cursor_at(layout, layout_piece(layout, (size_t)bytes), 0, (size_t)bytes);
    return 0;
}
