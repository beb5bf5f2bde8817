/* The enqueue calls that take requests. A request is either lent, by MPIX_Isend_enqueue and
 * MPIX_Irecv_enqueue, or a persistent one of the program's that its first start here has adopted.
 * Either holds a reference to its task, and to the proxy that it was last started on.
 */
#include <stdlib.h>

#include "core/map.h"
#include "enqueue/stream.h"
#include "p2p/offer.h"
#include "pipeline/completion.h"

atomic_size_t enqueue_adopted_requests;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map adopted;

static void move_to(struct task *task, struct proxy *proxy)
{
    if (proxy && proxy != task->proxy)
        proxy_hold(proxy);
    if (task->proxy && proxy != task->proxy)
        proxy_release(task->proxy);
    task->proxy = proxy;
}

static void let_go(struct request *request)
{
    struct task *task = (struct task *)request;
    move_to(task, NULL);
    task_release(task);
}

/* A freed receive's data has to arrive at some point of the stream, so its wait is enqueued now. */
static void abandon(struct request *request)
{
    struct task *task = (struct task *)request;
    if (task->awaits_wait && task->receives)
        error_raise(&request->origin,
                    proxy_enqueue(task->proxy, SEQUENCE_WAITS, 1,
                                  &(struct sequence_entry){task, MPI_STATUS_IGNORE}));
    let_go(request);
}

/* For MPI_Wait and its kin, which need no stream: the data is stored from here. */
static void advance_lent(struct request *request)
{
    struct task *task = (struct task *)request;
    const struct bounce *target = &task->target;
    if (task->state != TASK_ENDED)
        return;
    task_conclude(task, &request->status);
    int error = target->at ? view_store(&target->view, 0, (size_t)status_bytes(&task->status),
                                        (struct spot){target->at, PLACE_PINNED})
                           : 0;
    error_print(&request->origin, error);
    request_complete(request,
                     task->error ? failure_or(task->error, MPI_COMM_NULL, task->proxy) : error);
}

static const struct request_kind lent_kind = {
    .advance = advance_lent, .abandon = abandon, .destroy = let_go};

static int lend(struct proxy *proxy, struct task *task, MPI_Request *handle)
{
    task->request.kind = &lent_kind;
    task->awaits_wait = true;
    move_to(task, proxy);
    int error = handle ? request_lend_handle(&task->request)
                       : fail(MPI_ERR_ARG, "request: is a null pointer");
    if (!error &&
        (error = proxy_enqueue(proxy, SEQUENCE_STARTS, 1, &(struct sequence_entry){task, NULL})))
        request_untrack(&task->request);
    if (error)
        let_go(&task->request);
    else
        *handle = task->request.handle;
    return error;
}

static int start_message(const struct origin *origin, bool sends, const struct p2p_args *args,
                         MPI_Request *handle)
{
    struct proxy *proxy = NULL;
    struct task *task;
    int error = proxy_and_task_of_message(origin, sends, args, &proxy, &task);
    if (!error)
        error = lend(proxy, task, handle);
    return failure_or(error_raise(origin, error), MPI_COMM_NULL, proxy);
}

int enqueue_isend(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return start_message(origin, true, args, request);
}

int enqueue_irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request)
{
    return start_message(origin, false, args, request);
}

static struct task *find_adopted(MPI_Request handle)
{
    pthread_mutex_lock(&mutex);
    struct task *task = map_get(&adopted, MAP_KEY(handle));
    pthread_mutex_unlock(&mutex);
    return task;
}

static int adopt(const struct origin *origin, struct proxy *proxy, MPI_Request handle,
                 struct task **task)
{
    if (handle == MPI_REQUEST_NULL)
        return fail(MPI_ERR_REQUEST, "request: is MPI_REQUEST_NULL");
    if ((*task = find_adopted(handle)))
        return 0;
    struct bounce_place place;
    TRY(proxy_locate(proxy, &place));
    TRY(task_for_persistent(origin, &place, handle, task));
    pthread_mutex_lock(&mutex);
    int error = map_put(&adopted, MAP_KEY(handle), *task);
    enqueue_adopted_requests = adopted.count;
    pthread_mutex_unlock(&mutex);
    return error;
}

static int new_entries(int count, const MPI_Request *requests, struct sequence_entry **entries)
{
    if (count < 0)
        return fail(MPI_ERR_COUNT, "count: %d is negative", count);
    if (count && !requests)
        return fail(MPI_ERR_ARG, "request: is a null pointer");
    *entries = calloc((size_t)count + 1, sizeof **entries);
    return *entries ? 0 : fail_no_memory();
}

static int start_all(const struct origin *origin, struct proxy *proxy, int count,
                     const MPI_Request *requests, struct sequence_entry *entries)
{
    for (int index = 0; index < count; index++) {
        TRY(adopt(origin, proxy, requests[index], &entries[index].task));
        const struct task *task = entries[index].task;
        if (task->awaits_wait)
            return fail(MPI_ERR_REQUEST, "request: is still active; enqueue a wait for it first");
        if (task->proxy && proxy_context(task->proxy) != proxy_context(proxy))
            return fail(MPI_ERR_REQUEST, "request: has been started on a stream of another CUDA "
                                         "context; make a request for each");
    }
    TRY(count ? proxy_enqueue(proxy, SEQUENCE_STARTS, count, entries) : 0);
    for (int index = 0; index < count; index++) {
        move_to(entries[index].task, proxy);
        entries[index].task->awaits_wait = true;
    }
    return 0;
}

int enqueue_startall(const struct origin *origin, int count, MPI_Request *requests,
                     MPIX_Stream handle)
{
    struct proxy *proxy = NULL;
    struct sequence_entry *entries = NULL;
    int error = proxy_of_stream(handle, &proxy);
    if (!error)
        error = new_entries(count, requests, &entries);
    if (!error)
        error = start_all(origin, proxy, count, requests, entries);
    free(entries);
    return failure_or(error_raise(origin, error), MPI_COMM_NULL, proxy);
}

static struct task *find_task(MPI_Request handle)
{
    struct task *task = find_adopted(handle);
    if (task)
        return task->proxy ? task : NULL;
    struct request *request = request_find(handle);
    return request && request->kind == &lent_kind ? (struct task *)request : NULL;
}

/* Lists the tasks, and gives null requests their empty status. Holds the proxy, if there is one. */
static int list_awaited(int count, MPI_Request *requests, MPI_Status *statuses,
                        struct sequence_entry *entries, int *listed, struct proxy **proxy)
{
    for (int index = 0; index < count; index++) {
        MPI_Status *status =
            !statuses || statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
        if (requests[index] == MPI_REQUEST_NULL) {
            TRY(host.Wait(&requests[index], status));
            continue;
        }
        struct task *task = find_task(requests[index]);
        if (!task)
            return fail(MPI_ERR_REQUEST, "request: was not started by an enqueue call; complete it "
                                         "with MPI_Wait");
        if (*proxy && *proxy != task->proxy)
            return fail(MPI_ERR_REQUEST, "requests: were started on different streams; enqueue a "
                                         "wait for those of each stream");
        if (!*proxy)
            proxy_hold(*proxy = task->proxy);
        entries[(*listed)++] = (struct sequence_entry){task, status};
    }
    return 0;
}

static void note_awaited(MPI_Request *requests, int listed, const struct sequence_entry *entries)
{
    for (int index = 0; index < listed; index++, requests++) {
        struct task *task = entries[index].task;
        while (*requests == MPI_REQUEST_NULL)
            requests++;
        task->awaits_wait = false;
        if (task->request.kind == &lent_kind)
            request_retire(&task->request, requests);
    }
}

int enqueue_waitall(const struct origin *origin, int count, MPI_Request *requests,
                    MPI_Status *statuses)
{
    struct proxy *proxy = NULL;
    struct sequence_entry *entries = NULL;
    int listed = 0;
    int error = new_entries(count, requests, &entries);
    if (!error)
        error = list_awaited(count, requests, statuses, entries, &listed, &proxy);
    if (!error && listed && !(error = proxy_enqueue(proxy, SEQUENCE_WAITS, listed, entries)))
        note_awaited(requests, listed, entries);
    free(entries);
    int code = failure_or(error_raise(origin, error), MPI_COMM_NULL, proxy);
    if (proxy)
        proxy_release(proxy);
    return code;
}

int enqueue_refuse_started(const struct origin *origin, int count, const MPI_Request *requests)
{
    for (int index = 0; requests && memory_is_host(requests) && index < count; index++) {
        const struct task *task = find_adopted(requests[index]);
        if (!task || !task->awaits_wait)
            continue;
        struct origin raised_on = task->request.origin;
        raised_on.call = origin->call;
        return error_raise(&raised_on, fail(MPI_ERR_REQUEST, "request: was started on a stream; "
                                                             "complete it with MPIX_Wait_enqueue"));
    }
    return 0;
}

int enqueue_request_free(MPI_Request *request)
{
    struct task *task = NULL;
    if (request && enqueue_adopted_requests) {
        pthread_mutex_lock(&mutex);
        task = map_remove(&adopted, MAP_KEY(*request));
        enqueue_adopted_requests = adopted.count;
        pthread_mutex_unlock(&mutex);
    }
    if (!task)
        return completion_free(request);
    abandon(&task->request);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}
