/* Packs and unpacks data that is not contiguous and lies in one context's memory. */
#ifndef GPUMPI_DATATYPE_GATHER_H
#define GPUMPI_DATATYPE_GATHER_H

#include "core/error.h"
#include "core/sizes.h"
#include "datatype/gather_kernel.h"
#include "datatype/layout.h"
#include "datatype/view.h"

/* One call of view_read or view_write, or a part of one. */
struct transfer {
    const struct view *view;
    enum direction direction;
    size_t offset, bytes;
    struct spot packed;
    struct stream *stream;
};

/* Up to `bytes` of the transfer, from its byte `skip` on. */
static inline struct transfer transfer_part(const struct transfer *whole, size_t skip, size_t bytes)
{
    struct transfer part = *whole;
    part.offset += skip;
    part.bytes = smaller(bytes, whole->bytes - skip);
    part.packed = spot_plus(whole->packed, skip);
    return part;
}

/* Queues a copy, in the transfer's direction, between its packed bytes and as many at `data`. */
static inline int transfer_copy(const struct transfer *transfer, struct spot data)
{
    if (transfer->direction == PACK)
        return stream_copy(transfer->stream, transfer->packed, data, transfer->bytes);
    return stream_copy(transfer->stream, data, transfer->packed, transfer->bytes);
}

/* Waits after an error too: work already queued must not outlive the caller's buffers. */
static inline int wait_after(struct stream *stream, int error)
{
    return error_first(error, stream_wait(stream));
}

/* The size of the bounce buffer that transfer_via needs. */
static inline size_t bounce_bytes(const struct transfer *transfer)
{
    return smaller(transfer->bytes, (size_t)4 << 20);
}

/* For packed bytes that `move` cannot reach: has it work on the bounce buffer instead, a part at a
 * time, and copies between the two. */
int transfer_via(const struct transfer *transfer, struct spot bounce,
                 int (*move)(const struct transfer *part, void *state), void *state);

/* The transfer's range lies in the context of its stream. */
int gather_on_device(const struct transfer *transfer);

/* A transfer as one launch that needs nothing more of the CPU, for a stream of the program's. It
 * needs gather_is_usable to have said yes, and packed bytes that a kernel can reach. Clears
 * `*ready` if there can be none. `args` serves while the view is open. */
bool gather_is_usable(struct context *context);
int gather_prepare(const struct transfer *transfer, struct gather_args *args, bool *ready);
int gather_launch(struct stream *stream, struct gather_args args);

#endif
