#include "enqueue/bounce.h"

/* Keeps the packed bytes as well aligned as the block. */
#define HEADER_BYTES 256

static bool suits(const struct view *view, enum family family, const struct context *context)
{
    enum policy policy = settings.staging[family];
    bool stages = policy != POLICY_OFF && policy != POLICY_FORBID && policy != POLICY_PASSTHROUGH;
    return stages && view_on_device(view) && !view->mixed && view->memory.context == context;
}

int bounce_open(struct bounce *bounce, struct view *view, enum family family,
                const struct context *context, size_t slack)
{
    bool ready = false;
    *bounce = (struct bounce){.view = *view};
    *view = (struct view){0};
    int error = suits(&bounce->view, family, context)
                    ? gather_prepare(&bounce->view, &bounce->kernel_args, &ready)
                    : 0;
    if (error || !ready ||
        !pool_take_pinned(bounce->view.memory.context, HEADER_BYTES + bounce->view.bytes + slack,
                          &bounce->block)) {
        bounce_close(bounce);
        return error;
    }
    bounce->arrived = (size_t *)bounce->block.spot.at;
    bounce->at = bounce->block.spot.at + HEADER_BYTES;
    return 0;
}

void bounce_close(struct bounce *bounce)
{
    pool_give(&bounce->block, 0);
    view_close(&bounce->view);
    *bounce = (struct bounce){0};
}

int bounce_pack(const struct bounce *bounce, struct stream *stream)
{
    return bounce->at ? gather_launch(stream, &bounce->kernel_args, PACK, bounce->at, NULL) : 0;
}

int bounce_unpack(const struct bounce *bounce, struct stream *stream)
{
    return bounce->at
               ? gather_launch(stream, &bounce->kernel_args, UNPACK, bounce->at, bounce->arrived)
               : 0;
}
