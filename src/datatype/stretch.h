/* Cuts a view into stretches: ranges of packed bytes that lie in one allocation. */
#ifndef GPUMPI_DATATYPE_STRETCH_H
#define GPUMPI_DATATYPE_STRETCH_H

#include "datatype/layout.h"
#include "datatype/view.h"

struct stretch {
    char *first;
    size_t bytes;
    struct memory memory;
    bool splits_run; /* The bytes after it are adjacent, but in another allocation. */
};

/* The stretch that starts at packed byte `offset` of a view that is not contiguous. Pass the
 * previous stretch, or a zeroed one: its memory often spares a question to the driver. A block that
 * runs past its allocation is MPI_ERR_BUFFER. */
int stretch_at(const struct view *view, const char *name, size_t offset, struct stretch *stretch);

/* The layout of an open view that is not contiguous. */
static inline const struct layout *view_layout(const struct view *view)
{
    return atomic_load(&view->type->layout);
}

static inline struct piece view_piece(const struct view *view)
{
    return layout_piece(view_layout(view), view->bytes);
}

#endif
