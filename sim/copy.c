/* Copies and fills. Each returns as early as the driver's documentation allows it to. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "region.h"
#include "settings.h"
#include "stream.h"

/* An upload from pageable memory may return with this much still in the driver's staging buffer. */
static const size_t STAGING_BYTES = (size_t)64 << 10;

enum side {
    SIDE_ANY,
    SIDE_HOST,
    SIDE_DEVICE
};

struct end {
    char *at;
    enum side said; /* what the caller declared */
    size_t pitch;
    /* Found by classify. */
    bool on_device;
    bool unlisted; /* in no region, and so reached at its own address */
};

struct copy {
    struct end to, from;
    size_t width, rows;
    char *staged; /* a snapshot that `from` points to, freed after the copy */
};

static size_t extent(const struct copy *copy, const struct end *end)
{
    return (copy->rows - 1) * end->pitch + copy->width;
}

static bool is_pageable(const struct end *end)
{
    return end->unlisted && !end->on_device;
}

static CUresult classify(struct end *end, size_t bytes)
{
    struct region *region = region_find(end->at);
    end->unlisted = !region;
    if (region) {
        end->on_device = !region_is_host(region);
        bool mistaken = end->said == SIDE_HOST && region_is_hidden(region);
        return region_reach(end->at, bytes) && !mistaken ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    end->on_device = end->said == SIDE_DEVICE;
    if (!end->at || in_device_space(end->at) ||
        (end->on_device && settings.ordinary == ORDINARY_HOST))
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static char *reach(const struct end *end, size_t bytes)
{
    char *at = end->unlisted ? end->at : region_reach(end->at, bytes);
    if (!at)
        say("%zu bytes at %p were freed or unmapped before the stream reached them", bytes,
            (void *)end->at);
    return at;
}

static CUresult run_copy(const void *data)
{
    const struct copy *copy = data;
    char *to = reach(&copy->to, extent(copy, &copy->to));
    const char *from = reach(&copy->from, extent(copy, &copy->from));
    for (size_t row = 0; to && from && row < copy->rows; row++)
        memmove(to + row * copy->to.pitch, from + row * copy->from.pitch, copy->width);
    free(copy->staged);
    return to && from ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult copy_now(struct stream *stream, const struct copy *copy)
{
    TRY(stream_finish(stream));
    return run_copy(copy);
}

/* The source has been read on return, but the last of it may not have arrived. */
static CUresult upload_pageable(struct stream *stream, struct copy copy)
{
    size_t bytes = extent(&copy, &copy.from);
    if (bytes > STAGING_BYTES) {
        if (copy.rows > 1)
            return copy_now(stream, &copy);
        copy.width = bytes - STAGING_BYTES;
        TRY(copy_now(stream, &copy));
        copy.to.at += copy.width;
        copy.from.at += copy.width;
        copy.width = bytes = STAGING_BYTES;
    }
    copy.staged = malloc(bytes);
    if (!copy.staged)
        return CUDA_ERROR_OUT_OF_MEMORY;
    copy.from.at = memcpy(copy.staged, copy.from.at, bytes);
    CUresult result = schedule_work(stream, run_copy, &copy, sizeof copy);
    if (result != CUDA_SUCCESS)
        free(copy.staged);
    return result;
}

static _Atomic long long bytes_copied[2];

long long gpumpi_sim_bytes_copied(bool to_device)
{
    return bytes_copied[to_device];
}

static CUresult start_copy(struct copy copy, CUstream handle, bool synchronous)
{
    struct stream *stream;
    if (!copy.width || !copy.rows)
        return CUDA_SUCCESS;
    TRY(stream_use(handle, &stream));
    TRY(classify(&copy.to, extent(&copy, &copy.to)));
    TRY(classify(&copy.from, extent(&copy, &copy.from)));
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return schedule_work(stream, run_copy, &copy, sizeof copy);
    bool within_device = copy.to.on_device && copy.from.on_device;
    if (copy.to.on_device != copy.from.on_device)
        bytes_copied[copy.to.on_device] += (long long)(copy.width * copy.rows);
    bool within_host = !copy.to.on_device && !copy.from.on_device;
    /* Today's drivers finish a download to pageable memory first, but they do not promise to. */
    if (is_pageable(&copy.to) && in_device_space(copy.from.at) && !synchronous)
        return schedule_work(stream, run_copy, &copy, sizeof copy);
    if (is_pageable(&copy.to) || (within_host && is_pageable(&copy.from)))
        return copy_now(stream, &copy);
    if (is_pageable(&copy.from) && in_device_space(copy.to.at))
        return upload_pageable(stream, copy);
    if (is_pageable(&copy.from) || (synchronous && !within_device))
        return copy_now(stream, &copy);
    return schedule_work(stream, run_copy, &copy, sizeof copy);
}

static struct end anywhere(CUdeviceptr pointer)
{
    return (struct end){.at = address_of(pointer), .said = SIDE_ANY};
}

static struct end device(CUdeviceptr pointer)
{
    return (struct end){.at = address_of(pointer), .said = SIDE_DEVICE};
}

static struct end host(const void *pointer)
{
    return (struct end){.at = (char *)pointer, .said = SIDE_HOST};
}

static struct copy linear(struct end to, struct end from, size_t bytes)
{
    return (struct copy){.to = to, .from = from, .width = bytes, .rows = 1};
}

#define LINEAR_COPIES(name, async_name, to_type, to_end, from_type, from_end)                      \
    CUresult name(to_type to, from_type from, size_t bytes)                                        \
    {                                                                                              \
        DRIVER_CALL(NEEDS_CONTEXT);                                                                \
        return start_copy(linear(to_end(to), from_end(from), bytes), NULL, true);                  \
    }                                                                                              \
    CUresult async_name(to_type to, from_type from, size_t bytes, CUstream stream)                 \
    {                                                                                              \
        DRIVER_CALL(NEEDS_CONTEXT);                                                                \
        return start_copy(linear(to_end(to), from_end(from), bytes), stream, false);               \
    }

LINEAR_COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, anywhere, CUdeviceptr, anywhere)
LINEAR_COPIES(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, device, const void *, host)
LINEAR_COPIES(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, host, CUdeviceptr, device)
LINEAR_COPIES(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, device, CUdeviceptr, device)

static CUresult describe_end(CUmemorytype type, const void *on_host, CUdeviceptr on_device,
                             struct end *end)
{
    if (type == CU_MEMORYTYPE_HOST)
        *end = host(on_host);
    else if (type == CU_MEMORYTYPE_DEVICE)
        *end = device(on_device);
    else if (type == CU_MEMORYTYPE_UNIFIED)
        *end = anywhere(on_device);
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static CUresult place_end(const struct copy *copy, struct end *end, size_t x, size_t y,
                          size_t pitch)
{
    if (copy->rows > 1 && (pitch > INT_MAX || pitch < x + copy->width))
        return CUDA_ERROR_INVALID_VALUE;
    end->at += y * pitch + x;
    end->pitch = pitch;
    return CUDA_SUCCESS;
}

static CUresult start_2d(const CUDA_MEMCPY2D *p, CUstream stream, bool synchronous)
{
    struct copy copy = {.width = p->WidthInBytes, .rows = p->Height};
    TRY(describe_end(p->dstMemoryType, p->dstHost, p->dstDevice, &copy.to));
    TRY(describe_end(p->srcMemoryType, p->srcHost, p->srcDevice, &copy.from));
    TRY(place_end(&copy, &copy.to, p->dstXInBytes, p->dstY, p->dstPitch));
    TRY(place_end(&copy, &copy.from, p->srcXInBytes, p->srcY, p->srcPitch));
    return start_copy(copy, stream, synchronous);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *pCopy)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return start_2d(pCopy, NULL, true);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return start_2d(pCopy, hStream, false);
}

struct fill {
    struct end to;
    size_t bytes, width;
    unsigned value;
};

static CUresult run_fill(const void *data)
{
    const struct fill *fill = data;
    void *to = reach(&fill->to, fill->bytes);
    if (!to)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (fill->width == 1)
        memset(to, (int)fill->value, fill->bytes);
    else
        for (size_t i = 0; i < fill->bytes / sizeof fill->value; i++)
            ((unsigned *)to)[i] = fill->value;
    return CUDA_SUCCESS;
}

static CUresult start_fill(CUdeviceptr to, unsigned value, size_t width, size_t count,
                           CUstream handle, bool synchronous)
{
    struct fill fill = {device(to), count * width, width, value};
    struct stream *stream;
    if (!count)
        return CUDA_SUCCESS;
    if (to % width || count > SIZE_MAX / width)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(stream_use(handle, &stream));
    TRY(classify(&fill.to, fill.bytes));
    TRY(schedule_work(stream, run_fill, &fill, sizeof fill));
    return synchronous && !fill.to.on_device ? stream_finish(stream) : CUDA_SUCCESS;
}

#define FILLS(name, async_name, type)                                                              \
    CUresult name(CUdeviceptr to, type value, size_t count)                                        \
    {                                                                                              \
        DRIVER_CALL(NEEDS_CONTEXT);                                                                \
        return start_fill(to, value, sizeof value, count, NULL, true);                             \
    }                                                                                              \
    CUresult async_name(CUdeviceptr to, type value, size_t count, CUstream stream)                 \
    {                                                                                              \
        DRIVER_CALL(NEEDS_CONTEXT);                                                                \
        return start_fill(to, value, sizeof value, count, stream, false);                          \
    }

FILLS(cuMemsetD8, cuMemsetD8Async, unsigned char)
FILLS(cuMemsetD32, cuMemsetD32Async, unsigned)
