/* A nonblocking file access as an operation of the engine. */
#include "io/transfer.h"

#include "core/recycler.h"
#include "pipeline/engine.h"
#include "pipeline/progress.h"

struct file_request {
    struct request request; /* first, so that the two convert */
    struct operation operation;
    int users; /* the program's request and the engine */
    struct file_transfer transfer;
    LIST_ENTRY(file_request) link;
};

/* Both under the job lock. */
static LIST_HEAD(, file_request) file_requests;
static struct recycler spare_requests;

static struct file_request *of_operation(const struct operation *operation)
{
    return (struct file_request *)((char *)operation - offsetof(struct file_request, operation));
}

static void release(struct request *request)
{
    struct file_request *record = (struct file_request *)request;
    job_lock();
    if (--record->users == 0) {
        LIST_REMOVE(record, link);
        recycler_give(&spare_requests, record);
    }
    job_unlock();
}

static bool advance(struct operation *operation, bool draining)
{
    (void)draining;
    struct file_transfer *transfer = &of_operation(operation)->transfer;
    if (!chunks_advance(&transfer->chunks))
        return false;
    MPI_Status status = {0};
    int error = file_transfer_end(transfer, &status);
    file_transfer_close(transfer);
    engine_report(operation, &status, error);
    return true;
}

static void destroy(struct operation *operation)
{
    release(&of_operation(operation)->request);
}

/* The program will never ask again, so this is the last chance to deliver. */
static void abandon(struct request *request)
{
    request_await(request);
    request_outcome(request, MPI_STATUS_IGNORE);
    release(request);
}

static const struct operation_kind operation_kind = {.advance = advance, .destroy = destroy};
static const struct request_kind request_kind = {.advance = engine_advance_request,
                                                 .cancel = engine_cancel_request,
                                                 .abandon = abandon,
                                                 .destroy = release};

static int launch(struct file_request *record, MPI_Request *handle)
{
    TRY(request_lend_handle(&record->request));
    int error = file_transfer_start(&record->transfer);
    if (error) {
        request_untrack(&record->request);
        return error;
    }
    *handle = record->request.handle;
    job_lock();
    record->users++;
    engine_add(&record->operation, &record->request);
    engine_advance(&record->operation);
    job_unlock();
    return 0;
}

int file_request_start(struct file_transfer *transfer, MPI_Request *handle)
{
    job_lock();
    struct file_request *record = recycler_take(&spare_requests, sizeof *record);
    if (record) {
        *record = (struct file_request){
            .request = {.kind = &request_kind, .origin = transfer->origin},
            .operation = {.kind = &operation_kind, .origin = transfer->origin},
            .users = 1,
            .transfer = *transfer};
        *transfer = (struct file_transfer){0};
        LIST_INSERT_HEAD(&file_requests, record, link);
    }
    job_unlock();
    if (!record)
        return fail_no_memory();
    int error = launch(record, handle);
    if (error) {
        file_transfer_close(&record->transfer);
        release(&record->request);
    }
    return error;
}

static bool any_under_way(MPI_File file, bool closing)
{
    bool any = false;
    job_lock();
    for (struct file_request *each = LIST_FIRST(&file_requests); each;
         each = LIST_NEXT(each, link)) {
        if (each->request.origin.file != file)
            continue;
        any |= !each->request.done;
        if (closing && each->request.done)
            each->request.origin.file = MPI_FILE_NULL;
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
