#include "pipeline/call.h"

#include "pipeline/call_images.h"
#include "pipeline/progress.h"
#include "staging/admit.h"

static bool has_images(struct call *call)
{
    if (!call->error && !call->staged)
        call->error = images_create(&call->origin, &call->staged);
    return !call->error;
}

struct spot call_scratch(struct call *call, struct context *context, size_t bytes)
{
    struct spot spot = {0};
    if (has_images(call))
        call->error = images_add(call->staged, context, bytes, &spot);
    return spot;
}

static void add_binding(struct call *call, struct binding *binding, const char *at)
{
    if (has_images(call))
        call->error = images_bind(call->staged, binding, at);
    if (call->error) {
        view_close(&binding->view);
        view_close(&binding->shape);
    }
}

void call_keep_type(struct call *call, MPI_Datatype type)
{
    call->error = images_add_type(call->staged, type);
    if (call->error)
        host.Type_free(&type);
}

void call_bind(struct call *call, struct view *view, struct spot image, enum access access)
{
    add_binding(call, &(struct binding){.view = *view, .access = access}, image.at);
    *view = (struct view){0};
}

void call_bind_shaped(struct call *call, struct view *view, char *base, enum access access)
{
    struct binding binding = {.view = *view, .access = access};
    char *at = NULL;
    if (view->contiguous) {
        at = (char *)((uintptr_t)base + (uintptr_t)view->contiguous - (uintptr_t)view->base);
    } else if (view->bytes > 0) {
        at = call_scratch(call, view_on_device(view) ? view->memory.context : NULL, view->bytes).at;
        if (!call->error)
            call->error = view_open_as(&binding.shape, "image", base, view->count, view->type);
    }
    add_binding(call, &binding, at);
    *view = (struct view){0};
}

void call_buffer(struct call *call, struct buffer_arg buffer, enum access access)
{
    if (call->error || *buffer.pointer == MPI_IN_PLACE ||
        view_would_be_host(*buffer.pointer, buffer.count, *buffer.type))
        return;
    struct view view = {0};
    bool stage = false;
    call->error = view_open(&view, buffer.name, *buffer.pointer, buffer.count, *buffer.type);
    if (!call->error)
        call->error = admit(&call->origin, call->family, buffer.name, &view, &stage);
    if (!call->error && stage) {
        call->error = datatype_gapless(view.type, buffer.type);
        struct spot image = call_scratch(call, view.memory.context, view.bytes);
        *buffer.pointer = image.at;
        call_bind(call, &view, image, access);
    }
    view_close(&view);
}

static int open_array(const struct call *call, struct array_arg array, size_t length,
                      struct view *view)
{
    MPI_Count bytes;
    if (__builtin_mul_overflow(length, array.width, &bytes))
        return fail(MPI_ERR_COUNT, "%s: %zu entries exceed the address space; check the count",
                    array.name, length);
    TRY(view_open(view, array.name, *array.pointer, bytes, MPI_BYTE));
    bool stage;
    if (settings.staging[call->family] == POLICY_FORBID)
        TRY(admit(&call->origin, call->family, array.name, view, &stage));
    return view_await_user_work(view);
}

void call_array(struct call *call, struct array_arg array, size_t length, enum access access)
{
    if (call->error || length == 0 || memory_is_host(*array.pointer) ||
        settings.staging[call->family] == POLICY_OFF)
        return;
    struct binding binding = {.access = access, .is_array = true};
    const struct view *view = &binding.view;
    call->error = open_array(call, array, length, &binding.view);
    struct spot image = call_scratch(call, view->memory.context, view->bytes);
    if (!call->error && (access & ACCESS_READ))
        call->error = view_fetch(view, 0, view->bytes, image);
    if (!call->error)
        *array.pointer = image.at;
    add_binding(call, &binding, image.at);
}

bool call_begin(struct call *call)
{
    if (call->error || call->served)
        return false;
    if (call->staged && !call->staged->filled) {
        call->error = images_fill(call->staged);
        if (call->error)
            return false;
    }
    if (call->form == CALL_BLOCKING) {
        call->blocked = true;
        progress_block();
    }
    return true;
}

static int store_after(struct images *staged, int host_result)
{
    return images_store(staged, host_result ? ACCESS_UPDATE : ACCESS_WRITE);
}

static int finish_request(struct request *request)
{
    return store_after((struct images *)request, request->error);
}

static void destroy_request(struct request *request)
{
    images_release((struct images *)request);
}

/* The program will never ask again, so this is the last chance to deliver. */
static void finish_freed_request(struct request *request)
{
    request->error = progress_wait(&request->handle, &request->status);
    error_raise(&request->origin, finish_request(request));
    destroy_request(request);
}

static int leave_to_request(const struct call *call)
{
    static const struct request_kind kind = {
        .finish = finish_request, .abandon = finish_freed_request, .destroy = destroy_request};
    call->staged->request.kind = &kind;
    /* If this fails the images are not released, because the host MPI may be using them. */
    return request_track_or_finish(&call->staged->request, *call->request);
}

/* Stores the images, hands them on or drops them. Returns an error of gpumpi's own, or 0. */
static int settle_images(struct call *call, int host_result)
{
    bool ran = !call->error && !call->served;
    bool has_request = call->form == CALL_NONBLOCKING;
    if (ran && !host_result && has_request)
        return leave_to_request(call);
    if (ran && !host_result && call->keep) {
        *call->keep = call->staged;
        return 0;
    }
    int error = ran && !has_request ? store_after(call->staged, host_result) : 0;
    images_release(call->staged);
    return error;
}

int call_end(struct call *call, int host_result)
{
    if (call->blocked)
        progress_unblock();
    int error = call->staged ? settle_images(call, host_result) : 0;
    if (host_result)
        return host_result;
    return error_raise(&call->origin, call->error ? call->error : error);
}
