#include "staging/image.h"

#include <string.h>

#include "core/error.h"

int image_take(struct image *image, struct context *context, size_t bytes)
{
    *image = (struct image){.bytes = bytes, .used = bytes, .context = context};
    return pool_take(context, bytes ? bytes : 1, &image->block);
}

/* Leaves the image idle, with nothing on the GPU that could still touch it. */
static int stop(struct image *image, int error)
{
    mark_drop(&image->mark);
    if (image->stream)
        error = error_first(error, stream_wait(image->stream));
    image->stream = NULL;
    image->phase = IMAGE_IDLE;
    return error;
}

void image_give(struct image *image)
{
    if (!image_exists(image))
        return;
    (void)stop(image, 0);
    pool_give(&image->block, image->used);
    *image = (struct image){0};
}

void image_recheck(struct image *image)
{
    pool_refresh(&image->block, image->context);
}

void image_repin(struct image *image, struct context *context, size_t bytes)
{
    struct block pinned;
    if (!bytes || image->block.spot.place != PLACE_PAGEABLE ||
        !pool_take_pinned(context, bytes, &pinned))
        return;
    memcpy(pinned.spot.at, image_at(image), bytes);
    pool_give(&image->block, bytes);
    *image = (struct image){.block = pinned, .bytes = bytes, .used = bytes, .context = context};
}

static struct stream *stream_of(const struct view *view, enum image_direction direction)
{
    return &view->memory.context->streams[direction == IMAGE_DOWNLOAD ? STREAM_DOWN : STREAM_UP];
}

/* A copy of managed memory runs on the compute engine, and so costs a shared GPU a switch. Up to
 * this size the CPU is quicker, even counting the page faults of the program's next kernel. */
#define LARGEST_MANAGED_BY_CPU ((size_t)256 << 10)

static bool is_for_the_cpu(const struct image *image, const struct view *view)
{
    return image->is_one_of_many && view->memory.kind == MEMORY_MANAGED && view->contiguous &&
           view->bytes <= LARGEST_MANAGED_BY_CPU && view->memory.context->gpu_is_shared &&
           view->memory.context->shares_managed_memory;
}

static void copy_by_cpu(const struct image *image, enum image_direction direction,
                        struct image_part part)
{
    char *data = part.view->contiguous + part.offset, *copy = image_at(image) + part.at;
    if (direction == IMAGE_DOWNLOAD)
        memcpy(copy, data, part.bytes);
    else
        memcpy(data, copy, part.bytes);
}

int image_queue(struct image *image, enum image_direction direction, struct image_part part)
{
    struct stream *stream = NULL;
    if (is_for_the_cpu(image, part.view)) {
        copy_by_cpu(image, direction, part);
        return 0;
    }
    if (part.bytes && view_on_device(part.view)) {
        stream = stream_of(part.view, direction);
        if (image->stream && image->stream != stream)
            TRY(stop(image, 0));
        mark_drop(&image->mark);
        image->stream = stream;
        image->phase = IMAGE_QUEUED;
    }
    int error = 0;
    if (part.bytes)
        error = (direction == IMAGE_DOWNLOAD ? view_read : view_write_ready)(
            part.view, part.offset, part.bytes, spot_plus(image->block.spot, part.at), stream);
    return error ? stop(image, error) : 0;
}

void image_defer(struct image *image, enum image_direction direction, struct image_part part,
                 struct mark *user_work)
{
    image->phase = IMAGE_DEFERRED;
    image->direction = direction;
    image->deferred = part;
    image->mark = *user_work;
    *user_work = (struct mark){0};
}

static int queue_deferred(struct image *image)
{
    image->phase = IMAGE_IDLE;
    return image_queue(image, image->direction, image->deferred);
}

static int advance(struct image *image)
{
    if (image->phase == IMAGE_DEFERRED) {
        TRY(mark_poll(&image->mark));
        if (!mark_passed(&image->mark))
            return 0;
        TRY(queue_deferred(image));
    }
    if (image->phase == IMAGE_QUEUED) {
        TRY((image->is_one_of_many ? stream_mark_event : stream_mark)(image->stream, &image->mark));
        image->phase = IMAGE_MARKED;
    }
    TRY(mark_poll(&image->mark));
    if (mark_passed(&image->mark)) {
        image->stream = NULL;
        image->phase = IMAGE_IDLE;
    }
    return 0;
}

int image_advance(struct image *image)
{
    int error = advance(image);
    return error ? stop(image, error) : 0;
}

int image_wait(struct image *image)
{
    int error = 0;
    if (image->phase == IMAGE_DEFERRED && !(error = mark_wait(&image->mark)))
        error = queue_deferred(image);
    return stop(image, error);
}

int image_copy(struct image *image, enum image_direction direction, struct image_part part)
{
    TRY(image_queue(image, direction, part));
    return image_wait(image);
}
