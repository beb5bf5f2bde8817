#include "coll/on_stream.h"

#include "coll/execution.h"
#include "core/job.h"
#include "pipeline/call_images.h"

/* How long another GPU's part is left to that GPU's ranks. */
#define OTHER_PART_PATIENCE 2e-3

struct copy_list {
    struct on_stream_copy *copies;
    int capacity, count;
};

static void add_copy(struct copy_list *list, struct on_stream_copy copy)
{
    if (list->count < list->capacity)
        list->copies[list->count] = copy;
    list->count++;
}

static bool is_mapped(const struct execution *e)
{
    return e->restart == mapped_steps;
}

static struct spot image_of(const struct images *staged, const struct binding *binding)
{
    return spot_plus(staged->images[binding->image].block.spot, binding->at);
}

static bool is_copied(const struct binding *binding)
{
    return !binding->is_array && binding->access && binding->view.bytes;
}

static bool view_suits(const struct view *view, const struct context *context)
{
    return !view_on_device(view) || view->memory.context == context;
}

/* Opens what an image stands for, and gives its views. */
static int open_imaged(struct execution *e, enum half half, const struct view **views, int *count)
{
    struct chunked_image *image = &e->chunked.images[half];
    bool is_regular = collective_is_regular(&e->c);
    view_close(&image->of);
    side_data_close(&image->of_blocks);
    int error = is_regular ? chunked_open_view(e, half, &image->of)
                           : side_data_open(&image->of_blocks, &e->c, collective_side(&e->c, half),
                                            &e->call);
    e->call.error = 0;
    *views = is_regular ? &image->of : image->of_blocks.views;
    *count = is_regular ? 1 : image->of_blocks.view_count;
    image->bytes = is_regular ? image->of.bytes : image->of_blocks.bytes;
    return error;
}

/* A side in host memory needs no image. */
static bool take_chunked_image(struct execution *e, enum half half, struct context *context)
{
    struct chunked_image *image = &e->chunked.images[half];
    const struct view *views;
    int count;
    bool on_device = false, suits = true;
    if (image->at || !collective_side(&e->c, half)->syntax)
        return true;
    if (open_imaged(e, half, &views, &count) != 0)
        return false;
    for (int index = 0; index < count; index++) {
        on_device = on_device || view_on_device(&views[index]);
        suits = suits && (!views[index].bytes || view_suits(&views[index], context));
    }
    if (!on_device || !suits)
        return !on_device;
    struct spot spot = call_scratch(&e->call, context, image->bytes);
    e->call.error = 0;
    image->at = spot.place == PLACE_PINNED ? spot.at : NULL;
    return image->at != NULL;
}

static bool images_suit(const struct images *staged, const struct context *context)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (is_copied(binding) && view_on_device(&binding->view) &&
            (!view_suits(&binding->view, context) ||
             image_of(staged, binding).place != PLACE_PINNED))
            return false;
    }
    return true;
}

struct execution *on_stream_find(struct request *request, struct context *context)
{
    struct execution *e = execution_find(request);
    if (!e)
        return NULL;
    if (is_mapped(e))
        return e->mapped.buffers.context == context && !e->mapped.has_moved &&
                       e->mapped.kept_mappings.owns_listings
                   ? e
                   : NULL;
    if (e->restart == chunked_steps)
        return take_chunked_image(e, SENDING, context) && take_chunked_image(e, RECEIVING, context)
                   ? e
                   : NULL;
    bool is_whole = e->whole.request != MPI_REQUEST_NULL && e->call.staged;
    return is_whole && images_suit(e->call.staged, context) ? e : NULL;
}

static void list_images(const struct images *staged, struct copy_list *list)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (!is_copied(binding))
            continue;
        struct on_stream_copy copy = {&binding->view, 0, binding->view.bytes,
                                      image_of(staged, binding).at, PACK};
        if (binding->access & ACCESS_READ)
            add_copy(list, copy);
        copy.direction = UNPACK;
        if (binding->access & ACCESS_WRITE)
            add_copy(list, copy);
    }
}

/* `packed` holds the blocks end to end, or is NULL. */
static void list_blocks(const struct side_data *data, enum half half, char *packed,
                        struct copy_list *list)
{
    for (int block = 0; packed && block < data->side->length; block++) {
        struct block_range range = side_data_block(data, block);
        if (range.bytes)
            add_copy(list,
                     (struct on_stream_copy){&data->views[range.view], range.offset, range.bytes,
                                             packed, half == SENDING ? PACK : UNPACK});
        packed += range.bytes;
    }
}

/* A call in place leaves some of its receive buffer alone, which the image must therefore hold. */
static void list_chunked_image(const struct execution *e, enum half half, struct copy_list *list)
{
    const struct chunked_image *image = &e->chunked.images[half];
    if (!collective_is_regular(&e->c)) {
        list_blocks(&image->of_blocks, half, image->at, list);
        return;
    }
    struct on_stream_copy copy = {&image->of, 0, image->of.bytes, image->at, PACK};
    if (image->at && (half == SENDING || e->c.in_place || e->c.keeps_own))
        add_copy(list, copy);
    copy.direction = UNPACK;
    if (image->at && half == RECEIVING)
        add_copy(list, copy);
}

int on_stream_list_copies(const struct execution *e, struct on_stream_copy *copies, int capacity)
{
    struct copy_list list = {copies, capacity, 0};
    if (is_mapped(e)) {
        const struct listed_buffers *buffers = &e->mapped.buffers;
        for (enum half half = 0; half < HALVES; half++)
            list_blocks(&buffers->sides[half], half, buffers->relays[half].relay.at, &list);
    } else if (e->restart == chunked_steps) {
        list_chunked_image(e, SENDING, &list);
        list_chunked_image(e, RECEIVING, &list);
    } else {
        list_images(e->call.staged, &list);
    }
    return list.count;
}

int on_stream_count_parts(const struct execution *e)
{
    return is_mapped(e) ? e->mapped.kept_mappings.part_count : 0;
}

int on_stream_queue_part(const struct execution *e, int part, struct stream *gated)
{
    return worker_queue_part(&e->mapped.kept_mappings, &e->mapped.buffers, part, gated);
}

static void set_on_stream(struct execution *e, bool value)
{
    e->mapped.on_stream = e->chunked.uses_images = value;
    e->mapped.parts_are_out = false;
    e->mapped.stream_waits_since = 0;
    if (e->call.staged)
        e->call.staged->copied_by_caller = value;
}

int on_stream_begin(struct execution *e)
{
    const struct side_data *sides = e->mapped.buffers.sides;
    if (is_mapped(e) && (e->mapped.has_moved || !side_data_is_current(&sides[SENDING]) ||
                         !side_data_is_current(&sides[RECEIVING])))
        return fail(MPI_ERR_BUFFER, "request: a buffer has been freed since the request was made; "
                                    "make a new request");
    set_on_stream(e, true);
    return 0;
}

void on_stream_end(struct execution *e)
{
    set_on_stream(e, false);
}

/* What was queued holds only while every rank's buffers are those that the request was made with.
 */
static bool queued_work_is_current(struct execution *e)
{
    struct mapped_state *state = &e->mapped;
    return (state->worker.size ||
            worker_open(&state->worker, e->vote, &state->buffers, &e->call)) &&
           worker_maps_the_same(&state->worker, &state->kept_mappings);
}

static bool take_parts(struct execution *e, uint32_t *gates)
{
    struct mapped_state *state = &e->mapped;
    struct ballot_round *round = ballot_round(e->vote.ballot, e->vote.number);
    bool any_open = false;
    for (int index = 0; index < round->part_count; index++)
        any_open = any_open || round->parts[index].state != PART_TAKEN;
    /* Once no part is open, peers may finish and free their listings. */
    if (!any_open || !queued_work_is_current(e))
        return true;
    if (state->stream_waits_since == 0)
        state->stream_waits_since = job_clock();
    bool impatient = job_clock() - state->stream_waits_since > OTHER_PART_PATIENCE;
    bool all_taken = true;
    for (int index = 0; index < round->part_count; index++) {
        enum part_state was = round->parts[index].state;
        if (was == PART_TAKEN)
            continue;
        if ((impatient || index == state->worker.part_of[e->c.comm->rank]) &&
            atomic_compare_exchange_strong(&round->parts[index].state, &was, PART_TAKEN))
            gates[index] = true;
        else
            all_taken = false;
    }
    return all_taken;
}

bool on_stream_take_parts(struct execution *e, uint32_t *gates)
{
    job_lock();
    bool all_taken = e->mapped.parts_are_out && take_parts(e, gates);
    job_unlock();
    return all_taken;
}

void on_stream_finish_parts(struct execution *e, uint32_t *gates)
{
    job_lock();
    for (int index = 0; index < on_stream_count_parts(e); index++) {
        if (gates[index])
            ballot_round(e->vote.ballot, e->vote.number)->parts[index].finished = true;
        gates[index] = false;
    }
    job_unlock();
}
