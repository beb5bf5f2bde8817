/* Chooses whether a file access goes in chunks or is staged whole. */
#include "io/transfer.h"

#include "core/quirks.h"
#include "pipeline/progress.h"
#include "staging/admit.h"

static int plan(const struct call *call, struct buffer_arg buffer, struct file_transfer *transfer,
                bool *serves)
{
    TRY(view_open(&transfer->view, buffer.name, *buffer.pointer, buffer.count, *buffer.type));
    if (transfer->nonblocking ? !call->request : transfer->view.bytes <= FILE_MOST_WHOLE_BYTES)
        return 0;
    if (transfer->in_place)
        return transfer->view.type ? file_transfer_can_serve(transfer, serves) : 0;
    bool stage;
    TRY(admit(&call->origin, call->family, buffer.name, &transfer->view, &stage));
    return stage ? file_transfer_can_serve(transfer, serves) : 0;
}

static int run(struct file_transfer *transfer, MPI_Status *status)
{
    MPI_Status ignored;
    TRY(file_transfer_start(transfer));
    (void)BLOCKING(chunks_run(&transfer->chunks));
    return file_transfer_end(transfer, status == MPI_STATUS_IGNORE ? &ignored : status);
}

static void serve_or_stage(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                           const MPI_Offset *offset, bool collective, MPI_Status *status)
{
    bool in_place = view_would_be_host(*buffer.pointer, buffer.count, *buffer.type);
    if (in_place && !(collective && file_has_unposted(call->origin.file)))
        return;
    struct file_transfer transfer = {.origin = call->origin,
                                     .direction = direction,
                                     .nonblocking = call->form == CALL_NONBLOCKING,
                                     .collective = collective,
                                     .in_place = in_place,
                                     .has_offset = offset != NULL,
                                     .offset = offset ? *offset : 0};
    bool serves = false;
    if (family_cooperates(FAMILY_IO) && call->origin.file != MPI_FILE_NULL)
        call->error = plan(call, buffer, &transfer, &serves);

    call->served = serves && !call->error;
    if (!call->served)
        io_whole(call, direction, buffer);
    else if (transfer.nonblocking)
        call->error = file_request_start(&transfer, call->request);
    else
        call->error = run(&transfer, status);
    file_transfer_close(&transfer);
}

void io_independent(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                    const MPI_Offset *offset, MPI_Status *status)
{
    serve_or_stage(call, direction, buffer, offset, false, status);
}

void io_collective(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                   const MPI_Offset *offset, struct file_pointer **held)
{
    serve_or_stage(call, direction, buffer, offset, true, NULL);
    if (call->served)
        return;
    pointer_release(held);
    io_post_collectives(call->origin.file);
    *held = pointer_hold(call->origin.file);
}

/* Sets `*claimed` unless the host MPI will refuse the call. MPICH moves the pointer by the data's
 * size in memory, whatever the file's representation. */
static int claim(const struct call *call, enum io_direction direction, struct buffer_arg buffer,
                 MPI_Offset *offset, bool *claimed)
{
    struct file_transfer probe = {.origin = call->origin,
                                  .direction = direction,
                                  .nonblocking = true,
                                  .collective = true,
                                  .in_place = true,
                                  .has_offset = true};
    int error = view_open(&probe.view, buffer.name, *buffer.pointer, buffer.count, *buffer.type);
    if (!error && probe.view.type)
        error = file_transfer_can_serve(&probe, claimed);
    if (!error && *claimed)
        error = pointer_claim(call->origin.file, file_transfer_length(&probe), offset, NULL);
    file_transfer_close(&probe);
    return error;
}

static int call_with_offset(MPI_File file, MPI_Offset offset, enum io_direction direction,
                            struct buffer_arg buffer, bool is_split, MPI_Status *status)
{
    void *at = *buffer.pointer;
    host_count count = (host_count)buffer.count;
    MPI_Datatype type = *buffer.type;
    if (direction == IO_READ)
        return is_split ? HOST_LARGE(File_read_at_all_begin)(file, offset, at, count, type)
                        : HOST_LARGE(File_read_at_all)(file, offset, at, count, type, status);
    return is_split ? HOST_LARGE(File_write_at_all_begin)(file, offset, at, count, type)
                    : HOST_LARGE(File_write_at_all)(file, offset, at, count, type, status);
}

void io_at_pointer(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                   struct file_pointer **held, bool is_split, MPI_Status *status)
{
    MPI_Offset offset = 0;
    bool claimed = false;
    if (*held && pointer_is_kept(*held) && quirks.file_collectives_reset_pointer)
        call->error = claim(call, direction, buffer, &offset, &claimed);
    if (claimed || (*held && !pointer_is_kept(*held)))
        pointer_release(held);
    (is_split ? io_begin : io_whole)(call, direction, buffer);
    if (!claimed || !call_begin(call))
        return;
    int code = call_end(
        call, call_with_offset(call->origin.file, offset, direction, buffer, is_split, status));
    *call = (struct call){.origin = call->origin, .error = code, .served = true};
}
