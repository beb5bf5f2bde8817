#include "device/stream.h"

#include "core/error.h"
#include "core/job.h"
#include "device/internal.h"

/* Up to this size the driver has the compute engine do a plain upload. On a shared GPU that costs a
 * switch between processes, some 145 us, which a 2D copy on a copy engine does not. */
#define LARGEST_INLINE_UPLOAD ((size_t)24 << 10)

#define FAULT_CHECK_SECONDS 0.05

static CUmemorytype memory_type(enum place place)
{
    return place == PLACE_DEVICE ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

bool stream_copy_rows(struct stream *stream, struct spot to, size_t to_pitch, struct spot from,
                      size_t from_pitch, size_t row_bytes, size_t rows)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = memory_type(from.place),
        .srcHost = from.at,
        .srcDevice = (CUdeviceptr)from.at,
        .srcPitch = from_pitch,
        .dstMemoryType = memory_type(to.place),
        .dstHost = to.at,
        .dstDevice = (CUdeviceptr)to.at,
        .dstPitch = to_pitch,
        .WidthInBytes = row_bytes,
        .Height = rows,
    };
    return IN_CONTEXT(stream->context, driver.cuMemcpy2DAsync(&copy, stream->handle)) ==
           CUDA_SUCCESS;
}

/* The driver turns a single row back into a plain copy. An odd last byte therefore goes as two rows
 * of one byte, which writes its neighbour a second time. */
static bool upload_as_rows(struct stream *stream, struct spot to, struct spot from, size_t bytes)
{
    size_t half = bytes / 2;
    return stream_copy_rows(stream, to, half, from, half, half, 2) &&
           (bytes % 2 == 0 || stream_copy_rows(stream, spot_plus(to, bytes - 2), 1,
                                               spot_plus(from, bytes - 2), 1, 1, 2));
}

static CUresult queue_copy(CUstream stream, struct spot to, struct spot from, size_t bytes)
{
    if (to.place != PLACE_DEVICE)
        return driver.cuMemcpyDtoHAsync(to.at, (CUdeviceptr)from.at, bytes, stream);
    if (from.place != PLACE_DEVICE)
        return driver.cuMemcpyHtoDAsync((CUdeviceptr)to.at, from.at, bytes, stream);
    return driver.cuMemcpyAsync((CUdeviceptr)to.at, (CUdeviceptr)from.at, bytes, stream);
}

int stream_copy(struct stream *stream, struct spot to, struct spot from, size_t bytes)
{
    if (bytes == 0)
        return 0;
    if (from.place == PLACE_PINNED && bytes >= 2 && bytes <= LARGEST_INLINE_UPLOAD &&
        upload_as_rows(stream, to, from, bytes))
        return 0;
    return driver_check(IN_CONTEXT(stream->context, queue_copy(stream->handle, to, from, bytes)),
                        "a copy to or from the device");
}

int stream_wait(struct stream *stream)
{
    return driver_check(IN_CONTEXT(stream->context, driver.cuStreamSynchronize(stream->handle)),
                        "waiting for the GPU");
}

int stream_check_now(struct stream *stream)
{
    CUresult result = IN_CONTEXT(stream->context, driver.cuStreamQuery(stream->handle));
    return result == CUDA_ERROR_NOT_READY ? 0 : driver_check(result, "work on the GPU");
}

int stream_check(struct stream *stream)
{
    double now = job_clock();
    if (now - stream->checked_at < FAULT_CHECK_SECONDS)
        return 0;
    TRY(stream_check_now(stream));
    stream->checked_at = now;
    return 0;
}
