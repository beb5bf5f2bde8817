#include "stream.h"

#include <stdlib.h>

#include "capture.h"
#include "region.h"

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

struct word {
    char *at;
    size_t bytes;
    uint64_t value;
    unsigned flags;
};

static CUresult lost_word(const struct word *word)
{
    say("the word at %p was freed or unregistered before the stream reached it", (void *)word->at);
    return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult write_word(const void *data)
{
    const struct word *word = data;
    void *at = region_reach(word->at, word->bytes);
    if (!at)
        return lost_word(word);
    if (word->bytes == sizeof(uint32_t))
        __atomic_store_n((uint32_t *)at, (uint32_t)word->value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)at, word->value, __ATOMIC_RELEASE);
    return CUDA_SUCCESS;
}

static CUresult await_word(const void *data)
{
    const struct word *word = data;
    void *at = region_reach(word->at, word->bytes);
    if (!at)
        return lost_word(word);
    uint32_t past = __atomic_load_n((uint32_t *)at, __ATOMIC_ACQUIRE) - (uint32_t)word->value;
    bool ready = word->flags == CU_STREAM_WAIT_VALUE_EQ ? past == 0 : past <= INT32_MAX;
    return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult queue_word(CUstream handle, CUresult (*run)(const void *), struct word word)
{
    struct stream *stream;
    TRY(stream_use(handle, &stream));
    if ((uintptr_t)word.at % word.bytes || !region_reach(word.at, word.bytes))
        return CUDA_ERROR_INVALID_VALUE;
    return schedule_work(stream, run, &word, sizeof word);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return queue_word(stream, write_word, (struct word){address_of(addr), 4, value, flags});
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr addr, cuuint64_t value, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return queue_word(stream, write_word, (struct word){address_of(addr), 8, value, flags});
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *paramArray,
                            unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (count == 0 || count >= 256 || flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (const CUstreamBatchMemOpParams *each = paramArray; each < paramArray + count; each++) {
        bool wide = each->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        if (!wide && each->operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)
            return CUDA_ERROR_NOT_SUPPORTED;
        TRY(queue_word(stream, write_word,
                       (struct word){address_of(each->writeValue.address), wide ? 8 : 4,
                                     wide ? each->writeValue.value64 : each->writeValue.value,
                                     each->writeValue.flags}));
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (flags != CU_STREAM_WAIT_VALUE_GEQ && flags != CU_STREAM_WAIT_VALUE_EQ)
        return CUDA_ERROR_NOT_SUPPORTED;
    return queue_word(stream, await_word, (struct word){address_of(addr), 4, value, flags});
}
