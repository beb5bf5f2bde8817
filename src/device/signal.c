#include "device/signal.h"

#include <string.h>

#include "core/error.h"
#include "device/internal.h"
#include "device/stream.h"

/* Each takes the GPU 0.7 us, so with a third a copy is as quick. */
#define MOST_WORDS 2

static CUstreamBatchMemOpParams store_of(void *to, const void *from, size_t bytes)
{
    CUstreamBatchMemOpParams store = {
        .writeValue = {.operation = bytes == sizeof(uint32_t) ? CU_STREAM_MEM_OP_WRITE_VALUE_32
                                                              : CU_STREAM_MEM_OP_WRITE_VALUE_64,
                       .address = (CUdeviceptr)to}};
    memcpy(&store.writeValue.value64, from, bytes);
    return store;
}

bool signal_write(struct stream *stream, void *to, const void *from, size_t bytes)
{
    size_t low_bits = (uintptr_t)to | bytes;
    size_t word = low_bits % sizeof(uint64_t) ? sizeof(uint32_t) : sizeof(uint64_t);
    if (bytes == 0 || low_bits % word || bytes > MOST_WORDS * word)
        return false;
    CUstreamBatchMemOpParams stores[MOST_WORDS];
    unsigned count = 0;
    for (size_t done = 0; done < bytes; done += word)
        stores[count++] = store_of((char *)to + done, (const char *)from + done, word);
    return IN_CONTEXT(stream->context,
                      driver.cuStreamBatchMemOp(stream->handle, count, stores, 0)) == CUDA_SUCCESS;
}

int signal_send(struct stream *stream, _Atomic uint32_t *word, bool pinned, uint32_t value)
{
    if (pinned && signal_write(stream, (void *)word, &value, sizeof value))
        return 0;
    TRY(stream_wait(stream));
    atomic_store(word, value);
    return 0;
}
