/* Queues many copies within device memory in few driver calls, each of which costs as much as
 * moving some MiB. The copies of one batch happen in no particular order.
 *
 *     moves_begin(&moves, stream);
 *     TRY(moves_add(&moves, source, &destination, 1, bytes)); ...
 *     TRY(moves_end(&moves));
 */
#ifndef GPUMPI_DATATYPE_MOVES_H
#define GPUMPI_DATATYPE_MOVES_H

#include "datatype/moves_kernel.h"
#include "datatype/view.h"

struct moves {
    struct stream *stream;
    struct plain_moves plain;
    struct placed_moves placed;
};

void moves_begin(struct moves *moves, struct stream *stream);

/* Copies contiguous bytes to each of the destinations. It does without a kernel if it must. */
int moves_add(struct moves *moves, char *source, char *const *destinations, int count,
              size_t bytes);

/* Copies a range of packed bytes between two buffers of any layout. Unless both are contiguous, it
 * needs moves_can_place to have said yes. */
int moves_add_placed(struct moves *moves, const struct placement *to, size_t to_offset,
                     const struct placement *from, size_t from_offset, size_t bytes);
bool moves_can_place(struct context *context);

/* Queues what is still waiting. */
int moves_end(struct moves *moves);

/* Ranges of a buffer's packed bytes that begin `pitch` apart. */
struct moved_rows {
    const struct placement *placement;
    size_t offset, pitch;
};

/* Queues one kernel that copies `rows` such ranges. It needs moves_can_place to have said yes. */
int moves_rows(struct stream *stream, struct moved_rows to, struct moved_rows from,
               size_t row_bytes, size_t rows);

/* moves_add at once, from device or host memory. */
int moves_fan_out(struct stream *stream, struct spot source, char *const *destinations, int count,
                  size_t bytes);

static inline struct placement placement_of_run(const char *first)
{
    return (struct placement){.origin = (uintptr_t)first, .node = NO_NODE};
}

static inline bool placement_is_run(const struct placement *placement)
{
    return placement->dimension_count == 0 && placement->node == NO_NODE;
}

/* The placement of a view that lies in the stream's context. Clears `*placed` if it needs a table
 * that cannot be had. A table lasts as long as the view's datatype. */
int view_place(const struct view *view, struct stream *stream, struct placement *placement,
               bool *placed);

/* Only the stream given to view_place waits for the table to arrive. Work on any other, in any
 * process, must come after this mark, which mark_join accepts. */
int view_mark_placed(const struct view *view, struct mark *mark);

#endif
