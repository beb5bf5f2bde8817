#include "stream.h"

#include <stdlib.h>

#include "capture.h"

/* A few destroyed records are left alone, so that their handles are still seen to be stale. */
static struct stream *reusable_record(void)
{
    enum {
        QUARANTINE = 16
    };
    static unsigned turn;
    unsigned unused = 0;
    struct stream *candidates[QUARANTINE];
    for (struct stream *s = all_streams; s && unused < QUARANTINE; s = s->next)
        if (!s->context && !s->retired && !s->first)
            candidates[unused++] = s;
    return unused == QUARANTINE ? candidates[turn++ % QUARANTINE] : NULL;
}

static CUresult create(struct context *context, bool blocking, struct stream **made)
{
    struct stream *stream = reusable_record();
    if (!stream) {
        stream = calloc(1, sizeof *stream);
        if (!stream)
            return CUDA_ERROR_OUT_OF_MEMORY;
        stream->next = all_streams;
        all_streams = stream;
    }
    stream->context = stream->worked_for = context;
    stream->blocking = blocking;
    *made = stream;
    return CUDA_SUCCESS;
}

static CUresult find_default(bool per_thread, struct stream **stream)
{
    struct context *context;
    TRY(context_current(&context));
    for (*stream = all_streams; *stream; *stream = (*stream)->next) {
        struct stream *s = *stream;
        if (s->context == context &&
            (per_thread ? s->per_thread && pthread_equal(s->thread, pthread_self()) : s->legacy))
            return CUDA_SUCCESS;
    }
    TRY(create(context, per_thread, stream));
    (*stream)->legacy = !per_thread;
    (*stream)->per_thread = per_thread;
    (*stream)->thread = pthread_self();
    return CUDA_SUCCESS;
}

static bool is_default(CUstream handle)
{
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    if (is_default(handle))
        return find_default(handle == CU_STREAM_PER_THREAD, stream);
    *stream = (struct stream *)handle;
    if (!(*stream)->context)
        misuse((*stream)->retired ? "the stream's context was destroyed or reset"
                                  : "the stream was destroyed");
    return (*stream)->context->fault;
}

CUresult stream_use(CUstream handle, struct stream **stream)
{
    TRY(stream_find(handle, stream));
    struct stream *own = *stream;
    TRY(capture_check_use(own));
    for (struct stream *other = all_streams; other; other = other->next)
        if (other->worked_for == own->context &&
            ((own->legacy && other->blocking) || (own->blocking && other->legacy)))
            TRY(schedule_after(own, end_of(other)));
    return CUDA_SUCCESS;
}

CUresult stream_finish(struct stream *stream)
{
    TRY(capture_check_wait(stream));
    schedule_wait(end_of(stream));
    return stream->worked_for->fault;
}

CUresult streams_join(struct context *context, struct point *point)
{
    struct stream *join = all_streams;
    while (join && !(join->joins && join->context == context))
        join = join->next;
    if (!join)
        TRY(create(context, false, &join));
    join->joins = true;
    for (struct stream *other = all_streams; other; other = other->next)
        if (other->worked_for == context)
            TRY(schedule_after(join, end_of(other)));
    *point = end_of(join);
    return CUDA_SUCCESS;
}

static void destroy(struct stream *stream)
{
    stream->context = NULL;
    stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
}

void streams_destroy(const struct context *context)
{
    for (struct stream *s = all_streams; s; s = s->next) {
        if (s->context == context) {
            s->retired = true;
            destroy(s);
        }
    }
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream;
    if (Flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(create(call.context, Flags == CU_STREAM_DEFAULT, &stream));
    *phStream = (CUstream)stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    if (is_default(hStream))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_find(hStream, &stream));
    destroy(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    *pctx = (CUcontext)stream->context;
    return CUDA_SUCCESS;
}

/* Asking about a blocking stream does not order it after the legacy stream; only work does. */
static CUresult find_to_wait(CUstream handle, struct stream **stream)
{
    TRY(stream_find(handle, stream));
    return (*stream)->legacy ? stream_use(handle, stream) : capture_check_wait(*stream);
}

CUresult cuStreamQuery(CUstream hStream)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    struct stream *stream;
    TRY(find_to_wait(hStream, &stream));
    return schedule_poll(end_of(stream)) ? stream->context->fault : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    struct stream *stream;
    TRY(find_to_wait(hStream, &stream));
    return stream_finish(stream);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_use(hStream, &stream));
    return fn ? schedule_host_function(stream, fn, userData) : CUDA_ERROR_INVALID_VALUE;
}
