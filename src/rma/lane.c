#include "rma/lane.h"

#include "core/error.h"
#include "core/sizes.h"

enum {
    MOST_ON_LOAN = 4 << 20,
    SPARE_LOANS = 4,
    MOST_TO_BOUNCE = 2 << 20 /* between two waits: about as slow as one process switch */
};

int lane_follow_user_work(struct lane *lane)
{
    struct mark mark;
    TRY(mark_user_work(lane->stream->context, &mark));
    int error = stream_follow(lane->stream, &mark);
    mark_drop(&mark);
    return error;
}

int lane_wait(struct lane *lane)
{
    if (!lane->busy)
        return 0;
    lane->busy = false;
    return stream_finish(lane->stream);
}

int lane_finish(struct lane *lane)
{
    int error = lane_wait(lane);
    while (lane->loan_count > 0) {
        struct loan *loan = &lane->loans[--lane->loan_count];
        if (loan->block.spot.at)
            pool_give(&loan->block, loan->bytes);
        if (loan->device.at)
            heap_give(&loan->device);
        datatype_release(loan->type);
    }
    lane->loan_bytes = 0;
    return error;
}

int lane_make_room(struct lane *lane)
{
    bool full = lane->loan_count > LANE_LOANS - SPARE_LOANS || lane->loan_bytes >= MOST_ON_LOAN;
    return full ? lane_finish(lane) : 0;
}

static void add_loan(struct lane *lane, struct loan loan)
{
    lane->loans[lane->loan_count++] = loan;
    lane->loan_bytes += loan.bytes;
}

int lane_borrow_host(struct lane *lane, size_t bytes, struct spot *spot)
{
    struct loan loan = {.bytes = bytes};
    TRY(pool_take(lane->stream->context, bytes, &loan.block));
    add_loan(lane, loan);
    *spot = loan.block.spot;
    return 0;
}

bool lane_borrow_device(struct lane *lane, size_t bytes, struct spot *spot)
{
    struct loan loan = {.bytes = bytes};
    if (!heap_take(lane->stream->context, bytes, &loan.device))
        return false;
    add_loan(lane, loan);
    *spot = (struct spot){loan.device.at, PLACE_DEVICE};
    return true;
}

bool lane_reaches(const struct lane *lane, const struct view *view)
{
    return view_on_device(view) && !view->mixed && view->memory.context == lane->stream->context;
}

int lane_read(struct lane *lane, const struct view *view, size_t offset, size_t bytes,
              struct spot to)
{
    if (!lane_reaches(lane, view))
        return view_fetch(view, offset, bytes, to);
    lane->busy = true;
    return view_read(view, offset, bytes, to, lane->stream);
}

int lane_write(struct lane *lane, const struct view *view, size_t offset, size_t bytes,
               struct spot from)
{
    if (!lane_reaches(lane, view))
        return view_store(view, offset, bytes, from);
    lane->busy = true;
    return view_write(view, offset, bytes, from, lane->stream);
}

static int copy_through_host(struct lane *lane, const struct view *to, const struct view *from)
{
    for (size_t done = 0; done < from->bytes; done += LANE_HOST_PIECE) {
        size_t bytes = smaller(from->bytes - done, LANE_HOST_PIECE);
        struct spot piece;
        TRY(lane_make_room(lane));
        TRY(lane_borrow_host(lane, bytes, &piece));
        TRY(lane_read(lane, from, done, bytes, piece));
        bool cpu_may_read_it =
            !lane_reaches(lane, to) || !to->contiguous || piece.place != PLACE_PINNED;
        if (cpu_may_read_it && lane_reaches(lane, from))
            TRY(lane_wait(lane));
        TRY(lane_write(lane, to, done, bytes, piece));
    }
    return 0;
}

static int copy_on_device(struct lane *lane, const struct view *to, const struct view *from)
{
    if (from->contiguous)
        return lane_write(lane, to, 0, from->bytes, (struct spot){from->contiguous, PLACE_DEVICE});
    if (to->contiguous)
        return lane_read(lane, from, 0, from->bytes, (struct spot){to->contiguous, PLACE_DEVICE});

    size_t room = smaller(from->bytes, LANE_DEVICE_PIECE);
    struct spot piece;
    TRY(lane_make_room(lane));
    if (!lane_borrow_device(lane, room, &piece))
        return copy_through_host(lane, to, from);
    for (size_t done = 0; done < from->bytes; done += room) {
        size_t bytes = smaller(from->bytes - done, room);
        TRY(lane_read(lane, from, done, bytes, piece));
        TRY(lane_write(lane, to, done, bytes, piece));
    }
    return 0;
}

/* A queued kernel reads the type's layout, and the program may free the type at once. */
static void keep_layout(struct lane *lane, const struct view *view)
{
    if (view->contiguous || !lane->busy)
        return;
    datatype_hold(view->type);
    add_loan(lane, (struct loan){.type = view->type});
}

/* On a GPU that processes share, a copy within the device waits for a process switch if another
 * used it last. A download and an upload never do, and for a small copy cost no more. */
static bool is_worth_bouncing(const struct lane *lane, size_t bytes)
{
    if (bytes <= LANE_SMALL_COPY)
        return lane->gpu_is_shared;
    return lane->contested && bytes <= LANE_HOST_PIECE &&
           lane->loan_bytes + bytes <= MOST_TO_BOUNCE;
}

int lane_copy(struct lane *lane, const struct view *to, const struct view *from)
{
    if (from->bytes == 0)
        return 0;
    bool bounces = to->contiguous && from->contiguous && is_worth_bouncing(lane, from->bytes);
    if (lane_reaches(lane, to) && lane_reaches(lane, from) && !bounces)
        TRY(copy_on_device(lane, to, from));
    else
        TRY(copy_through_host(lane, to, from));
    if (to->contiguous && from->contiguous)
        return 0;
    TRY(lane_make_room(lane));
    keep_layout(lane, to);
    keep_layout(lane, from);
    return 0;
}
