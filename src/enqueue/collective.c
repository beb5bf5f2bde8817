#include "enqueue/collective.h"

#include <stdlib.h>
#include <string.h>

static int prepare_copies(struct enqueued_collective *work, struct on_stream_copy *copies,
                          bool *ready)
{
    on_stream_list_copies(work->execution, copies, work->copy_count);
    for (int index = 0; *ready && index < work->copy_count; index++) {
        const struct on_stream_copy *copy = &copies[index];
        struct enqueued_copy *own = &work->copies[index];
        *own = (struct enqueued_copy){*copy->view, copy->direction, copy->offset,
                                      .bytes = copy->bytes};
        TRY(enqueued_copy_open(own, ready));
        TRY(enqueued_copy_prepare(own, copy->packed, ready));
        work->staged_bytes += work->part_count || !own->range_count ? 0 : copy->bytes;
    }
    return 0;
}

int enqueued_collective_open(struct enqueued_collective *work, struct request *request,
                             struct context *context)
{
    *work = (struct enqueued_collective){.execution = on_stream_find(request, context)};
    if (!work->execution)
        return 0;
    work->part_count = on_stream_count_parts(work->execution);
    work->copy_count = on_stream_list_copies(work->execution, NULL, 0);
    work->copies = calloc((size_t)work->copy_count + 1, sizeof *work->copies);
    struct on_stream_copy *copies = calloc((size_t)work->copy_count + 1, sizeof *copies);
    size_t gate_bytes = ((size_t)work->part_count + 1) * sizeof *work->gates;
    bool ready = gather_is_usable(context) && pool_take_pinned(context, gate_bytes, &work->block);
    int error = copies && work->copies ? prepare_copies(work, copies, &ready) : fail_no_memory();
    free(copies);
    if (error || !ready)
        enqueued_collective_close(work);
    else
        work->gates = memset(work->block.spot.at, 0, gate_bytes);
    return error;
}

void enqueued_collective_close(struct enqueued_collective *work)
{
    pool_give(&work->block, 0);
    for (int index = 0; work->copies && index < work->copy_count; index++)
        enqueued_copy_close(&work->copies[index]);
    free(work->copies);
    *work = (struct enqueued_collective){0};
}

int enqueued_collective_queue_copies(const struct enqueued_collective *work,
                                     enum direction direction, const struct stream *stream)
{
    struct stream gated = *stream;
    if (work->execution && direction == UNPACK)
        gated.gate = &work->gates[work->part_count];
    for (int index = 0; index < work->copy_count; index++)
        if (work->copies[index].direction == direction)
            TRY(enqueued_copy_queue(&work->copies[index], &gated));
    return 0;
}

int enqueued_collective_queue_parts(const struct enqueued_collective *work,
                                    const struct stream *stream)
{
    struct stream gated = *stream;
    for (int part = 0; part < work->part_count; part++) {
        gated.gate = &work->gates[part];
        TRY(on_stream_queue_part(work->execution, part, &gated));
    }
    return 0;
}

static void move_host_blocks(const struct enqueued_collective *work, enum direction direction)
{
    for (int index = 0; index < work->copy_count; index++)
        if (work->copies[index].direction == direction)
            enqueued_copy_move_host_blocks(&work->copies[index], work->copies[index].bytes);
}

void enqueued_collective_pack_host_blocks(const struct enqueued_collective *work)
{
    move_host_blocks(work, PACK);
}

void enqueued_collective_deliver(const struct enqueued_collective *work, bool has_result)
{
    work->gates[work->part_count] = has_result;
    if (has_result)
        move_host_blocks(work, UNPACK);
}
