/* How a chunked collective cuts its blocks, and the copies of one chunk. A chunk holds the same
 * slice of every block, so the copy of a side with a block for each rank is a rectangle.
 */
#ifndef GPUMPI_COLL_SLICES_H
#define GPUMPI_COLL_SLICES_H

#include "core/sizes.h"
#include "datatype/view.h"

enum {
    SLICE_GRAIN = 1 << 10, /* a multiple of the size of every element but a packed pair */
    /* A slice is a message, and narrower ones cost a network more than their memory saves. */
    NARROWEST_SLICE = 16 << 10
};

static inline size_t slices_narrowest(size_t chunk_size)
{
    return smaller(NARROWEST_SLICE, chunk_size) / SLICE_GRAIN * SLICE_GRAIN;
}

/* The bytes of each block that go in one chunk, where the widest side has `blocks` blocks. It is a
 * multiple of SLICE_GRAIN, or the whole block. */
static inline size_t slices_width(size_t block_bytes, int blocks, size_t chunk_size)
{
    enum {
        /* A call of a few chunks' worth is cut finer, so that its copies overlap its messages. */
        FEWEST_CHUNKS = 4,
        SMALLEST_CHUNK = 256 << 10
    };
    size_t grains =
        (block_bytes + (size_t)FEWEST_CHUNKS * SLICE_GRAIN - 1) / FEWEST_CHUNKS / SLICE_GRAIN;
    size_t chunk = larger(grains * SLICE_GRAIN * blocks, SMALLEST_CHUNK);
    size_t width = larger(smaller(chunk, chunk_size) / blocks, slices_narrowest(chunk_size));
    return smaller(width / SLICE_GRAIN * SLICE_GRAIN, block_bytes);
}

/* `count` ranges of `bytes` among a view's packed bytes, the first at `offset`. */
struct slices {
    size_t offset, bytes, pitch;
    int count;
};

/* Whether one launch should copy so many slices to or from the spot. */
bool slices_want_kernel(int count, struct spot packed, struct stream *stream);

/* view_read and view_write for all of them, which lie end to end at the spot. The number of driver
 * calls does not grow with `count`, unless the view has gaps and no kernel can be used. */
int slices_read(const struct view *view, struct slices slices, struct spot to,
                struct stream *stream);
int slices_write(const struct view *view, struct slices slices, struct spot from,
                 struct stream *stream);

#endif
