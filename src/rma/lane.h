/* The GPU work of one window's direct accesses, in order on one stream, and what that work has
 * borrowed. The caller does the locking, and orders it after the program's work.
 */
#ifndef GPUMPI_RMA_LANE_H
#define GPUMPI_RMA_LANE_H

#include "datatype/view.h"
#include "device/heap.h"
#include "staging/pool.h"

enum {
    LANE_LOANS = 128,
    LANE_SMALL_COPY = 32 << 10,  /* `contested` does not matter up to this size */
    LANE_HOST_PIECE = 1 << 20,   /* the most that goes through host memory at a time */
    LANE_DEVICE_PIECE = 16 << 20 /* likewise through device memory */
};

/* One of three things that must last until the stream's work has ended. */
struct loan {
    struct block block;
    struct heap_block device;
    struct datatype *type;
    size_t bytes;
};

/* Set the first two fields and zero the rest. */
struct lane {
    struct stream *stream;
    bool gpu_is_shared; /* with another rank of the window, as far as is known */
    bool contested;     /* Such a rank has made copies lately too. */
    bool busy;
    int loan_count;
    size_t loan_bytes;
    struct loan loans[LANE_LOANS];
};

/* Waits for the queued work and returns the loans. */
int lane_finish(struct lane *lane);

/* Makes later work wait on the GPU for the program's own, as GPUMPI_SYNC says. */
int lane_follow_user_work(struct lane *lane);

/* Waits for the queued work and keeps the loans. */
int lane_wait(struct lane *lane);

/* Finishes if much is on loan. Afterwards at least four things can be borrowed. */
int lane_make_room(struct lane *lane);

/* Memory that lasts until the next lane_finish or lane_make_room. */
int lane_borrow_host(struct lane *lane, size_t bytes, struct spot *spot);
bool lane_borrow_device(struct lane *lane, size_t bytes, struct spot *spot);

/* Whether the stream can do all the work on the view. */
bool lane_reaches(const struct lane *lane, const struct view *view);

/* view_read and view_write, queued if the lane reaches the view. Otherwise they are done on return,
 * and the spot must be in host memory that no queued work writes. */
int lane_read(struct lane *lane, const struct view *view, size_t offset, size_t bytes,
              struct spot to);
int lane_write(struct lane *lane, const struct view *view, size_t offset, size_t bytes,
               struct spot from);

/* Starts copying all of `from` to the start of `to`. The views may be closed on return. */
int lane_copy(struct lane *lane, const struct view *to, const struct view *from);

#endif
