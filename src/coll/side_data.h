/* One side of an owned descriptor, opened: each block is a range of some view's packed bytes. */
#ifndef GPUMPI_COLL_SIDE_DATA_H
#define GPUMPI_COLL_SIDE_DATA_H

#include "coll/collective.h"

/* A zeroed record is closed. */
struct side_data {
    const struct collective *c;
    const struct side *side;
    size_t bytes; /* all that the call touches */
    /* One view covers every block if they have one type and one allocation. Otherwise each has its
     * own, which is closed if the block is empty. */
    struct view *views;
    int view_count;
    /* Private. */
    struct view one, *many;
    MPI_Count lowest; /* the displacement at which `one` begins */
};

struct block_range {
    int view; /* an index into `views` */
    size_t offset, bytes;
};

/* The descriptor must stay where it is. Close the record even after an error; it may then be opened
 * again. */
int side_data_open(struct side_data *data, const struct collective *c, const struct side *side,
                   struct call *call);
void side_data_close(struct side_data *data);

/* Empty for NO_BLOCK and for a block that the call does not touch. */
struct block_range side_data_block(const struct side_data *data, int block);

/* Whether each device view still lies in the allocation that it was opened in. */
bool side_data_is_current(const struct side_data *data);

/* Queues copies between the blocks and `packed`, which holds them end to end. */
int side_data_pack(const struct side_data *data, struct spot packed, struct stream *stream);
int side_data_unpack(const struct side_data *data, struct spot packed, struct stream *stream);

#endif
