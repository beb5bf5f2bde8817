#include "pipeline/request.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "pipeline/progress.h"

/* An upload takes about 10 us, or 150 after a process switch. A busy GPU may take any time. The
 * polls after that are for a process that lost its core meanwhile. */
#define LANDING_SECONDS 200e-6
#define LANDING_POLLS 100

static struct map table;
atomic_size_t request_tracked_count; /* table.count, for reading without the lock */

/* Handles that were lent and have come back. There is always room for all that exist. */
static struct {
    MPI_Request *handles;
    size_t idle, made, capacity;
} stock;

int request_track(struct request *request, MPI_Request handle)
{
    request->handle = handle;
    request->active = !request->persistent;
    job_lock();
    int error = map_put(&table, MAP_KEY(handle), request);
    atomic_store_explicit(&request_tracked_count, table.count, memory_order_relaxed);
    job_unlock();
    return error;
}

int request_track_or_finish(struct request *request, MPI_Request handle)
{
    int done = 0;
    MPI_Status status = {0};
    int host_error = request->persistent ? 0 : host.Request_get_status(handle, &done, &status);
    if (!done || host_error)
        return request_track(request, handle);

    request->status = status;
    int error = request->kind->finish ? request->kind->finish(request) : 0;
    if (!error)
        request->kind->destroy(request);
    return error;
}

static void free_stock(void)
{
    while (stock.idle)
        host.Request_free(&stock.handles[--stock.idle]);
    stock.made = 0;
}

static int restock(void)
{
    if (stock.made == stock.capacity) {
        size_t capacity = stock.capacity ? 2 * stock.capacity : 64;
        MPI_Request *handles = realloc(stock.handles, capacity * sizeof(MPI_Request));
        if (!handles)
            return fail_no_memory();
        stock.handles = handles;
        stock.capacity = capacity;
    }
    if (host.Recv_init(NULL, 0, MPI_BYTE, 0, 0, job.self, stock.handles) != MPI_SUCCESS)
        return fail(MPI_ERR_NO_MEM, "the host MPI has no more requests; complete some first");
    if (!stock.made)
        job_on_finalize(free_stock);
    stock.idle = 1;
    stock.made++;
    return 0;
}

int request_lend_handle(struct request *request)
{
    request->driven = request->borrowed = true;
    job_lock();
    int error = stock.idle ? 0 : restock();
    if (!error && !(error = request_track(request, stock.handles[stock.idle - 1])))
        stock.idle--;
    job_unlock();
    return error;
}

void request_untrack(struct request *request)
{
    job_lock();
    /* Once the host has freed a handle, a newer request may have taken its place in the table. */
    if (map_get(&table, MAP_KEY(request->handle)) == request)
        map_remove(&table, MAP_KEY(request->handle));
    atomic_store_explicit(&request_tracked_count, table.count, memory_order_relaxed);
    if (request->borrowed)
        stock.handles[stock.idle++] = request->handle;
    request->borrowed = false;
    job_unlock();
}

static struct request *find_locked(MPI_Request handle)
{
    struct request *request = map_get(&table, MAP_KEY(handle));
    return request && !request->in_host ? request : NULL;
}

struct request *request_find(MPI_Request handle)
{
    if (!request_any_tracked())
        return NULL;
    job_lock();
    struct request *request = find_locked(handle);
    job_unlock();
    return request;
}

struct request *request_check_out(MPI_Request handle)
{
    if (!request_any_tracked())
        return NULL;
    job_lock();
    struct request *request = find_locked(handle);
    if (request && !request->active)
        request = NULL;
    if (request) {
        request->in_host = !request->driven && !request->persistent;
        atomic_store_explicit(&request->awaited, true, memory_order_relaxed);
    }
    job_unlock();
    return request;
}

void request_check_in(struct request *request)
{
    job_lock();
    request->in_host = false;
    job_unlock();
}

/* A persistent request's handle outlives its completion, so it is simply tested; MPICH 5 forgets
 * its status once asked for that. An error that the host MPI returns has been raised, so the
 * request is not shown to it again. */
bool request_examine(struct request *request)
{
    const struct request_kind *kind = request->kind;
    if (request->driven || request->examined || request->done)
        return true;
    if (kind->is_held_up && kind->is_held_up(request)) {
        progress_host();
        return false;
    }
    if (!kind->take_over || !kind->may_need_driving(request))
        return true;
    int done = 0;
    MPI_Status status = {0};
    MPI_Request handle = request->handle;
    int result = request->persistent ? host.Test(&handle, &done, &status)
                                     : host.Request_get_status(handle, &done, &status);
    request->freed = handle == MPI_REQUEST_NULL;
    if (!done && result == MPI_SUCCESS)
        return false;
    request->examined = true;
    if (result != MPI_SUCCESS || !kind->take_over(request, &status)) {
        if (result == MPI_SUCCESS && !request->persistent)
            return true;
        request_host_completed(request, &status, result);
    }
    job_lock();
    request->driven = true;
    request->spent = !request->persistent;
    request->in_host = false;
    job_unlock();
    return true;
}

void request_host_completed(struct request *request, const MPI_Status *status, int host_error)
{
    if (atomic_load_explicit(&request->done, memory_order_acquire)) {
        request->error = host_error ? host_error : request->error;
        return;
    }
    request->status = *status;
    request->error = host_error;
    int error = request->kind->finish ? request->kind->finish(request) : 0;
    error_print(&request->origin, error);
    request_complete(request, error && !host_error ? error : request->error);
}

bool request_is_done(struct request *request)
{
    if (request->done || !request->landing)
        return request->done;
    request->landing = false;
    double deadline = job_clock() + LANDING_SECONDS;
    for (int polls = 0; !request->done && polls<LANDING_POLLS; polls += job_clock()> deadline)
        request->kind->advance(request);
    return request->done;
}

void request_await(struct request *request)
{
    atomic_store_explicit(&request->awaited, true, memory_order_relaxed);
    for (unsigned turns = 0; !request->done; job_relax(&turns)) {
        if (request->kind->advance)
            request->kind->advance(request);
        if (!request->done)
            progress_poll();
    }
}

void status_deliver(MPI_Status *to, const MPI_Status *from)
{
    if (to == MPI_STATUS_IGNORE || !to)
        return;
    int kept = to->MPI_ERROR;
    *to = *from;
    to->MPI_ERROR = kept;
}

int request_outcome(const struct request *request, MPI_Status *status)
{
    status_deliver(status, &request->status);
    return request->error < 0 ? error_deliver(&request->origin, request->error) : request->error;
}

void request_retire(struct request *request, MPI_Request *handle)
{
    if (request->persistent && !request->freed && *handle != MPI_REQUEST_NULL) {
        job_lock();
        request->active = false;
        job_unlock();
        return;
    }
    if (request->driven)
        *handle = MPI_REQUEST_NULL;
    request_untrack(request);
    if (request->spent)
        host.Request_free(&request->handle);
    request->kind->destroy(request);
}
