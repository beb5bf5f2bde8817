#include "datatype/moves.h"

#include "core/error.h"
#include "core/sizes.h"
#include "datatype/reduce.h"

DEFINE_KERNEL(plain_kernel, "src/datatype/moves_kernel.fatbin", "gpumpi_plain_moves");
DEFINE_KERNEL(placed_kernel, "src/datatype/moves_kernel.fatbin", "gpumpi_placed_moves");

enum {
    MOST_LISTED_BYTES = 4 << 20 /* Above this, a call of its own costs less than the copy. */
};

void moves_begin(struct moves *moves, struct stream *stream)
{
    moves->stream = stream;
    moves->plain.gate = moves->placed.gate = stream->gate;
    moves->plain.count = moves->plain.longest = 0;
    moves->placed.count = moves->placed.longest = 0;
}

int moves_fan_out(struct stream *stream, struct spot source, char *const *destinations, int count,
                  size_t bytes)
{
    uintptr_t address_bits = (uintptr_t)source.at;
    for (int i = 0; i < count; i++)
        address_bits |= (uintptr_t)destinations[i];
    /* The kernel reads the source once, but the driver's copies are better at odd addresses. They
     * heed no gate. */
    if (stream->gate || (count > 1 && address_bits % REDUCE_VECTOR_BYTES == 0 &&
                         source.place != PLACE_PAGEABLE && reduction_is_usable(stream->context)))
        return reduction_launch(
            stream, &REDUCTION_COPY,
            &(struct reduce_operands){&source.at, destinations, 1, count, false}, 0, bytes);
    for (int i = 0; i < count; i++)
        TRY(stream_copy(stream, (struct spot){destinations[i], PLACE_DEVICE}, source, bytes));
    return 0;
}

static int launch_plain(struct moves *moves)
{
    struct plain_moves *plain = &moves->plain;
    int error = stream_launch(moves->stream, &plain_kernel, plain->count * plain->longest, plain);
    plain->count = plain->longest = 0;
    return error;
}

static int launch_placed(struct moves *moves)
{
    struct placed_moves *placed = &moves->placed;
    int error = stream_launch(moves->stream, &placed_kernel, placed->longest, placed);
    placed->count = placed->longest = 0;
    return error;
}

int moves_add(struct moves *moves, char *source, char *const *destinations, int count, size_t bytes)
{
    struct plain_moves *plain = &moves->plain;
    if (bytes * count > MOST_LISTED_BYTES ||
        !kernel_is_usable(moves->stream->context, &plain_kernel))
        return moves_fan_out(moves->stream, (struct spot){source, PLACE_DEVICE}, destinations,
                             count, bytes);
    for (int i = 0; i < count; i++) {
        if (plain->count == PLAIN_MOVES)
            TRY(launch_plain(moves));
        plain->list[plain->count++] = (struct plain_move){destinations[i], source, bytes};
        plain->longest = larger((bytes + PLAIN_ITEM_BYTES - 1) / PLAIN_ITEM_BYTES, plain->longest);
    }
    return 0;
}

bool moves_can_place(struct context *context)
{
    return kernel_is_usable(context, &placed_kernel);
}

static size_t grain_of(struct moved_rows rows)
{
    return rows.placement->grain | rows.placement->origin | rows.offset | rows.pitch;
}

static void add_rows(struct placed_moves *placed, struct moved_rows to, struct moved_rows from,
                     size_t row_bytes, size_t rows)
{
    size_t grain = grain_of(to) | grain_of(from) | row_bytes | PLACEMENT_WIDEST_UNIT;
    size_t width = (size_t)1 << __builtin_ctzl(grain), units = rows * row_bytes / width;
    placed->list[placed->count++] =
        (struct placed_move){.to = *to.placement,
                             .from = *from.placement,
                             .to_offset = to.offset,
                             .from_offset = from.offset,
                             .units = units,
                             .width = width,
                             .row_units = rows > 1 ? row_bytes / width : 0,
                             .to_skip = to.pitch - row_bytes,
                             .from_skip = from.pitch - row_bytes};
    placed->longest = larger(units, placed->longest);
}

int moves_add_placed(struct moves *moves, const struct placement *to, size_t to_offset,
                     const struct placement *from, size_t from_offset, size_t bytes)
{
    struct placed_moves *placed = &moves->placed;
    if (placement_is_run(to) && placement_is_run(from))
        return moves_add(moves, (char *)from->origin + from_offset,
                         &(char *){(char *)to->origin + to_offset}, 1, bytes);
    if (placed->count == PLACED_MOVES)
        TRY(launch_placed(moves));
    add_rows(placed, (struct moved_rows){to, to_offset, bytes},
             (struct moved_rows){from, from_offset, bytes}, bytes, 1);
    return 0;
}

int moves_rows(struct stream *stream, struct moved_rows to, struct moved_rows from,
               size_t row_bytes, size_t rows)
{
    struct moves moves;
    moves_begin(&moves, stream);
    add_rows(&moves.placed, to, from, row_bytes, rows);
    return launch_placed(&moves);
}

int moves_end(struct moves *moves)
{
    TRY(launch_plain(moves));
    return launch_placed(moves);
}
