/* Large independent transfers. While the host MPI reads or writes one chunk, the GPU copies the
 * next one out and, for a read, the previous one back. */
#include "io/io.h"

#include <string.h>

#include "core/recycler.h"
#include "core/report.h"
#include "core/sizes.h"
#include "pipeline/progress.h"
#include "pipeline/request.h"
#include "staging/admit.h"

enum {
    SLOTS = 3,
    CHUNK_BYTES = 4 << 20 /* a whole number of stripes on most parallel file systems */
};

struct slot {
    struct spot spot;
    struct mark busy; /* the last copy into or out of it */
};

struct transfer {
    MPI_File file;
    enum io_direction direction;
    const MPI_Offset *offset;
    struct view view;
    struct datatype *etype; /* Offsets count these, and every access is a whole number of them. */
    MPI_Datatype unit;      /* one etype as it lies in a chunk */
    size_t chunk_bytes;
    size_t accessed; /* the bytes that the host MPI has reported */
    struct slot slots[SLOTS];
};

/* Takes a reference to a type that MPI_File_get_view returned, and frees the handle. */
static int adopt(MPI_Datatype handle, struct datatype **type)
{
    TRY(datatype_get(handle, type));
    return *type && !(*type)->predefined ? datatype_free(&handle) : 0;
}

/* Leaves `chunk_bytes` 0 where several calls would not do the same as one. */
static int choose_chunks(struct transfer *transfer)
{
    int atomic;
    TRY(host.File_get_atomicity(transfer->file, &atomic));
    if (atomic)
        return 0;

    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING + 1];
    TRY(host.File_get_view(transfer->file, &displacement, &etype, &filetype, representation));
    struct datatype *unused = NULL;
    int error = adopt(filetype, &unused);
    datatype_release(unused);
    TRY(adopt(etype, &transfer->etype));
    TRY(error);

    size_t size = transfer->etype ? transfer->etype->size : 0;
    if (size == 0 || transfer->view.bytes % size != 0 || strcmp(representation, "native") != 0)
        return 0;
    transfer->chunk_bytes = size < CHUNK_BYTES ? CHUNK_BYTES / size * size : size;
    return datatype_gapless(transfer->etype, &transfer->unit);
}

static struct slot *slot_at(struct transfer *transfer, size_t at)
{
    return &transfer->slots[at / transfer->chunk_bytes % SLOTS];
}

static size_t bytes_at(const struct transfer *transfer, size_t at)
{
    return smaller(transfer->view.bytes - at, transfer->chunk_bytes);
}

static int download(struct transfer *transfer, size_t at)
{
    struct stream *stream = &transfer->view.memory.context->streams[STREAM_DOWN];
    struct slot *slot = slot_at(transfer, at);
    TRY(mark_wait(&slot->busy));
    TRY(view_read(&transfer->view, at, bytes_at(transfer, at), slot->spot, stream));
    return stream_mark(stream, &slot->busy);
}

static int upload(struct transfer *transfer, size_t at, size_t bytes)
{
    struct stream *stream = &transfer->view.memory.context->streams[STREAM_UP];
    struct slot *slot = slot_at(transfer, at);
    TRY(view_write(&transfer->view, at, bytes, slot->spot, stream));
    return stream_mark(stream, &slot->busy);
}

static int access_file(struct transfer *transfer, size_t at, MPI_Status *status)
{
    MPI_File file = transfer->file;
    char *chunk = slot_at(transfer, at)->spot.at;
    int count = (int)(bytes_at(transfer, at) / transfer->etype->size);
    if (!transfer->offset)
        return transfer->direction == IO_READ
                   ? host.File_read(file, chunk, count, transfer->unit, status)
                   : host.File_write(file, chunk, count, transfer->unit, status);
    MPI_Offset offset = *transfer->offset + (MPI_Offset)(at / transfer->etype->size);
    return transfer->direction == IO_READ
               ? host.File_read_at(file, offset, chunk, count, transfer->unit, status)
               : host.File_write_at(file, offset, chunk, count, transfer->unit, status);
}

/* A short write ends the transfer. A short read does not, so that the file pointer ends up where
 * this host leaves it after one large read. */
static int move_chunks(struct transfer *transfer)
{
    TRY(download(transfer, 0));
    for (size_t at = 0; at < transfer->view.bytes; at += transfer->chunk_bytes) {
        if (at + transfer->chunk_bytes < transfer->view.bytes)
            TRY(download(transfer, at + transfer->chunk_bytes));
        TRY(mark_wait(&slot_at(transfer, at)->busy));

        MPI_Status status = {0};
        MPI_Count reported = 0;
        TRY(access_file(transfer, at, &status));
        TRY(host.Get_elements_x(&status, MPI_BYTE, &reported));
        size_t asked = bytes_at(transfer, at);
        size_t bytes = reported < 0 ? 0 : smaller((size_t)reported, asked);
        transfer->accessed += bytes;

        if (transfer->direction == IO_WRITE && bytes < asked)
            break;
        if (transfer->direction == IO_READ && bytes > 0)
            TRY(upload(transfer, at, bytes));
    }
    return 0;
}

static int run(struct transfer *transfer, MPI_Status *status)
{
    TRY(view_await_user_work(&transfer->view));
    int error = BLOCKING(move_chunks(transfer));

    struct stream *streams = transfer->view.memory.context->streams;
    for (int index = 0; index < SLOTS; index++)
        mark_drop(&transfer->slots[index].busy);
    error = error_first(error, stream_wait(&streams[STREAM_DOWN]));
    TRY(error_first(error, stream_wait(&streams[STREAM_UP])));
    TRY(host.Status_set_cancelled(status, 0));
    return host.Status_set_elements_x(status, MPI_BYTE, (MPI_Count)transfer->accessed);
}

static struct recycler spare_requests; /* under the job lock */

static void destroy_request(struct request *request)
{
    job_lock();
    recycler_give(&spare_requests, request);
    job_unlock();
}

/* The transfer is done at once, and the program gets a request that has completed. */
static int run_for_request(const struct call *call, struct transfer *transfer)
{
    static const struct request_kind kind = {.destroy = destroy_request};
    job_lock();
    struct request *request = recycler_take(&spare_requests, sizeof *request);
    job_unlock();
    if (!request)
        return fail_no_memory();
    *request = (struct request){.kind = &kind, .origin = call->origin};
    int error = run(transfer, &request->status);
    if (!error)
        error = request_lend_handle(request);
    if (error) {
        destroy_request(request);
        return error;
    }
    request_complete(request, 0);
    *call->request = request->handle;
    return 0;
}

static int plan(const struct call *call, struct buffer_arg buffer, struct transfer *transfer)
{
    TRY(view_open(&transfer->view, buffer.name, *buffer.pointer, buffer.count, *buffer.type));
    if (transfer->view.bytes <= (size_t)SLOTS * CHUNK_BYTES)
        return 0;
    /* A whole image lets the program work meanwhile, which is worth more while the image fits. */
    if (call->form == CALL_NONBLOCKING &&
        (!call->request || transfer->view.bytes <= settings.pinned_limit))
        return 0;
    bool stage;
    TRY(admit(&call->origin, call->family, buffer.name, &transfer->view, &stage));
    return stage ? choose_chunks(transfer) : 0;
}

void io_independent(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                    const MPI_Offset *offset, MPI_Status *status)
{
    if (view_would_be_host(*buffer.pointer, buffer.count, *buffer.type))
        return;
    struct transfer transfer = {
        .file = call->origin.file, .direction = direction, .offset = offset};
    if (family_cooperates(FAMILY_IO) && transfer.file != MPI_FILE_NULL)
        call->error = plan(call, buffer, &transfer);

    if (call->error || transfer.chunk_bytes == 0) {
        io_whole(call, direction, buffer);
    } else {
        MPI_Status ignored;
        if (status == MPI_STATUS_IGNORE)
            status = &ignored;
        call->served = true;
        for (int index = 0; index < SLOTS; index++)
            transfer.slots[index].spot =
                call_scratch(call, transfer.view.memory.context, transfer.chunk_bytes);
        if (!call->error)
            call->error = call->request ? run_for_request(call, &transfer) : run(&transfer, status);
        report_transfer(&call->origin, ROUTE_WHOLE, transfer.accessed);
    }
    datatype_release(transfer.etype);
    view_close(&transfer.view);
}
