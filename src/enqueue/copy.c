#include "enqueue/copy.h"

#include <stdlib.h>

#include "datatype/grow.h"
#include "datatype/stretch.h"

static int add_range(struct enqueued_copy *copy, size_t offset, size_t bytes)
{
    size_t last = copy->range_count - 1;
    if (copy->range_count && copy->ranges[last].offset + copy->ranges[last].bytes == offset) {
        copy->ranges[last].bytes += bytes;
        return 0;
    }
    TRY(grow(&copy->ranges, &copy->range_capacity, copy->range_count, sizeof *copy->ranges));
    copy->ranges[copy->range_count++] = (struct device_range){.offset = offset, .bytes = bytes};
    return 0;
}

int enqueued_copy_open(struct enqueued_copy *copy, bool *ready)
{
    const struct view *view = &copy->view;
    struct stretch stretch = {0};
    if (!view->mixed)
        return view_on_device(view) ? add_range(copy, 0, copy->bytes) : 0;
    for (size_t done = 0; *ready && done < copy->bytes; done += stretch.bytes) {
        TRY(stretch_at(view, "buffer", copy->offset + done, &stretch));
        if (stretch.memory.kind == MEMORY_HOST)
            continue;
        *ready = stretch.memory.context == view->memory.context;
        TRY(add_range(copy, done, smaller(stretch.bytes, copy->bytes - done)));
    }
    return 0;
}

void enqueued_copy_close(struct enqueued_copy *copy)
{
    free(copy->ranges);
    *copy = (struct enqueued_copy){0};
}

int enqueued_copy_prepare(struct enqueued_copy *copy, char *packed, bool *ready)
{
    copy->packed = packed;
    for (size_t index = 0; *ready && index < copy->range_count; index++) {
        struct device_range *range = &copy->ranges[index];
        struct transfer transfer = {&copy->view, copy->direction, copy->offset + range->offset,
                                    range->bytes, .packed.at = packed + range->offset};
        TRY(gather_prepare(&transfer, &range->kernel_args, ready));
    }
    return 0;
}

int enqueued_copy_queue(const struct enqueued_copy *copy, struct stream *stream)
{
    for (size_t index = 0; index < copy->range_count; index++)
        TRY(gather_launch(stream, copy->ranges[index].kernel_args));
    return 0;
}

/* A copy within the host cannot fail. */
static void move_on_host(const struct enqueued_copy *copy, size_t from, size_t to)
{
    if (from >= to)
        return;
    struct view on_host = copy->view;
    on_host.memory.kind = MEMORY_HOST;
    (void)(copy->direction == PACK ? view_fetch : view_store)(
        &on_host, copy->offset + from, to - from,
        (struct spot){copy->packed + from, PLACE_PAGEABLE});
}

void enqueued_copy_move_host_blocks(const struct enqueued_copy *copy, size_t bytes)
{
    size_t from = 0;
    for (size_t index = 0; index < copy->range_count; index++) {
        const struct device_range *range = &copy->ranges[index];
        move_on_host(copy, from, smaller(range->offset, bytes));
        from = range->offset + range->bytes;
    }
    move_on_host(copy, from, bytes);
}
