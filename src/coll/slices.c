#include "coll/slices.h"

#include "core/error.h"
#include "datatype/moves.h"

/* Up to here a copy for each slice is cheaper than a kernel, which may cost a switch. */
#define MOST_SEPARATE_COPIES 8

bool slices_want_kernel(int count, struct spot packed, struct stream *stream)
{
    return count > MOST_SEPARATE_COPIES && packed.place != PLACE_PAGEABLE &&
           moves_can_place(stream->context);
}

static bool copy_rectangle(const struct view *view, struct slices slices, struct spot packed,
                           struct stream *stream, bool reads)
{
    struct spot first = {view->contiguous + slices.offset, PLACE_DEVICE};
    return reads ? stream_copy_rows(stream, packed, slices.bytes, first, slices.pitch, slices.bytes,
                                    slices.count)
                 : stream_copy_rows(stream, first, slices.pitch, packed, slices.bytes, slices.bytes,
                                    slices.count);
}

static int copy_slices(const struct view *view, struct slices slices, struct spot packed,
                       struct stream *stream, bool reads)
{
    bool is_plain = view_on_device(view) && !view->mixed;
    if (slices.bytes == slices.pitch)
        slices = (struct slices){slices.offset, slices.bytes * slices.count, 0, 1};
    if (is_plain && slices.count > 1 && view->contiguous &&
        copy_rectangle(view, slices, packed, stream, reads))
        return 0;

    bool by_kernel = is_plain && slices_want_kernel(slices.count, packed, stream);
    struct placement placement, run = placement_of_run(packed.at);
    if (by_kernel)
        TRY(view_place(view, stream, &placement, &by_kernel));
    if (by_kernel) {
        struct moved_rows in_view = {&placement, slices.offset, slices.pitch};
        struct moved_rows in_spot = {&run, 0, slices.bytes};
        return moves_rows(stream, reads ? in_spot : in_view, reads ? in_view : in_spot,
                          slices.bytes, slices.count);
    }
    for (int index = 0; index < slices.count; index++)
        TRY((reads ? view_read : view_write)(view, slices.offset + index * slices.pitch,
                                             slices.bytes, spot_plus(packed, index * slices.bytes),
                                             stream));
    return 0;
}

int slices_read(const struct view *view, struct slices slices, struct spot to,
                struct stream *stream)
{
    return copy_slices(view, slices, to, stream, true);
}

int slices_write(const struct view *view, struct slices slices, struct spot from,
                 struct stream *stream)
{
    return copy_slices(view, slices, from, stream, false);
}
