/* A nonblocking file access as an operation of the engine. */
#include "io/transfer.h"

#include "pipeline/one_shot.h"
#include "pipeline/progress.h"

struct file_request {
    struct one_shot call;
    struct file_transfer transfer;
    bool is_unposted; /* It is collective, and the host MPI has not been given it yet. */
    LIST_ENTRY(file_request) link;
};

static LIST_HEAD(, file_request) file_requests; /* newest first; under the job lock */
static atomic_int unposted_count;

/* Looks at `first` and the older ones: those of one file, or with MPI_FILE_NULL of any. */
static bool any_unposted(const struct file_request *first, MPI_File file)
{
    for (; first && unposted_count; first = LIST_NEXT(first, link))
        if (first->is_unposted && (file == MPI_FILE_NULL || first->transfer.origin.file == file))
            return true;
    return false;
}

/* ROMIO cannot take tests of two collectives by turns. So those of a file end oldest first, and to
 * wait for one is to wait for those before it. */
static bool is_next_to_test(const struct file_request *record)
{
    if (!record->call.request.awaited)
        return false;
    bool is_oldest = true;
    for (struct file_request *older = LIST_NEXT(record, link); older;
         older = LIST_NEXT(older, link)) {
        if (older->transfer.collective && !older->call.request.done &&
            older->transfer.origin.file == record->transfer.origin.file) {
            older->call.request.awaited = true;
            is_oldest = false;
        }
    }
    return is_oldest;
}

/* The host sees a file's collective calls, and the tests that drive them, in the program's order.
 * A thread that is inside a file call cannot post one, and so must not wait for that. */
static bool advance_collective(struct file_request *record, bool draining)
{
    struct file_transfer *transfer = &record->transfer;
    MPI_File file = transfer->origin.file;
    transfer->may_post = !any_unposted(LIST_NEXT(record, link), file);
    transfer->may_test = is_next_to_test(record) && !any_unposted(LIST_FIRST(&file_requests), file);
    bool ended = chunks_advance(&transfer->chunks);
    if (record->is_unposted && file_transfer_is_posted(transfer)) {
        record->is_unposted = false;
        unposted_count--;
    }
    engine_set_depended_on(&record->call.operation, record->is_unposted && !(draining && io_depth));
    return ended;
}

static bool advance(struct one_shot *call, bool draining)
{
    struct file_request *record = (struct file_request *)call;
    struct file_transfer *transfer = &record->transfer;
    if (transfer->collective ? !advance_collective(record, draining)
                             : !chunks_advance(&transfer->chunks))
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
    job_lock();
    unposted_count += record->is_unposted = record->transfer.collective;
    one_shot_launch(&record->call, handle);
    job_unlock();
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
        each->call.request.awaited = true;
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
    struct file_pointer *last_use = pointer_hold(file);
    pointer_release(&last_use);
}

bool file_has_unposted(MPI_File file)
{
    if (!unposted_count)
        return false;
    job_lock();
    bool any = any_unposted(LIST_FIRST(&file_requests), file);
    job_unlock();
    return any;
}

void io_post_collectives(MPI_File file)
{
    io_depth--;
    for (unsigned turns = 0; io_depth == 0 && file_has_unposted(file);)
        progress_turn(&turns);
    io_depth++;
}
