#include "rma/update.h"

#include <string.h>

#include "core/error.h"
#include "core/job.h"
#include "core/sizes.h"
#include "datatype/reduce.h"
#include "rma/elements.h"

enum {
    /* Up to these sizes the host does the arithmetic: on a GPU that processes share, a kernel can
     * cost a process switch. Alone on a GPU, only atomics, which the host must see anyway. */
    MOST_ON_HOST_IF_SHARED = 64 << 10,
    MOST_ON_HOST = 32,
    ALIGNMENT = 64
};

static bool computes(const struct update *update)
{
    return update->op != MPI_REPLACE && update->op != MPI_NO_OP;
}

/* MPI_Reduce_local would tell the wrong error handler, and with the target locked. */
static bool host_accepts(MPI_Op op, const struct datatype *element)
{
    long double operands[2][4] = {{0}};
    return host.Reduce(operands[0], operands[1], 1, element->handle, op, 0, job.self) == 0;
}

int update_check(struct update *update, struct checked_op *checked)
{
    if (!computes(update))
        return 0;
    TRY(elements_type(update->target->type, &update->element));
    if (!update->element)
        return fail(MPI_ERR_TYPE, "target_datatype: it mixes predefined types; accumulate each "
                                  "type with a call of its own");
    if (update->source->bytes % update->element->size != 0)
        return fail(MPI_ERR_TYPE, "origin_datatype: it is not made of the target's predefined "
                                  "type; use the same one on both sides");
    if (checked->op == update->op && checked->element == update->element)
        return 0;
    if (!host_accepts(update->op, update->element))
        return fail(MPI_ERR_OP, "op: it is not defined for the target's datatype");
    *checked = (struct checked_op){update->op, update->element};
    return 0;
}

/* Packed elements in host memory. `spare` has room for two C arrays of them if they are padded. */
static int combine(const struct update *update, char *inout, char *in, size_t bytes, char *spare)
{
    struct datatype *element = update->element;
    size_t count = bytes / element->size;
    if (!elements_are_padded(element))
        return host.Reduce_local(in, inout, (int)count, element->handle, update->op);
    char *second = spare + count * (size_t)element->extent;
    TRY(elements_pad(element, count, spare, inout));
    TRY(elements_pad(element, count, second, in));
    TRY(host.Reduce_local(second, spare, (int)count, element->handle, update->op));
    return elements_pack(element, count, spare, inout);
}

/* Downloads a piece of everything with one wait, and queues the uploads. */
static int apply_piece_on_host(struct gpu_queue *queue, const struct update *update, size_t offset,
                               size_t bytes, bool fetches)
{
    size_t part = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t spare_parts = elements_are_padded(update->element) ? 4 : 0;
    struct spot old;
    TRY(gpu_queue_make_room(queue));
    TRY(gpu_queue_borrow_host(queue, (3 + spare_parts) * part, &old));
    struct spot source = spot_plus(old, part);
    struct spot third = spot_plus(source, part);

    TRY(gpu_queue_read(queue, update->target, offset, bytes, old));
    TRY(gpu_queue_read(queue, update->source, offset, bytes, source));
    if (update->compare->bytes)
        TRY(gpu_queue_read(queue, update->compare, offset, bytes, third));
    TRY(gpu_queue_wait(queue));

    if (update->element) {
        struct spot sum = old;
        if (fetches) {
            sum = third;
            memcpy(sum.at, old.at, bytes);
        }
        TRY(combine(update, sum.at, source.at, bytes, third.at + part));
        TRY(gpu_queue_write(queue, update->target, offset, bytes, sum));
    } else if (!update->compare->bytes || memcmp(old.at, third.at, bytes) == 0) {
        TRY(gpu_queue_write(queue, update->target, offset, bytes, source));
    }
    return fetches ? gpu_queue_write(queue, update->result, offset, bytes, old) : 0;
}

static int apply_on_host(struct gpu_queue *queue, const struct update *update, bool fetches)
{
    size_t unit = update->element ? update->element->size : 1;
    size_t room = GPU_QUEUE_HOST_PIECE / 4 / unit * unit;
    size_t total = update->source->bytes;
    for (size_t done = 0; done < total; done += room)
        TRY(apply_piece_on_host(queue, update, done, smaller(total - done, room), fetches));
    return 0;
}

/* Where a piece of the view lies as an array: in place, or packed into `scratch`. */
static int as_array(struct gpu_queue *queue, const struct view *view, size_t offset, size_t bytes,
                    struct spot scratch, struct spot *array)
{
    *array = view->contiguous ? (struct spot){view->contiguous + offset, PLACE_DEVICE} : scratch;
    return view->contiguous ? 0 : gpu_queue_read(queue, view, offset, bytes, scratch);
}

static int apply_on_device(struct gpu_queue *queue, const struct update *update,
                           const struct reduction *reduction)
{
    const struct view *target = update->target;
    const struct view *source = update->source;
    size_t total = source->bytes;
    size_t room = total;
    struct spot scratch[2] = {{0}};
    if (!target->contiguous || !source->contiguous) {
        room = smaller(total, GPU_QUEUE_DEVICE_PIECE);
        TRY(gpu_queue_make_room(queue));
        if ((!target->contiguous && !gpu_queue_borrow_device(queue, room, &scratch[0])) ||
            (!source->contiguous && !gpu_queue_borrow_device(queue, room, &scratch[1])))
            return apply_on_host(queue, update, false);
    }
    for (size_t done = 0; done < total; done += room) {
        size_t bytes = smaller(total - done, room);
        struct spot inout;
        struct spot in;
        TRY(as_array(queue, target, done, bytes, scratch[0], &inout));
        TRY(as_array(queue, source, done, bytes, scratch[1], &in));
        queue->queued++;
        char *sources[] = {in.at, inout.at};
        TRY(reduction_launch(queue->stream, reduction,
                             &(struct reduce_operands){sources, &inout.at, 2, 1, false}, 0,
                             bytes / reduction->size));
        if (!target->contiguous)
            TRY(gpu_queue_write(queue, target, done, bytes, inout));
    }
    return 0;
}

static bool suits_kernel(const struct gpu_queue *queue, const struct update *update,
                         struct reduction *reduction)
{
    return gpu_queue_reaches(queue, update->source) && gpu_queue_reaches(queue, update->target) &&
           !elements_are_padded(update->element) &&
           reduction_find(update->op, update->element->handle, reduction) &&
           reduction_is_usable(queue->stream->context);
}

int update_apply(struct gpu_queue *queue, const struct update *update)
{
    size_t bytes = update->source->bytes;
    bool fetches = update->result->bytes > 0;
    bool small = bytes <= (queue->gpu_is_shared ? MOST_ON_HOST_IF_SHARED : MOST_ON_HOST);
    /* Such a call needs the old contents once, for both the result and the arithmetic. */
    if (fetches && small && bytes == update->target->bytes)
        return apply_on_host(queue, update, true);

    if (fetches)
        TRY(gpu_queue_copy(queue, update->result, update->target));
    if (!update->element)
        return gpu_queue_copy(queue, update->target, update->source);
    struct reduction reduction;
    if (!small && suits_kernel(queue, update, &reduction))
        return apply_on_device(queue, update, &reduction);
    return apply_on_host(queue, update, false);
}
