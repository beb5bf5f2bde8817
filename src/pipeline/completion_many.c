/* The calls that take an array of requests. The program's array goes to the host MPI as it is,
 * because the handle of a driven request is inactive there; driven results are merged in
 * afterwards. A handle that the host must not complete is nulled meanwhile, and counts as driven.
 */
#include "pipeline/completion.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/progress.h"
#include "pipeline/request.h"

enum {
    SMALL_BATCH = 64
};

enum manner {
    WAIT,
    TEST,
    PEEK /* the MPI_Request_get_status family, which leaves requests as they are */
};

#ifdef HOST_HAS_Request_get_status_all
#define ASK_HOST(manner, which, ...)                                                               \
    ((manner) == PEEK ? host.Request_get_status_##which(__VA_ARGS__)                               \
                      : host.Test##which(__VA_ARGS__))
#else
#define ASK_HOST(manner, which, ...) host.Test##which(__VA_ARGS__)
#endif

struct request_batch {
    enum manner manner;
    int count;
    MPI_Request *handles;
    struct request **records; /* NULL if none is tracked; an entry is NULL once dealt with */
    MPI_Status *statuses;     /* the program's, or scratch where hosted records need them */
    int driven;               /* how many records are */
    int failures;             /* among the records collected */
    int own_error;            /* the first that no handler has seen */
    struct origin own_origin;
    void *allocated;
    struct request *few_records[SMALL_BATCH];
    MPI_Status few_statuses[SMALL_BATCH];
};

/* Stops at the first that is unfinished if all are wanted. */
static void hide_from_host(struct request_batch *batch, bool all_wanted)
{
    bool testing = batch->manner != WAIT;
    for (int index = 0; index < batch->count; index++) {
        struct request *request = batch->records[index];
        if (!request)
            continue;
        bool unfinished = testing && !request_examine(request);
        testing = testing && !(unfinished && all_wanted);
        request->hidden = unfinished || request->spent || request->freed;
        if (request->hidden)
            batch->handles[index] = MPI_REQUEST_NULL;
        batch->driven += request->hidden || request->driven;
    }
}

static void show_again(struct request_batch *batch, int index)
{
    struct request *request = batch->records[index];
    if (request->hidden)
        batch->handles[index] = request->handle;
    request->hidden = false;
}

static int batch_open(struct request_batch *batch, const char *call, enum manner manner,
                      bool all_wanted, int count, const MPI_Request *handles, MPI_Status *statuses)
{
    batch->manner = manner;
    batch->count = count;
    batch->handles = (MPI_Request *)handles;
    batch->records = NULL;
    batch->statuses = statuses;
    batch->driven = batch->failures = batch->own_error = 0;
    batch->allocated = NULL;
    if (manner != WAIT)
        progress_poll();
    if (count <= 0 || !handles || !request_any_tracked())
        return 0;

    MPI_Status *scratch = batch->few_statuses;
    batch->records = memset(batch->few_records, 0, sizeof batch->few_records);
    if (count > SMALL_BATCH) {
        batch->allocated = calloc((size_t)count, sizeof(struct request *) + sizeof(MPI_Status));
        if (!batch->allocated)
            return error_raise(&(struct origin){.call = call}, fail_no_memory());
        batch->records = batch->allocated;
        scratch = (MPI_Status *)(batch->records + count);
    }
    if (statuses == MPI_STATUSES_IGNORE)
        batch->statuses = scratch;
    job_lock();
    for (int index = 0; index < count; index++)
        batch->records[index] = request_check_out(handles[index]);
    job_unlock();
    hide_from_host(batch, all_wanted);
    return 0;
}

/* A call that has found nothing says nothing about freed receives. */
static void batch_close(struct request_batch *batch, bool found)
{
    for (int index = 0; batch->records && index < batch->count; index++) {
        if (!batch->records[index])
            continue;
        show_again(batch, index);
        request_check_in(batch->records[index]);
    }
    free(batch->allocated);
    if (found)
        progress_settle();
}

static struct request *driven_record(const struct request_batch *batch, int index)
{
    struct request *request = batch->records ? batch->records[index] : NULL;
    return request && (request->driven || request->hidden) ? request : NULL;
}

/* A wait may block in the host MPI only if gpumpi has nothing to do meanwhile. */
static bool may_block(const struct request_batch *batch)
{
    return batch->manner == WAIT && !batch->driven && progress_is_idle();
}

/* Deals with a completed entry, whose status slot is `status`. Returns its error code. */
static int collect(struct request_batch *batch, int index, MPI_Status *status, int host_error)
{
    struct request *request = batch->records ? batch->records[index] : NULL;
    if (!request)
        return host_error;
    if (!request->driven)
        request_host_completed(request, status, host_error);
    status_deliver(status, &request->status);
    if (batch->manner == PEEK)
        return host_error;

    int error = request->error;
    batch->failures += error != 0;
    if (error < 0 && !batch->own_error) {
        batch->own_error = error;
        batch->own_origin = request->origin;
    }
    show_again(batch, index);
    batch->records[index] = NULL;
    request_retire(request, &batch->handles[index]);
    return abs(error);
}

static bool is_in_status(int result)
{
    int class = result;
    if (result != MPI_SUCCESS)
        host.Error_class(result, &class);
    return class == MPI_ERR_IN_STATUS;
}

/* Collects `filled` status slots, for the entries in `indices` or, if that is NULL, for all. MPI
 * sets the MPI_ERROR fields only if some request has failed, and then sets all of them. */
static int collect_many(struct request_batch *batch, int filled, const int *indices, int result)
{
    bool host_set_errors = is_in_status(result);
    bool setting = host_set_errors;
    if (!batch->records || (result != MPI_SUCCESS && !host_set_errors))
        return result;

    for (int slot = 0; slot < filled; slot++) {
        int index = indices ? indices[slot] : slot;
        MPI_Status *status = &batch->statuses[slot];
        struct request *driven = driven_record(batch, index);
        int error = host_set_errors && !driven ? status->MPI_ERROR : MPI_SUCCESS;
        if (driven && !driven->done)
            error = MPI_ERR_PENDING;
        if (error != MPI_ERR_PENDING)
            error = collect(batch, index, status, error);
        for (int earlier = 0; error && !setting && earlier < slot; earlier++)
            batch->statuses[earlier].MPI_ERROR = MPI_SUCCESS;
        setting = setting || error;
        if (setting)
            status->MPI_ERROR = error;
    }
    if (result != MPI_SUCCESS || !batch->failures)
        return result;
    error_deliver(&batch->own_origin, batch->own_error);
    return MPI_ERR_IN_STATUS;
}

static bool all_driven_done(struct request_batch *batch)
{
    for (int index = 0; batch->driven && index < batch->count; index++) {
        struct request *request = driven_record(batch, index);
        if (request && batch->manner == WAIT)
            request_await(request);
        else if (request && !request_is_done(request))
            return false;
    }
    return true;
}

static int ask_all(struct request_batch *batch, int *flag)
{
    for (unsigned turns = 0;; progress_turn(&turns)) {
        if (batch->manner == WAIT && progress_is_idle()) {
            int result = BLOCKING(host.Waitall(batch->count, batch->handles, batch->statuses));
            *flag = 1;
            return result;
        }
        int result =
            ASK_HOST(batch->manner, all, batch->count, batch->handles, flag, batch->statuses);
        if (result != MPI_SUCCESS || batch->manner != WAIT || *flag)
            return result;
    }
}

static int all(const char *call, enum manner manner, int count, const MPI_Request *handles,
               int *flag, MPI_Status *statuses)
{
    struct request_batch batch;
    if (!flag)
        return ASK_HOST(manner, all, count, (MPI_Request *)handles, flag, statuses);
    TRY(batch_open(&batch, call, manner, true, count, handles, statuses));
    int result = MPI_SUCCESS;
    if (!all_driven_done(&batch)) {
        *flag = 0;
    } else {
        result = ask_all(&batch, flag);
        if (result != MPI_SUCCESS || *flag)
            result = collect_many(&batch, count, NULL, result);
    }
    batch_close(&batch, *flag);
    return result;
}

/* Returns the host's result, with `*index` at a completed entry if there is one. */
static int ask_any(struct request_batch *batch, int *index, int *flag, MPI_Status *status)
{
    for (int at = 0; batch->driven && at < batch->count; at++) {
        struct request *request = driven_record(batch, at);
        if (request && (batch->manner == WAIT ? request->done : request_is_done(request))) {
            *index = at;
            *flag = 1;
            return MPI_SUCCESS;
        }
    }
    if (may_block(batch)) {
        int result = BLOCKING(host.Waitany(batch->count, batch->handles, index, status));
        *flag = 1;
        return result;
    }
    int result = ASK_HOST(batch->manner, any, batch->count, batch->handles, index, flag, status);
    if (result == MPI_SUCCESS && batch->driven && *index == MPI_UNDEFINED)
        *flag = 0;
    return result;
}

static int any(const char *call, enum manner manner, int count, const MPI_Request *handles,
               int *index, int *flag, MPI_Status *status)
{
    struct request_batch batch;
    if (!index || !flag)
        return ASK_HOST(manner, any, count, (MPI_Request *)handles, index, flag, status);
    TRY(batch_open(&batch, call, manner, false, count, handles, MPI_STATUSES_IGNORE));
    MPI_Status *filled = batch.records && status == MPI_STATUS_IGNORE ? batch.statuses : status;
    if (batch.records)
        *index = MPI_UNDEFINED;

    int result = ask_any(&batch, index, flag, filled);
    for (unsigned turns = 0; manner == WAIT && result == MPI_SUCCESS && !*flag;) {
        progress_turn(&turns);
        result = ask_any(&batch, index, flag, filled);
    }
    if (batch.records && *index != MPI_UNDEFINED) {
        result = collect(&batch, *index, filled, result);
        error_deliver(&batch.own_origin, batch.own_error);
    }
    batch_close(&batch, *flag);
    return result;
}

static int ask_some(struct request_batch *batch, int *done, int *indices)
{
    if (may_block(batch)) {
        return BLOCKING(
            host.Waitsome(batch->count, batch->handles, done, indices, batch->statuses));
    }
    int result =
        ASK_HOST(batch->manner, some, batch->count, batch->handles, done, indices, batch->statuses);
    if (!batch->driven || (result != MPI_SUCCESS && !is_in_status(result)))
        return result;
    if (*done == MPI_UNDEFINED)
        *done = 0;
    for (int index = 0; index < batch->count; index++) {
        struct request *request = driven_record(batch, index);
        if (request && request_is_done(request))
            indices[(*done)++] = index;
    }
    return result;
}

static int some(const char *call, enum manner manner, int count, const MPI_Request *handles,
                int *done, int *indices, MPI_Status *statuses)
{
    struct request_batch batch;
    /* Even a wait reports all that have arrived, and not just those that were seen earlier. */
    if (manner == WAIT)
        progress_poll();
    TRY(batch_open(&batch, call, manner, false, count, handles, statuses));
    int result = ask_some(&batch, done, indices);
    for (unsigned turns = 0; manner == WAIT && result == MPI_SUCCESS && *done == 0;) {
        progress_turn(&turns);
        result = ask_some(&batch, done, indices);
    }
    if (done && *done != MPI_UNDEFINED)
        result = collect_many(&batch, *done, indices, result);
    batch_close(&batch, done && *done != 0);
    return result;
}

int completion_waitall(int count, MPI_Request *handles, MPI_Status *statuses)
{
    int flag = 0;
    return all("MPI_Waitall", WAIT, count, handles, &flag, statuses);
}

int completion_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    return all("MPI_Testall", TEST, count, handles, flag, statuses);
}

int completion_get_status_all(int count, const MPI_Request *handles, int *flag,
                              MPI_Status *statuses)
{
    return all("MPI_Request_get_status_all", PEEK, count, handles, flag, statuses);
}

int completion_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    int flag = 0;
    return any("MPI_Waitany", WAIT, count, handles, index, &flag, status);
}

int completion_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    return any("MPI_Testany", TEST, count, handles, index, flag, status);
}

int completion_get_status_any(int count, const MPI_Request *handles, int *index, int *flag,
                              MPI_Status *status)
{
    return any("MPI_Request_get_status_any", PEEK, count, handles, index, flag, status);
}

int completion_waitsome(int count, MPI_Request *handles, int *done, int *indices,
                        MPI_Status *statuses)
{
    return some("MPI_Waitsome", WAIT, count, handles, done, indices, statuses);
}

int completion_testsome(int count, MPI_Request *handles, int *done, int *indices,
                        MPI_Status *statuses)
{
    return some("MPI_Testsome", TEST, count, handles, done, indices, statuses);
}

int completion_get_status_some(int count, const MPI_Request *handles, int *done, int *indices,
                               MPI_Status *statuses)
{
    return some("MPI_Request_get_status_some", PEEK, count, handles, done, indices, statuses);
}
