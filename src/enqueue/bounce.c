#include "enqueue/bounce.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "coll/shaped.h"
#include "staging/pool.h"

/* The header has the length of each range's unpack. It is a multiple of this, which keeps the
 * packed bytes as well aligned as the block. */
#define HEADER_UNIT 256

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

static bool suits(const struct view *view, enum family family, struct context *context)
{
    enum policy policy = settings.staging[family];
    bool stages = policy != POLICY_OFF && policy != POLICY_FORBID && policy != POLICY_PASSTHROUGH;
    return stages && view_on_device(view) && view->memory.context == context &&
           gather_is_usable(context);
}

static size_t *late_bytes_of(const struct bounce *bounce)
{
    return (size_t *)bounce->memory->block.spot.at;
}

static int prepare_kernels(struct bounce *bounce, bool *ready)
{
    struct enqueued_copy *copy = &bounce->copy;
    TRY(enqueued_copy_prepare(copy, bounce->at, ready));
    for (size_t index = 0; copy->direction == UNPACK && index < copy->range_count; index++)
        copy->ranges[index].kernel_args.late_bytes = &late_bytes_of(bounce)[index];
    return 0;
}

static int open_copy(struct bounce *bounce, const struct bounce_place *place,
                     struct bounce_needs needs, bool *ready)
{
    bounce->copy =
        (struct enqueued_copy){bounce->view, needs.direction, .bytes = bounce->view.bytes};
    TRY(enqueued_copy_open(&bounce->copy, ready));
    size_t header = bounce->copy.range_count * sizeof(size_t);
    header += -header % HEADER_UNIT;
    if (*ready)
        bounce->memory = take(place, header + bounce->view.bytes + needs.slack, needs.lasting);
    *ready = bounce->memory != NULL;
    if (!*ready)
        return 0;
    bounce->at = bounce->memory->block.spot.at + header;
    return prepare_kernels(bounce, ready);
}

int bounce_open(struct bounce *bounce, struct view *view, const struct bounce_place *place,
                struct bounce_needs needs)
{
    *bounce = (struct bounce){.view = *view};
    *view = (struct view){0};
    bool ready = suits(&bounce->view, needs.family, place->context);
    int error = ready ? open_copy(bounce, place, needs, &ready) : 0;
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
    enqueued_copy_close(&bounce->copy);
    view_close(&bounce->view);
    *bounce = (struct bounce){0};
}

int bounce_queue(const struct bounce *bounce, struct stream *stream)
{
    return enqueued_copy_queue(&bounce->copy, stream);
}

void bounce_pack_host_blocks(const struct bounce *bounce)
{
    enqueued_copy_move_host_blocks(&bounce->copy, bounce->view.bytes);
}

void bounce_deliver(const struct bounce *bounce, size_t bytes)
{
    for (size_t index = 0; index < bounce->copy.range_count; index++) {
        const struct device_range *range = &bounce->copy.ranges[index];
        late_bytes_of(bounce)[index] = smaller(bytes - smaller(bytes, range->offset), range->bytes);
    }
    enqueued_copy_move_host_blocks(&bounce->copy, bytes);
}

int bounce_add_shape(struct bounce *bounce)
{
    const struct view *view = &bounce->view;
    struct extent extent = {0};
    if (!bounce->at || (view->contiguous && view->contiguous == view->base))
        return 0;
    extent_add(&extent, 0, view->count, view->type);
    bounce->shape_memory = malloc(extent_bytes(&extent) + SHAPE_ALIGNMENT);
    if (!bounce->shape_memory && view->mixed) {
        bounce_close(bounce);
        return 0;
    }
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
