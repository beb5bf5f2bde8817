#include "io/transfer.h"

#include <string.h>

#include "core/job.h"
#include "core/quirks.h"
#include "core/report.h"
#include "core/sizes.h"
#include "io/external.h"

enum {
    MOST_NONBLOCKING_WINDOW = 16,
    STAGE_ACCESS = 1
};

/* Takes a reference to a type that MPI_File_get_view returned, and frees the handle. */
static int adopt(MPI_Datatype handle, struct datatype **type)
{
    TRY(datatype_get(handle, type));
    return *type && !(*type)->predefined ? datatype_free(&handle) : 0;
}

/* A call that the host MPI will refuse is left to it, so that the error is its own. */
static bool is_allowed(const struct file_transfer *transfer, int mode)
{
    int forbidding = transfer->direction == IO_READ ? MPI_MODE_WRONLY : MPI_MODE_RDONLY;
    return !(mode & (forbidding | MPI_MODE_SEQUENTIAL)) && transfer->offset >= 0;
}

/* Converted data can be cut between numbers if all are of one type, and otherwise between items. */
static int find_converted_unit(struct datatype *type, struct datatype **unit, bool *keeps_length)
{
    MPI_Datatype element;
    TRY(datatype_element(type, &element));
    *unit = type;
    if (element != MPI_DATATYPE_NULL)
        TRY(datatype_get(element, unit));
    return external_keeps_length(*unit, keeps_length);
}

int file_transfer_can_serve(struct file_transfer *transfer, bool *can)
{
    MPI_File file = transfer->origin.file;
    int atomic, mode;
    *can = false;
    TRY(host.File_get_atomicity(file, &atomic));
    TRY(host.File_get_amode(file, &mode));
    if (!is_allowed(transfer, mode))
        return 0;

    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING + 1];
    TRY(host.File_get_view(file, &displacement, &etype, &filetype, representation));
    struct datatype *shown = NULL;
    int error = adopt(filetype, &shown);
    bool is_empty = shown && shown->size == 0;
    datatype_release(shown);
    TRY(error_first(error, adopt(etype, &transfer->etype)));

    size_t size = transfer->etype ? transfer->etype->size : 0;
    if (!size || is_empty || transfer->view.bytes % size != 0)
        return 0;
    struct datatype *unit = transfer->etype;
    transfer->converts = strcmp(representation, "native") != 0;
    bool keeps_length = !transfer->converts;
    if (strcmp(representation, "external32") == 0 && transfer->view.bytes)
        TRY(find_converted_unit(transfer->view.type, &unit, &keeps_length));
    transfer->indivisible = atomic || !keeps_length || transfer->collective;
    /* Otherwise only the host knows how far the data moves the file pointer. */
    *can =
        !transfer->indivisible || (transfer->nonblocking && (transfer->has_offset || keeps_length));
    if (transfer->indivisible)
        unit = transfer->view.type;
    transfer->unit = unit->handle;
    transfer->unit_bytes = unit->size;
    return *can && !transfer->in_place ? datatype_gapless(unit, &transfer->unit) : 0;
}

void file_report_whole(const struct origin *origin, size_t bytes)
{
    if (bytes > FILE_MOST_WHOLE_BYTES)
        report_detour(origin, family_cooperates(FAMILY_IO) ? DETOUR_FILE_ACCESS : DETOUR_POLICY,
                      bytes);
}

static struct stream *stream_of(const struct file_transfer *transfer, enum stream_role role)
{
    return transfer->in_place ? NULL : &transfer->view.memory.context->streams[role];
}

static int download(void *user, struct chunk *chunk)
{
    struct file_transfer *transfer = user;
    struct stream *stream = stream_of(transfer, STREAM_DOWN);
    if (transfer->in_place)
        return 0;
    TRY(mark_poll(&transfer->user_work));
    if (!mark_passed(&transfer->user_work))
        return CHUNK_NOT_YET;
    TRY(view_read(&transfer->view, chunk->offset, chunk->bytes, chunk->out.spot, stream));
    return stream_mark(stream, &chunk->mark);
}

/* A rank makes a call that matches the program's, whether or not it has deferred it. */
static int post_collective(struct file_transfer *transfer, void *at)
{
    MPI_File file = transfer->origin.file;
    MPI_Offset offset = transfer->offset;
    host_count count = (host_count)transfer->view.count;
    MPI_Datatype unit = transfer->unit;
    MPI_Request *request = &transfer->in_host;
    bool reads = transfer->direction == IO_READ;
    if (transfer->has_offset || quirks.file_collectives_reset_pointer)
        return reads ? HOST_LARGE(File_iread_at_all)(file, offset, at, count, unit, request)
                     : HOST_LARGE(File_iwrite_at_all)(file, offset, at, count, unit, request);
    if (!pointer_try_borrow(transfer->pointer))
        return CHUNK_NOT_YET;
    int error = host.File_seek(file, offset, MPI_SEEK_SET);
    if (!error)
        error = reads ? HOST_LARGE(File_iread_all)(file, at, count, unit, request)
                      : HOST_LARGE(File_iwrite_all)(file, at, count, unit, request);
    pointer_give_back(transfer->pointer);
    pointer_let_go(&transfer->pointer);
    return error;
}

static int call_host(struct file_transfer *transfer, struct chunk *chunk)
{
    MPI_File file = transfer->origin.file;
    MPI_Offset offset = transfer->offset + (MPI_Offset)(chunk->offset / transfer->etype->size);
    char *at = transfer->in_place ? transfer->view.base : chunk->out.spot.at;
    if (transfer->collective)
        return post_collective(transfer, at);
    size_t units = chunk->bytes / transfer->unit_bytes;
    host_count items = (host_count)units;
    int count = (int)units;
    MPI_Datatype unit = transfer->unit;
    bool reads = transfer->direction == IO_READ;
    if (transfer->nonblocking)
        return reads ? HOST_LARGE(File_iread_at)(file, offset, at, items, unit, &chunk->request)
                     : HOST_LARGE(File_iwrite_at)(file, offset, at, items, unit, &chunk->request);
    if (transfer->has_offset)
        return reads ? host.File_read_at(file, offset, at, count, unit, &chunk->status)
                     : host.File_write_at(file, offset, at, count, unit, &chunk->status);
    return reads ? host.File_read(file, at, count, unit, &chunk->status)
                 : host.File_write(file, at, count, unit, &chunk->status);
}

static int access_file(void *user, struct chunk *chunk)
{
    struct file_transfer *transfer = user;
    chunk->status = (MPI_Status){0};
    if (transfer->cut_short)
        return 0;
    if (!transfer->nonblocking)
        return call_host(transfer, chunk);
    if (io_depth || (transfer->collective && !transfer->may_post))
        return CHUNK_NOT_YET;
    /* The engine's lock: the call may wait for another thread's file access, which may need it. */
    IO_CALL;
    job_unlock();
    int error = call_host(transfer, chunk);
    job_lock();
    return error;
}

/* ROMIO does a collective's communication inside this test, through gpumpi's wrappers. */
static int await_collective(void *user, struct chunk *chunk)
{
    struct file_transfer *transfer = user;
    int done = 0;
    if (!transfer->collective)
        return 0;
    if (io_depth || !transfer->may_test || !pointer_try_borrow(transfer->pointer))
        return CHUNK_NOT_YET;
    IO_CALL;
    job_unlock();
    int error = host.Test(&transfer->in_host, &done, &chunk->status);
    pointer_give_back(transfer->pointer);
    job_lock();
    return error || done ? error : CHUNK_NOT_YET;
}

/* A short write ends the transfer. A short read does not, so that the file pointer ends up where
 * this host leaves it after one large read. */
static int take_result(void *user, struct chunk *chunk)
{
    struct file_transfer *transfer = user;
    struct stream *stream = stream_of(transfer, STREAM_UP);
    MPI_Count reported = 0;
    if (transfer->cut_short)
        return 0;
    TRY(host.Get_elements_x(&chunk->status, MPI_BYTE, &reported));
    size_t bytes = reported < 0 ? 0 : smaller((size_t)reported, chunk->bytes);
    transfer->accessed += bytes;
    if (transfer->direction == IO_WRITE && bytes < chunk->bytes) {
        transfer->cut_short = true;
        chunks_stop(&transfer->chunks);
    }
    if (transfer->direction == IO_WRITE || transfer->in_place || bytes == 0)
        return 0;
    /* Hosts may count converted data as it is in the file. The chunk began as the buffer's copy. */
    if (transfer->converts)
        bytes = chunk->bytes;
    TRY(view_write(&transfer->view, chunk->offset, bytes, chunk->out.spot, stream));
    return stream_mark(stream, &chunk->mark);
}

MPI_Offset file_transfer_length(const struct file_transfer *transfer)
{
    return (MPI_Offset)(transfer->view.bytes / transfer->etype->size);
}

/* The chunks of a nonblocking access reach the file only during MPI calls, so it gets more of them.
 */
static unsigned window_of(const struct file_transfer *transfer)
{
    size_t affordable = transfer->nonblocking ? settings.pinned_limit / 4 / FILE_CHUNK_BYTES : 0;
    return (unsigned)larger(FILE_LEAST_WINDOW, smaller(affordable, MOST_NONBLOCKING_WINDOW));
}

/* The fewest bytes that are whole units and whole etypes. */
static size_t grain_of(const struct file_transfer *transfer)
{
    size_t bytes = transfer->etype->size;
    while (bytes % transfer->unit_bytes != 0)
        bytes += transfer->etype->size;
    return bytes;
}

static size_t step_of(const struct file_transfer *transfer)
{
    size_t grain = grain_of(transfer);
    return larger(FILE_CHUNK_BYTES / grain, 1) * grain;
}

int file_transfer_start(struct file_transfer *transfer)
{
    static const struct chunk_stage stages[] = {{.begin = download},
                                                {.begin = access_file, .calls_host = true},
                                                {.begin = await_collective, .calls_host = true},
                                                {.begin = take_result, .calls_host = true},
                                                {0}};
    const struct view *view = &transfer->view;
    if (!transfer->in_place)
        TRY(view_mark_user_work(view, &transfer->user_work));
    if (transfer->nonblocking && !transfer->has_offset)
        TRY(pointer_claim(transfer->origin.file, file_transfer_length(transfer), &transfer->offset,
                          transfer->collective ? &transfer->pointer : NULL));
    else if (transfer->collective && quirks.file_collectives_reset_pointer)
        transfer->pointer = pointer_go_on_keeping(transfer->origin.file);
    size_t end = larger(view->bytes, 1); /* An empty collective is still a call. */
    size_t step = transfer->indivisible ? end : smaller(end, step_of(transfer));
    size_t image_bytes = transfer->in_place ? 0 : step;
    if (transfer->indivisible)
        file_report_whole(&transfer->origin, image_bytes);
    chunks_open(&transfer->chunks,
                &(struct chunk_plan){
                    .stages = stages,
                    .user = transfer,
                    .end = end,
                    .step = step,
                    .window = window_of(transfer),
                    .out = {.bytes = image_bytes, .context = view->memory.context},
                    .streams = {stream_of(transfer, STREAM_DOWN), stream_of(transfer, STREAM_UP)},
                    .origin = transfer->nonblocking ? &transfer->origin : NULL});
    return 0;
}

bool file_transfer_is_posted(const struct file_transfer *transfer)
{
    return chunks_have_begun(&transfer->chunks, STAGE_ACCESS);
}

int file_transfer_end(struct file_transfer *transfer, MPI_Status *status)
{
    if (!transfer->in_place)
        report_transfer(&transfer->origin, ROUTE_WHOLE, transfer->accessed);
    host.Status_set_cancelled(status, 0);
    host.Status_set_elements_x(status, MPI_BYTE, (MPI_Count)transfer->accessed);
    return chunks_close(&transfer->chunks);
}

void file_transfer_close(struct file_transfer *transfer)
{
    mark_drop(&transfer->user_work);
    pointer_let_go(&transfer->pointer);
    datatype_release(transfer->etype);
    transfer->etype = NULL;
    view_close(&transfer->view);
}
