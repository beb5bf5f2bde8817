#include "pipeline/call_images.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"

/* Released sets keep their arrays, so that steady state allocates nothing. Under the job lock. */
static struct staged *spares;

int images_create(const struct origin *origin, struct staged **staged)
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

void images_release(struct staged *staged)
{
    if (!staged)
        return;
    for (size_t index = 0; index < staged->binding_count; index++) {
        view_close(&staged->bindings[index].view);
        view_close(&staged->bindings[index].shape);
    }
    for (size_t index = 0; index < staged->scratch_count; index++)
        pool_give(&staged->scratch[index].block, staged->scratch[index].bytes);
    while (staged->type_count)
        host.Type_free(&staged->types[--staged->type_count]);
    staged->binding_count = staged->scratch_count = 0;
    staged->filled = false;
    job_lock();
    staged->next_spare = spares;
    spares = staged;
    job_unlock();
}

/* Makes room for entry `count`. */
static int grow(void **entries, size_t *capacity, size_t count, size_t entry_bytes)
{
    if (count < *capacity)
        return 0;
    size_t larger = count ? 2 * count : 4;
    void *moved = reallocarray(*entries, larger, entry_bytes);
    if (!moved)
        return fail_no_memory();
    *entries = moved;
    *capacity = larger;
    return 0;
}

int images_add_scratch(struct staged *staged, struct context *context, size_t bytes,
                       struct spot *spot)
{
    TRY(grow((void **)&staged->scratch, &staged->scratch_capacity, staged->scratch_count,
             sizeof *staged->scratch));
    struct scratch *scratch = &staged->scratch[staged->scratch_count];
    *scratch = (struct scratch){.context = context, .bytes = bytes ? bytes : 1};
    TRY(pool_take(context, scratch->bytes, &scratch->block));
    staged->scratch_count++;
    *spot = scratch->block.spot;
    return 0;
}

int images_add_binding(struct staged *staged, const struct binding *binding)
{
    TRY(grow((void **)&staged->bindings, &staged->binding_capacity, staged->binding_count,
             sizeof *staged->bindings));
    staged->bindings[staged->binding_count++] = *binding;
    return 0;
}

int images_add_type(struct staged *staged, MPI_Datatype type)
{
    TRY(grow((void **)&staged->types, &staged->type_capacity, staged->type_count,
             sizeof(MPI_Datatype)));
    staged->types[staged->type_count++] = type;
    return 0;
}

struct spot images_spot(const struct staged *staged, char *at)
{
    for (size_t index = 0; index < staged->scratch_count; index++) {
        const struct scratch *scratch = &staged->scratch[index];
        if ((uintptr_t)at - (uintptr_t)scratch->block.spot.at < scratch->bytes)
            return (struct spot){at, scratch->block.spot.place};
    }
    return (struct spot){at, PLACE_PAGEABLE};
}

void images_refresh(struct staged *staged)
{
    for (size_t index = 0; index < staged->scratch_count; index++)
        if (staged->scratch[index].context)
            pool_refresh(&staged->scratch[index].block, staged->scratch[index].context);
    for (size_t index = 0; index < staged->binding_count; index++)
        staged->bindings[index].image = images_spot(staged, staged->bindings[index].image.at);
}

static bool moves(const struct binding *binding, enum access access)
{
    return (binding->access & access) == access && binding->view.bytes > 0;
}

static int await_user_work(const struct staged *staged)
{
    const struct context *awaited = NULL;
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        const struct view *view = &binding->view;
        if (binding->is_array || !view_on_device(view))
            continue;
        if (view->scattered || view->memory.context != awaited)
            TRY(view_await_user_work(view));
        awaited = view->memory.context;
    }
    return 0;
}

/* Queues one copy behind those on `*busy`, so that a call with many blocks waits once. */
static int queue_copy(const struct staged *staged, const struct binding *binding,
                      enum stream_role role, struct stream **busy)
{
    const struct view *view = &binding->view;
    struct stream *stream = NULL;
    if (view_on_device(view)) {
        stream = &view->memory.context->streams[role];
        if (*busy && *busy != stream)
            TRY(stream_wait(*busy));
        *busy = stream;
        if (!binding->is_array)
            report_transfer(&staged->request.origin, ROUTE_WHOLE, view->bytes);
    }
    if (role == STREAM_DOWN)
        return view_read(view, 0, view->bytes, binding->image, stream);
    return view_write(view, 0, view->bytes, binding->image, stream);
}

static int copy_all(const struct staged *staged, enum access access, enum stream_role role)
{
    struct stream *busy = NULL;
    int error = 0;
    for (size_t index = 0; !error && index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (moves(binding, access) && (role == STREAM_UP || !binding->is_array))
            error = queue_copy(staged, binding, role, &busy);
    }
    /* Even after an error: the images are about to be reused. */
    int waited = busy ? stream_wait(busy) : 0;
    return error ? error : waited;
}

int images_fill(struct staged *staged)
{
    TRY(await_user_work(staged));
    TRY(copy_all(staged, ACCESS_READ, STREAM_DOWN));
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (binding->shape.type && moves(binding, ACCESS_READ))
            TRY(view_store(&binding->shape, 0, binding->shape.bytes, binding->image));
    }
    staged->filled = true;
    return 0;
}

int images_store(struct staged *staged, enum access access)
{
    for (size_t index = 0; index < staged->binding_count; index++) {
        const struct binding *binding = &staged->bindings[index];
        if (binding->shape.type && moves(binding, access))
            TRY(view_fetch(&binding->shape, 0, binding->shape.bytes, binding->image));
    }
    return copy_all(staged, access, STREAM_UP);
}
