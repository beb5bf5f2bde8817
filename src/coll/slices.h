/* How a chunked collective cuts its blocks, and the copies of one chunk. A chunk holds the same
 * slice of every block, so the copy of a side with a block for each rank is a rectangle.
 */
#ifndef GPUMPI_COLL_SLICES_H
#define GPUMPI_COLL_SLICES_H

#include "datatype/view.h"

/* The bytes of each block that go in one chunk, where the widest side has `blocks` blocks. It is a
 * multiple of every element's size, or the whole block. */
size_t slices_width(size_t block_bytes, int blocks, size_t chunk_size);

/* `count` ranges of `bytes` among a view's packed bytes, the first at `offset`. */
struct slices {
    size_t offset, bytes, pitch;
    int count;
};

/* view_read and view_write for all of them, which lie end to end at the spot. The number of driver
 * calls does not grow with `count`, unless the view has gaps and no kernel can be used. */
int slices_read(const struct view *view, struct slices slices, struct spot to,
                struct stream *stream);
int slices_write(const struct view *view, struct slices slices, struct spot from,
                 struct stream *stream);

#endif
