#include "enqueue/bounce.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "coll/shaped.h"
#include "datatype/stretch.h"
#include "staging/pool.h"

/* The header has the length of each range's unpack, and keeps the packed bytes as well aligned as
 * the block. Launches are few because CUDA blocks the caller once a stream's queue is full. */
#define HEADER_BYTES 256
#define MOST_RANGES ((int)(HEADER_BYTES / sizeof(size_t)))

#define SHAPE_ALIGNMENT 16

struct bounce_memory {
    struct block block;
    size_t bytes;
    struct bounce_place place;
    int users;
    bool passed_on; /* and so in the list */
    LIST_ENTRY(bounce_memory) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, bounce_memory) passed_on;

static bool is_same(const struct bounce_place *one, const struct bounce_place *other)
{
    return one->stream == other->stream && one->capture == other->capture;
}

static struct bounce_memory *inherit(const struct bounce_place *place, size_t bytes)
{
    struct bounce_memory *best = NULL;
    pthread_mutex_lock(&mutex);
    for (struct bounce_memory *each = LIST_FIRST(&passed_on); each; each = LIST_NEXT(each, link))
        if (is_same(&each->place, place) && each->bytes >= bytes &&
            (!best || each->bytes < best->bytes))
            best = each;
    if (best) {
        LIST_REMOVE(best, link);
        best->passed_on = false;
        best->users++;
    }
    pthread_mutex_unlock(&mutex);
    return best;
}

static struct bounce_memory *take(const struct bounce_place *place, size_t bytes, bool lasting)
{
    struct bounce_memory *memory = lasting ? NULL : inherit(place, bytes);
    if (memory || !(memory = malloc(sizeof *memory)))
        return memory;
    *memory = (struct bounce_memory){.bytes = bytes, .place = *place, .users = 1};
    if (pool_take_pinned(place->context, bytes, &memory->block))
        return memory;
    free(memory);
    return NULL;
}

static void give(struct bounce_memory *memory)
{
    pthread_mutex_lock(&mutex);
    bool unused = --memory->users == 0;
    if (unused && memory->passed_on)
        LIST_REMOVE(memory, link);
    pthread_mutex_unlock(&mutex);
    if (!unused)
        return;
    pool_give(&memory->block, 0);
    free(memory);
}

void bounce_pass_on(const struct bounce *bounce, const struct bounce_place *place)
{
    struct bounce_memory *memory = bounce->memory;
    if (!memory || !is_same(&memory->place, place))
        return;
    pthread_mutex_lock(&mutex);
    if (!memory->passed_on)
        LIST_INSERT_HEAD(&passed_on, memory, link);
    memory->passed_on = true;
    pthread_mutex_unlock(&mutex);
}

/* An operand needs a shape, which cannot span host and device addresses. */
static bool suits(const struct view *view, enum family family, struct context *context)
{
    enum policy policy = settings.staging[family];
    bool stages = policy != POLICY_OFF && policy != POLICY_FORBID && policy != POLICY_PASSTHROUGH;
    return stages && view_on_device(view) && (!view->mixed || family == FAMILY_P2P) &&
           view->memory.context == context && gather_is_usable(context);
}

/* Gives a count of 0 if there are too many, or one lies in another context than the first. */
static int find_ranges(const struct view *view, struct bounce_range *ranges, int *count)
{
    struct stretch stretch = {0};
    struct bounce_range *last = NULL;
    *count = 0;
    for (size_t offset = 0; offset < view->bytes; offset += stretch.bytes) {
        TRY(stretch_at(view, "buf", offset, &stretch));
        if (stretch.memory.kind == MEMORY_HOST)
            continue;
        bool is_new = !last || last->offset + last->bytes != offset;
        if (stretch.memory.context != view->memory.context ||
            (is_new && last == &ranges[MOST_RANGES - 1]))
            return 0;
        if (is_new) {
            last = last ? last + 1 : ranges;
            *last = (struct bounce_range){.offset = offset};
        }
        last->bytes += stretch.bytes;
    }
    *count = last ? (int)(last - ranges) + 1 : 0;
    return 0;
}

static int list_ranges(struct bounce *bounce)
{
    const struct view *view = &bounce->view;
    bounce->ranges = malloc((view->mixed ? MOST_RANGES : 1) * sizeof *bounce->ranges);
    if (!bounce->ranges)
        return fail_no_memory();
    if (view->mixed)
        return find_ranges(view, bounce->ranges, &bounce->range_count);
    bounce->ranges[bounce->range_count++] = (struct bounce_range){.bytes = view->bytes};
    return 0;
}

static size_t *late_bytes_of(const struct bounce *bounce)
{
    return (size_t *)bounce->memory->block.spot.at;
}

static int prepare_kernels(struct bounce *bounce, enum direction direction, bool *ready)
{
    *ready = true;
    for (int index = 0; *ready && index < bounce->range_count; index++) {
        struct bounce_range *range = &bounce->ranges[index];
        struct transfer transfer = {&bounce->view, direction, range->offset, range->bytes,
                                    .packed.at = bounce->at + range->offset};
        TRY(gather_prepare(&transfer, &range->kernel_args, ready));
        range->kernel_args.late_bytes = direction == UNPACK ? &late_bytes_of(bounce)[index] : NULL;
    }
    return 0;
}

int bounce_open(struct bounce *bounce, struct view *view, const struct bounce_place *place,
                struct bounce_needs needs)
{
    bool ready = false;
    *bounce = (struct bounce){.view = *view};
    *view = (struct view){0};
    int error = suits(&bounce->view, needs.family, place->context) ? list_ranges(bounce) : 0;
    if (bounce->range_count)
        bounce->memory =
            take(place, HEADER_BYTES + bounce->view.bytes + needs.slack, needs.lasting);
    if (bounce->memory) {
        bounce->at = bounce->memory->block.spot.at + HEADER_BYTES;
        error = prepare_kernels(bounce, needs.direction, &ready);
    }
    if (error || !ready)
        bounce_close(bounce);
    return error;
}

void bounce_close(struct bounce *bounce)
{
    if (bounce->memory)
        give(bounce->memory);
    view_close(&bounce->shape);
    free(bounce->shape_memory);
    free(bounce->ranges);
    view_close(&bounce->view);
    *bounce = (struct bounce){0};
}

int bounce_queue(const struct bounce *bounce, struct stream *stream)
{
    for (int index = 0; index < bounce->range_count; index++)
        TRY(gather_launch(stream, bounce->ranges[index].kernel_args));
    return 0;
}

/* Of the first `bytes`, moves those that are in no range. A copy within the host cannot fail. */
static void move_host_blocks(const struct bounce *bounce, enum direction direction, size_t bytes)
{
    if (!bounce->view.mixed)
        return;
    struct view on_host = bounce->view;
    on_host.memory.kind = MEMORY_HOST;
    for (int index = 0; index <= bounce->range_count; index++) {
        const struct bounce_range *next = &bounce->ranges[index];
        size_t from = index ? next[-1].offset + next[-1].bytes : 0;
        size_t to = index < bounce->range_count ? smaller(next->offset, bytes) : bytes;
        if (from < to)
            (void)(direction == PACK ? view_fetch : view_store)(
                &on_host, from, to - from, (struct spot){bounce->at + from, PLACE_PINNED});
    }
}

void bounce_pack_host_blocks(const struct bounce *bounce)
{
    move_host_blocks(bounce, PACK, bounce->view.bytes);
}

void bounce_deliver(const struct bounce *bounce, size_t bytes)
{
    for (int index = 0; index < bounce->range_count; index++) {
        const struct bounce_range *range = &bounce->ranges[index];
        late_bytes_of(bounce)[index] = smaller(bytes - smaller(bytes, range->offset), range->bytes);
    }
    move_host_blocks(bounce, UNPACK, bytes);
}

int bounce_add_shape(struct bounce *bounce)
{
    const struct view *view = &bounce->view;
    struct extent extent = {0};
    if (!bounce->at || (view->contiguous && view->contiguous == view->base))
        return 0;
    extent_add(&extent, 0, view->count, view->type);
    bounce->shape_memory = malloc(extent_bytes(&extent) + SHAPE_ALIGNMENT);
    if (!bounce->shape_memory)
        return fail_no_memory();
    uintptr_t base = (uintptr_t)bounce->shape_memory - (uintptr_t)extent.low;
    base += ((uintptr_t)view->base - base) % SHAPE_ALIGNMENT;
    return view_open_as(&bounce->shape, "image", (char *)base, view->count, view->type);
}

int bounce_reshape(const struct bounce *bounce, enum direction direction)
{
    if (!bounce->shape.type)
        return 0;
    return (direction == PACK ? view_fetch : view_store)(&bounce->shape, 0, bounce->shape.bytes,
                                                         (struct spot){bounce->at, PLACE_PINNED});
}
