/* A nonblocking file access as an operation of the engine. */
#include "io/transfer.h"

#include "pipeline/one_shot.h"
#include "pipeline/progress.h"

struct file_request {
    struct one_shot call;
    struct file_transfer transfer;
    LIST_ENTRY(file_request) link;
};

static LIST_HEAD(, file_request) file_requests; /* under the job lock */

static bool advance(struct one_shot *call)
{
    struct file_transfer *transfer = &((struct file_request *)call)->transfer;
    if (!chunks_advance(&transfer->chunks))
        return false;
    MPI_Status status = {0};
    int error = file_transfer_end(transfer, &status);
    file_transfer_close(transfer);
    engine_report(&call->operation, &status, error);
    return true;
}

static void forget(struct one_shot *call)
{
    LIST_REMOVE((struct file_request *)call, link);
}

/* After MPI_Request_free no call would say that a read has been delivered. */
static struct one_shot_kind kind = {.bytes = sizeof(struct file_request),
                                    .advance = advance,
                                    .forget = forget,
                                    .waits_when_freed = true};

int file_request_start(struct file_transfer *transfer, MPI_Request *handle)
{
    struct file_request *record;
    TRY(one_shot_create(&kind, &transfer->origin, (void **)&record));
    record->transfer = *transfer;
    *transfer = (struct file_transfer){0};
    job_lock();
    LIST_INSERT_HEAD(&file_requests, record, link);
    job_unlock();
    int error = file_transfer_start(&record->transfer);
    if (error) {
        file_transfer_close(&record->transfer);
        one_shot_discard(&record->call);
        return error;
    }
    one_shot_launch(&record->call, handle);
    engine_advance_request(&record->call.request);
    return 0;
}

static bool any_under_way(MPI_File file, bool closing)
{
    bool any = false;
    job_lock();
    for (struct file_request *each = LIST_FIRST(&file_requests); each;
         each = LIST_NEXT(each, link)) {
        if (each->call.request.origin.file != file)
            continue;
        any |= !each->call.request.done;
        if (closing && each->call.request.done)
            each->call.request.origin.file = MPI_FILE_NULL;
    }
    job_unlock();
    return any;
}

void io_finish_requests(MPI_File file, bool closing)
{
    /* The wrapper has counted itself, but has not entered the host MPI yet. */
    io_depth--;
    for (unsigned turns = 0; io_depth == 0 && any_under_way(file, closing);)
        progress_turn(&turns);
    io_depth++;
}
