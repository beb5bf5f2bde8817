#include "pipeline/pack.h"

#include "core/report.h"
#include "staging/admit.h"
#include "staging/image.h"

/* The part of the packed buffer that a call uses. */
struct packed_range {
    MPI_Count position;
    MPI_Count bytes;
};

/* False if there is nothing to stage, or an argument is invalid and the host MPI will say so. */
static bool involves_device(struct buffer_arg data, struct packed_arg packed)
{
    if (!*packed.position.pointer || !*packed.pointer || data.count <= 0)
        return false;
    MPI_Count position = array_at(packed.position, 0);
    if (position < 0 || packed.size < 0)
        return false;
    return !memory_is_host(*packed.pointer) ||
           !view_would_be_host(*data.pointer, data.count, *data.type);
}

/* MPICH does not check this, and would run past the image. */
static int find_range(struct packed_arg packed, MPI_Count bytes, struct packed_range *range)
{
    *range = (struct packed_range){array_at(packed.position, 0), bytes};
    if (bytes <= packed.size - range->position)
        return 0;
    return fail(MPI_ERR_TRUNCATE,
                "%s: the data takes %lld bytes from position %lld, but the size given is %lld; "
                "check the count and the size",
                packed.name, (long long)bytes, (long long)range->position, (long long)packed.size);
}

static int open_range(struct view *view, struct packed_arg packed, struct packed_range range)
{
    return view_open(view, packed.name, (char *)*packed.pointer + range.position, range.bytes,
                     MPI_BYTE);
}

/* Lets the host MPI do the call on images. */
static void stage_both(struct call *call, struct buffer_arg data, enum access access,
                       struct packed_arg packed, struct packed_range range)
{
    MPI_Datatype byte = MPI_BYTE;
    char *first = (char *)*packed.pointer + range.position;
    call_buffer(call, data, access);
    call_buffer(call, (struct buffer_arg){packed.name, (void **)&first, range.bytes, &byte},
                access == ACCESS_READ ? ACCESS_WRITE : ACCESS_READ);
    /* The host MPI adds the position again, which keeps its checks and messages as they were. */
    *packed.pointer = (void *)((uintptr_t)first - (uintptr_t)range.position);
}

static void advance_position(struct array_arg position, MPI_Count bytes)
{
    if (position.width == sizeof(int))
        *(int *)*position.pointer += (int)bytes;
    else
        *(MPI_Count *)*position.pointer += bytes;
}

static int copy_through_image(const struct origin *origin, const struct view *from,
                              const struct view *to, struct context *context)
{
    struct image image = {0};
    TRY(image_take(&image, context, from->bytes));
    int error = image_copy(&image, IMAGE_DOWNLOAD, image_all_of(from));
    if (!error && !(error = image_copy(&image, IMAGE_UPLOAD, image_all_of(to))))
        report_transfer(origin, ROUTE_WHOLE, from->bytes);
    image_give(&image);
    return error;
}

static int copy_packed(const struct origin *origin, const struct view *data, enum access access,
                       const struct view *bytes)
{
    const struct context *awaited = NULL;
    struct context *context = data->memory.context;
    struct spot spot = {bytes->contiguous, PLACE_DEVICE};
    TRY(view_await_user_work_once(data, &awaited));
    TRY(view_await_user_work_once(bytes, &awaited));
    if (!view_on_device(bytes) || bytes->memory.context != context)
        return access == ACCESS_READ ? copy_through_image(origin, data, bytes, context)
                                     : copy_through_image(origin, bytes, data, context);
    return access == ACCESS_READ ? view_fetch(data, 0, data->bytes, spot)
                                 : view_store(data, 0, data->bytes, spot);
}

/* The host MPI's native packed form is the data's bytes in order, as gpumpi's is. So it need not
 * pack an image again, in which MPICH 4.0 can lose bytes (see datatype_describe_image). */
static int pack_natively(struct call *call, const struct view *data, const char *name,
                         enum access access, struct packed_arg packed, struct packed_range range)
{
    struct view bytes;
    bool stage = false;
    TRY(admit(&call->origin, call->family, name, data, &stage));
    if (!stage)
        return 0;
    TRY(open_range(&bytes, packed, range));
    int error = copy_packed(&call->origin, data, access, &bytes);
    view_close(&bytes);
    TRY(error);
    advance_position(packed.position, range.bytes);
    call->served = true;
    return 0;
}

void describe_pack(struct call *call, struct buffer_arg data, enum access access,
                   struct packed_arg packed)
{
    struct view view;
    struct packed_range range = {0};
    if (call->error || !involves_device(data, packed))
        return;
    call->error = view_open(&view, data.name, *data.pointer, data.count, *data.type);
    if (!call->error)
        call->error = find_range(packed, (MPI_Count)view.bytes, &range);
    if (!call->error && view_on_device(&view) && call->origin.comm != MPI_COMM_NULL)
        call->error = pack_natively(call, &view, data.name, access, packed, range);
    view_close(&view);
    if (!call->error && !call->served)
        stage_both(call, data, access, packed, range);
}

void describe_pack_external(struct call *call, const char *representation, struct buffer_arg data,
                            enum access access, struct packed_arg packed)
{
    struct datatype *type = NULL;
    struct packed_range range = {0};
    if (call->error || !representation || !involves_device(data, packed))
        return;
    call->error = datatype_get(*data.type, &type);
    if (!type)
        return;
    datatype_release(type);
#ifdef HOST_HAS_Pack_external_size_c
    MPI_Count bytes = 0;
    call->error = host.Pack_external_size_c(representation, data.count, *data.type, &bytes);
#else
    MPI_Aint bytes = 0;
    call->error = host.Pack_external_size(representation, (int)data.count, *data.type, &bytes);
#endif
    if (!call->error)
        call->error = find_range(packed, bytes, &range);
    if (!call->error)
        stage_both(call, data, access, packed, range);
}
