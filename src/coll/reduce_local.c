/* MPI_Reduce_local. */
#include "coll/coll.h"
#include "coll/shaped.h"
#include "datatype/reduce.h"
#include "staging/admit.h"

static void stage(struct call *call, struct buffer_arg buffer, enum access access)
{
    struct view view = {0};
    bool wanted = false;
    if (call->error || view_would_be_host(*buffer.pointer, buffer.count, *buffer.type))
        return;
    call->error = view_open(&view, buffer.name, *buffer.pointer, buffer.count, *buffer.type);
    if (!call->error)
        call->error = admit(&call->origin, call->family, buffer.name, &view, &wanted);
    if (wanted) {
        struct extent extent = {0};
        extent_add(&extent, 0, buffer.count, view.type);
        *buffer.pointer =
            shaped_take(call, view.contiguous ? view.memory.context : NULL, &extent, false);
        call_bind_shaped(call, &view, *buffer.pointer, access);
    }
    view_close(&view);
}

static int reduce_views(struct call *call, const struct view *in, const struct view *inout,
                        const struct reduction *reduction)
{
    struct context *context = inout->memory.context;
    if (!view_on_device(in) || !view_on_device(inout) || in->memory.context != context)
        return 0;
    TRY(context_await_user_work(context));
    if (!reduction_is_usable(context))
        return 0;
    call->served = true;
    struct stream *stream = &context->streams[STREAM_LOCAL];
    char *sources[] = {in->base, inout->base};
    TRY(reduction_launch(stream, reduction,
                         &(struct reduce_operands){sources, &inout->base, 2, 1, false}, 0,
                         inout->count));
    return stream_wait(stream);
}

static int reduce_on_device(struct call *call, struct buffer_arg in, struct buffer_arg inout,
                            MPI_Op op)
{
    struct reduction reduction;
    if (settings.staging[call->family] != POLICY_AUTO || *in.pointer == *inout.pointer ||
        !reduction_find(op, *in.type, &reduction))
        return 0;
    struct view source, target;
    TRY(view_open(&source, in.name, *in.pointer, in.count, *in.type));
    int error = view_open(&target, inout.name, *inout.pointer, inout.count, *inout.type);
    if (!error) {
        error = reduce_views(call, &source, &target, &reduction);
        view_close(&target);
    }
    view_close(&source);
    return error;
}

void coll_reduce_local(struct call *call, struct buffer_arg in, struct buffer_arg inout, MPI_Op op)
{
    if (!view_would_be_host(*inout.pointer, inout.count, *inout.type))
        call->error = reduce_on_device(call, in, inout, op);
    if (call->served)
        return;
    bool same = *in.pointer == *inout.pointer;
    stage(call, inout, ACCESS_UPDATE);
    if (same)
        *in.pointer = *inout.pointer;
    else
        stage(call, in, ACCESS_READ);
}
