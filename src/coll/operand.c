#include "coll/operand.h"

#include <stdlib.h>

#include "datatype/reduce.h"
#include "staging/admit.h"

/* Takes scratch memory for a copy of the view with the same layout, and returns its base. */
static char *take_shaped(struct call *call, const struct view *view)
{
    enum {
        ALIGNMENT = 64
    };
    const struct datatype *type = view->type;
    MPI_Count step = llabs(type->extent), reach = (view->count - 1) * step;
    MPI_Count lowest = type->true_lower_bound - (type->extent < 0 ? reach : 0);
    size_t lead = (size_t)lowest % ALIGNMENT;
    /* A user operation may assign whole structs, with the padding after the last member. */
    size_t bytes = lead + reach + (type->true_extent > step ? type->true_extent : step);
    struct context *context = view->contiguous ? view->memory.context : NULL;
    return call_scratch(call, context, bytes).at + lead - lowest;
}

static void bind(struct call *call, const struct blocks *buffer, MPI_Count count, char *base,
                 enum access access)
{
    struct view view;
    if (count <= 0 || call->error)
        return;
    call->error = view_open(&view, buffer->name, *buffer->pointer, count, *buffer->type);
    if (!call->error)
        call_bind_shaped(call, &view, base, access);
}

static void stage(struct call *call, const struct blocks *buffer, MPI_Count read, MPI_Count written)
{
    MPI_Count count = read > written ? read : written;
    if (call->error || view_would_be_host(*buffer->pointer, count, *buffer->type))
        return;
    struct view view;
    call->error = view_open(&view, buffer->name, *buffer->pointer, count, *buffer->type);
    if (call->error)
        return;
    bool wanted = false;
    call->error = admit(&call->origin, call->family, buffer->name, &view, &wanted);
    char *base = wanted ? take_shaped(call, &view) : NULL;
    view_close(&view);
    if (!wanted)
        return;

    if (read == written) {
        bind(call, buffer, count, base, ACCESS_UPDATE);
    } else {
        bind(call, buffer, read, base, ACCESS_READ);
        bind(call, buffer, written, base, ACCESS_WRITE);
    }
    *buffer->pointer = base;
}

void operands_stage(struct call *call, const struct blocks *send, MPI_Count read,
                    const struct blocks *recv, MPI_Count written)
{
    if (*send->pointer == MPI_IN_PLACE) {
        stage(call, recv, read, written);
    } else if (*send->pointer == *recv->pointer) {
        /* Keep them the same, so that a host MPI which refuses this still does. */
        stage(call, recv, read, written);
        *send->pointer = *recv->pointer;
    } else {
        stage(call, send, read, 0);
        stage(call, recv, 0, written);
    }
}

static int reduce_views(struct call *call, const struct view *in, const struct view *inout,
                        const struct reduction *reduction)
{
    struct context *context = inout->memory.context;
    if (!view_on_device(in) || !view_on_device(inout) || in->memory.context != context ||
        !reduction_is_usable(context))
        return 0;
    call->served = true;
    struct stream *stream = &context->streams[STREAM_LOCAL];
    char *sources[] = {in->base, inout->base};
    TRY(context_await_user_work(context));
    TRY(reduction_launch(stream, reduction,
                         &(struct reduce_operands){sources, &inout->base, 2, 1, false}, 0,
                         inout->count));
    return stream_wait(stream);
}

static int reduce_on_device(struct call *call, const struct blocks *in, const struct blocks *inout,
                            MPI_Op op)
{
    struct reduction reduction;
    if (settings.staging[call->family] != POLICY_AUTO || *in->pointer == *inout->pointer ||
        !reduction_find(op, *in->type, &reduction))
        return 0;
    struct view source, target;
    TRY(view_open(&source, in->name, *in->pointer, in->count, *in->type));
    int error = view_open(&target, inout->name, *inout->pointer, inout->count, *inout->type);
    if (!error) {
        error = reduce_views(call, &source, &target, &reduction);
        view_close(&target);
    }
    view_close(&source);
    return error;
}

void operands_reduce_locally(struct call *call, const struct blocks *in, const struct blocks *inout,
                             MPI_Op op)
{
    if (call->error)
        return;
    if (view_would_be_host(*inout->pointer, inout->count, *inout->type)) {
        stage(call, in, in->count, 0);
        return;
    }
    call->error = reduce_on_device(call, in, inout, op);
    if (call->served)
        return;
    bool same = *in->pointer == *inout->pointer;
    stage(call, inout, inout->count, inout->count);
    if (same)
        *in->pointer = *inout->pointer;
    else
        stage(call, in, in->count, 0);
}
