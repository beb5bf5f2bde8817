#include "pipeline/call_images.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"
#include "datatype/grow.h"

/* Released sets keep their arrays, so that steady state allocates nothing. Under the job lock. */
static struct images *spares;

int images_create(const struct origin *origin, struct images **staged)
{
    job_lock();
    *staged = spares;
    if (spares)
        spares = spares->next_spare;
    job_unlock();
    if (!*staged)
        *staged = calloc(1, sizeof **staged);
    if (!*staged)
        return fail_no_memory();
    (*staged)->request = (struct request){.origin = *origin};
    return 0;
}

void images_release(struct images *staged)
{
    if (!staged)
        return;
    while (staged->image_count)
        image_give(&staged->images[--staged->image_count]);
    while (staged->binding_count) {
        struct binding *binding = &staged->bindings[--staged->binding_count];
        view_close(&binding->view);
        view_close(&binding->shape);
    }
    while (staged->type_count)
        datatype_free(&staged->types[--staged->type_count]);
    staged->filled = false;
    job_lock();
    staged->next_spare = spares;
    spares = staged;
    job_unlock();
}

int images_add(struct images *staged, struct context *context, size_t bytes, struct spot *spot)
{
    TRY(grow(&staged->images, &staged->image_capacity, staged->image_count,
             sizeof *staged->images));
    struct image *image = &staged->images[staged->image_count];
    TRY(image_take(image, context, bytes));
    image->is_one_of_many = true;
    staged->image_count++;
    *spot = image->block.spot;
    return 0;
}

int images_add_type(struct images *staged, MPI_Datatype type)
{
    TRY(grow((void *)&staged->types, &staged->type_capacity, staged->type_count,
             sizeof(MPI_Datatype)));
    staged->types[staged->type_count++] = type;
    return 0;
}

static size_t offset_in(const struct image *image, const char *at)
{
    return (uintptr_t)at - (uintptr_t)image_at(image);
}

int images_bind(struct images *staged, const struct binding *binding, const char *at)
{
    TRY(grow(&staged->bindings, &staged->binding_capacity, staged->binding_count,
             sizeof *staged->bindings));
    struct binding *added = &staged->bindings[staged->binding_count++];
    *added = *binding;
    added->image = staged->image_count - 1;
    while (added->image &&
           offset_in(&staged->images[added->image], at) >= staged->images[added->image].bytes)
        added->image--;
    added->at = offset_in(&staged->images[added->image], at);
    return 0;
}

void images_refresh(struct images *staged)
{
    for (size_t index = 0; index < staged->image_count; index++)
        image_recheck(&staged->images[index]);
}

static bool moves(const struct binding *binding, enum access access)
{
    return (binding->access & access) == access && binding->view.bytes > 0;
}

static struct spot packed_bytes(const struct images *staged, const struct binding *binding)
{
    return spot_plus(staged->images[binding->image].block.spot, binding->at);
}

static int queue_copy(struct images *staged, const struct binding *binding,
                      enum image_direction direction)
{
    const struct view *view = &binding->view;
    if (staged->copied_by_caller && !binding->is_array)
        return 0;
    if (view_on_device(view) && !binding->is_array)
        report_transfer(&staged->request.origin, ROUTE_WHOLE, view->bytes);
    return image_queue(&staged->images[binding->image], direction,
                       (struct image_part){view, 0, view->bytes, binding->at});
}

int images_download(struct images *staged)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (moves(binding, ACCESS_READ) && !binding->is_array)
            TRY(queue_copy(staged, binding, IMAGE_DOWNLOAD));
    }
    return 0;
}

int images_downloaded(struct images *staged)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (binding->shape.type && moves(binding, ACCESS_READ))
            TRY(view_store(&binding->shape, 0, binding->shape.bytes,
                           packed_bytes(staged, binding)));
    }
    staged->filled = true;
    return 0;
}

int images_upload(struct images *staged, enum access access)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (!moves(binding, access))
            continue;
        if (binding->shape.type)
            TRY(view_fetch(&binding->shape, 0, binding->shape.bytes,
                           packed_bytes(staged, binding)));
        TRY(queue_copy(staged, binding, IMAGE_UPLOAD));
    }
    return 0;
}

/* Even after an error: the images are about to be reused. */
static int wait_for_copies(struct images *staged, int error)
{
    for (size_t index = 0; index < staged->image_count; index++)
        error = error_first(error, image_wait(&staged->images[index]));
    return error;
}

int images_wait(struct images *staged)
{
    return wait_for_copies(staged, 0);
}

int images_advance(struct images *staged, bool *idle)
{
    *idle = true;
    for (size_t index = 0; index < staged->image_count; index++) {
        int error = image_advance(&staged->images[index]);
        if (error) {
            *idle = true;
            return wait_for_copies(staged, error);
        }
        *idle = *idle && image_is_idle(&staged->images[index]);
    }
    return 0;
}

int images_fill(struct images *staged)
{
    const struct context *awaited = NULL;
    for (size_t index = 0; index < staged->binding_count; index++)
        if (!staged->bindings[index].is_array)
            TRY(view_await_user_work_once(&staged->bindings[index].view, &awaited));
    TRY(wait_for_copies(staged, images_download(staged)));
    return images_downloaded(staged);
}

int images_store(struct images *staged, enum access access)
{
    return wait_for_copies(staged, images_upload(staged, access));
}
