/* Words that a stream writes, or waits for. */
#include "region.h"
#include "stream.h"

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

/* "Greater or equal" is cyclic: it goes by the sign of the difference. */
static CUresult await_word(const void *data)
{
    const struct word *word = data;
    void *at = region_reach(word->at, word->bytes);
    if (!at)
        return lost_word(word);
    int64_t past = word->bytes == sizeof(uint32_t)
                       ? (int32_t)(__atomic_load_n((uint32_t *)at, __ATOMIC_ACQUIRE) - word->value)
                       : (int64_t)(__atomic_load_n((uint64_t *)at, __ATOMIC_ACQUIRE) - word->value);
    bool ready = word->flags == CU_STREAM_WAIT_VALUE_EQ ? past == 0 : past >= 0;
    return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult queue_word(CUstream handle, CUresult (*run)(const void *), struct word word)
{
    struct stream *stream;
    if (run == await_word && word.flags != CU_STREAM_WAIT_VALUE_GEQ &&
        word.flags != CU_STREAM_WAIT_VALUE_EQ)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(stream_use(handle, &stream));
    if ((uintptr_t)word.at % word.bytes || !region_reach(word.at, word.bytes))
        return CUDA_ERROR_INVALID_VALUE;
    return schedule_work(stream, run, &word, sizeof word);
}

#define WORD_CALL(name, run, type)                                                                 \
    CUresult name(CUstream stream, CUdeviceptr addr, type value, unsigned flags)                   \
    {                                                                                              \
        DRIVER_CALL(NEEDS_CONTEXT);                                                                \
        return queue_word(stream, run,                                                             \
                          (struct word){address_of(addr), sizeof value, value, flags});            \
    }

WORD_CALL(cuStreamWriteValue32, write_word, cuuint32_t)
WORD_CALL(cuStreamWriteValue64, write_word, cuuint64_t)
WORD_CALL(cuStreamWaitValue32, await_word, cuuint32_t)
WORD_CALL(cuStreamWaitValue64, await_word, cuuint64_t)

/* The parameters of a write and of a wait are laid out alike. */
static CUresult queue_one_of_batch(CUstream stream, const CUstreamBatchMemOpParams *each)
{
    char *at = address_of(each->writeValue.address);
    struct word narrow = {at, 4, each->writeValue.value, each->writeValue.flags};
    struct word wide = {at, 8, each->writeValue.value64, each->writeValue.flags};
    switch (each->operation) {
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        return queue_word(stream, write_word, narrow);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        return queue_word(stream, write_word, wide);
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
        return queue_word(stream, await_word, narrow);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
        return queue_word(stream, await_word, wide);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *paramArray,
                            unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (count == 0 || count >= 256 || flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned index = 0; index < count; index++)
        TRY(queue_one_of_batch(stream, &paramArray[index]));
    return CUDA_SUCCESS;
}
