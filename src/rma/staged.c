#include "rma/staged.h"

#include "core/quirks.h"
#include "core/recycler.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/sizes.h"
#include "pipeline/progress.h"
#include "pipeline/request.h"
#include "rma/operand_image.h"
#include "rma/operands.h"
#include "rma/window.h"

enum {
    BUDGET_BYTES = 16 << 20, /* for one window */
    LEAST_CHARGE = 16 << 10, /* of an access to the budget, which bounds their number too */
    MOST_WITNESSES = 8192    /* for one window; MPICH aborts at 262,144 requests */
};

struct staged_access {
    struct request request; /* first, so that the two convert */
    struct staged_access *previous, *next;
    struct staged_queue *queue; /* NULL once delivered */
    bool program_has_request;
    MPI_Request witness; /* gpumpi's own request for the access: see flush_returns_early */
    enum rma_verb verb;
    int target;
    uint64_t serial;
    size_t charge;
    struct operand_image images[RMA_ROLES];
};

static struct recycler spare_records; /* under the job lock */

static struct staged_access *take_record(void)
{
    job_lock();
    struct staged_access *record = recycler_take(&spare_records, sizeof *record);
    job_unlock();
    if (record)
        *record = (struct staged_access){.witness = MPI_REQUEST_NULL};
    return record;
}

static void give_record(struct staged_access *record)
{
    job_lock();
    recycler_give(&spare_records, record);
    job_unlock();
}

static void release_images(struct staged_access *record)
{
    for (int role = 0; role < RMA_ROLES; role++)
        operand_close(&record->images[role]);
}

static void enqueue(struct staged_queue *queue, struct staged_access *record)
{
    record->queue = queue;
    record->serial = queue->issued++;
    record->previous = queue->last;
    *(queue->last ? &queue->last->next : &queue->first) = record;
    queue->last = record;
    if (!queue->unseen)
        queue->unseen = record;
    queue->bytes += record->charge;
}

/* Call with the lock held. */
static int deliver(struct staged_access *record, bool succeeded)
{
    struct staged_queue *queue = record->queue;
    *(record->previous ? &record->previous->next : &queue->first) = record->next;
    *(record->next ? &record->next->previous : &queue->last) = record->previous;
    if (queue->unseen == record)
        queue->unseen = record->next;
    queue->bytes -= record->charge;
    record->queue = NULL;
    uintptr_t source = MAP_KEY(record->images[RMA_SOURCE].view.base);
    if (map_get(&queue->sources, source) == record)
        map_remove(&queue->sources, source);

    struct operand_image *result = &record->images[RMA_RESULT];
    int error = succeeded && image_exists(&result->image) ? operand_upload(result) : 0;
    release_images(record);
    if (!record->program_has_request)
        give_record(record);
    return error;
}

static bool goes_to(const struct staged_access *record, int target)
{
    return target == EVERY_TARGET || target == record->target;
}

/* An error has gone to the window's handler, and ends the access too. */
static bool is_seen_complete(struct staged_access *record)
{
    int done = 0;
    if (!record->program_has_request)
        return host.Test(&record->witness, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done;
    /* Otherwise another thread is busy with the request. */
    if (request_find(record->request.handle) != &record->request)
        return false;
    return host.Request_get_status(record->request.handle, &done, MPI_STATUS_IGNORE) !=
               MPI_SUCCESS ||
           done;
}

/* A record with no image of its own was kept only for its witness. */
static void pass_complete(struct staged_queue *queue, uint64_t issued)
{
    while (queue->unseen && queue->unseen->serial < issued && is_seen_complete(queue->unseen)) {
        if (queue->unseen->charge == 0)
            (void)deliver(queue->unseen, false);
        else
            queue->unseen = queue->unseen->next;
    }
}

static bool are_seen_complete(struct staged_queue *queue, int target, uint64_t issued)
{
    job_lock();
    pass_complete(queue, issued);
    struct staged_access *record = queue->unseen;
    while (record && record->serial < issued &&
           (!goes_to(record, target) || is_seen_complete(record)))
        record = record->next;
    bool all = !record || record->serial >= issued;
    job_unlock();
    return all;
}

static void await_witnesses(struct staged_queue *queue, int target, uint64_t issued)
{
    for (unsigned turns = 0;
         quirks.flush_returns_early && !are_seen_complete(queue, target, issued);)
        progress_turn(&turns);
}

uint64_t staged_prepare(struct staged_queue *queue, int target)
{
    job_lock();
    uint64_t issued = queue->issued;
    job_unlock();
    await_witnesses(queue, target, issued);
    return issued;
}

int staged_deliver(struct staged_queue *queue, int target, uint64_t issued)
{
    int error = 0;
    job_lock();
    struct staged_access *next = NULL;
    for (struct staged_access *record = queue->first; record && record->serial < issued;
         record = next) {
        next = record->next;
        if (goes_to(record, target))
            error = error_first(error, deliver(record, true));
    }
    job_unlock();
    return error;
}

void staged_close(struct staged_queue *queue)
{
    map_clear(&queue->sources, NULL);
}

/* A flush or an unlock may have delivered it already. */
static int finish_request(struct request *request)
{
    struct staged_access *record = (struct staged_access *)request;
    job_lock();
    int error = record->queue ? deliver(record, request->error == 0) : 0;
    job_unlock();
    return error;
}

static void forget_request(struct request *request)
{
    struct staged_access *record = (struct staged_access *)request;
    job_lock();
    record->program_has_request = false;
    if (!record->queue)
        give_record(record);
    job_unlock();
}

static void abandon_request(struct request *request)
{
    host.Request_free(&request->handle);
    forget_request(request);
}

static const struct request_kind request_kind = {
    .finish = finish_request, .abandon = abandon_request, .destroy = forget_request};

static bool over_budget(const struct staged_queue *queue)
{
    job_lock();
    size_t bytes = queue->bytes;
    job_unlock();
    return bytes > BUDGET_BYTES || bytes > settings.pinned_limit / 2;
}

/* In a passive-target epoch, accesses can be completed early. */
static int complete_early(struct window *window)
{
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_flush_local_all(window->handle)));
    return staged_deliver(&window->staged, EVERY_TARGET, issued);
}

/* In an active-target epoch they cannot. But there a source may not change until the epoch ends,
 * so one image serves every access that reads it. */
static void *shared_source(const struct staged_queue *queue, const struct staged_access *record)
{
    const struct view *view = &record->images[RMA_SOURCE].view;
    job_lock();
    const struct staged_access *earlier = map_get(&queue->sources, MAP_KEY(view->base));
    const struct operand_image *image = earlier ? &earlier->images[RMA_SOURCE] : NULL;
    bool same = image && earlier->verb == record->verb && image->view.type == view->type &&
                image->view.count == view->count;
    void *at = same ? image_at(&image->image) : NULL;
    job_unlock();
    return at;
}

/* Other ranks may read a result that lies in this rank's shadow as soon as their fence returns, so
 * it cannot wait here: the host MPI writes it to the public copy. It gets no spare room there,
 * which MPICH would fill. Leaves `buffer` alone if that cannot be done. */
static int alias_result(struct window *window, const struct operand_image *image,
                        struct rma_buffer *buffer)
{
    size_t size = image->view.type->size;
    if (!window->fenced || image->fetched == 0 || image->fetched % size != 0)
        return 0;
    MPI_Count count = (MPI_Count)(image->fetched / size);
    void *alias;
    TRY(exposure_alias(window->exposure, &image->view, count, &alias));
    if (alias) {
        buffer->at = alias;
        buffer->count = count;
    }
    return 0;
}

/* Replaces one device buffer of `access`. */
static int make_image(struct window *window, struct staged_access *record, enum rma_role role,
                      bool sharing, struct rma_access *access)
{
    struct operand_image *image = &record->images[role];
    struct rma_buffer *buffer = &access->buffers[role];
    if (role == RMA_RESULT) {
        TRY(operand_measure_result(image, &access->target));
        TRY(alias_result(window, image, buffer));
        if (buffer->at != image->view.base)
            return 0;
    }
    TRY(operand_lay_out(image, access->verb, buffer));
    buffer->at = role == RMA_SOURCE && sharing ? shared_source(&window->staged, record) : NULL;
    if (buffer->at)
        return 0;
    TRY(image_take(&image->image, image->view.memory.context, image->bytes));
    record->charge += larger(image->bytes, LEAST_CHARGE);
    buffer->at = image_at(&image->image);
    return role == RMA_RESULT ? 0 : operand_download(image);
}

static int issue(struct window *window, const struct origin *origin, struct staged_access *record,
                 bool sharing, struct rma_access access)
{
    struct view views[RMA_ROLES];
    bool stage[RMA_ROLES];
    int error = operands_open(origin, &access, views, stage);
    if (!error)
        error = operands_await_user_work(views);
    for (int role = 0; role < RMA_ROLES; role++) {
        record->images[role].view = views[role];
        if (error || !stage[role])
            continue;
        error = make_image(window, record, role, sharing, &access);
        report_transfer(origin, ROUTE_WHOLE, views[role].bytes);
    }
    bool transfers = access.verb == RMA_PUT || access.verb == RMA_GET;
    if (transfers && !access.has_request && quirks.flush_returns_early) {
        access.has_request = true;
        access.request = &record->witness;
    }
    return error ? error : operands_forward(&access);
}

/* The image would otherwise be uploaded stale, and written to once it belongs to something else. */
static int outwait_early_request(const struct rma_access *access)
{
    struct datatype *type = NULL;
    if (quirks.rget_completes_early && access->verb == RMA_GET)
        TRY(datatype_get(access->target.type, &type));
    bool derived = type && !type->predefined;
    datatype_release(type);
    if (derived)
        return BLOCKING(host.Win_flush_local(access->target.rank, access->win));
    return 0;
}

int staged_access(struct window *window, const struct origin *origin,
                  const struct rma_access *access)
{
    struct staged_queue *queue = &window->staged;
    bool sharing = over_budget(queue);
    if (sharing && window->host_locks) {
        TRY(complete_early(window));
        sharing = false;
    }

    struct staged_access *record = take_record();
    if (!record)
        return fail(MPI_ERR_NO_MEM, "origin_addr: no memory to stage the operation");
    record->verb = access->verb;
    record->target = access->target.rank;
    int error = issue(window, origin, record, sharing, *access);
    if (error || (record->charge == 0 && record->witness == MPI_REQUEST_NULL)) {
        release_images(record);
        give_record(record);
        return error;
    }

    record->program_has_request = access->has_request;
    const struct operand_image *source = &record->images[RMA_SOURCE];
    job_lock();
    enqueue(queue, record);
    uint64_t serial = record->serial;
    bool crowded =
        record->witness != MPI_REQUEST_NULL && serial - queue->unseen->serial >= MOST_WITNESSES;
    /* Without room in the map, the image is just not shared. */
    if (sharing && !access->has_request && image_exists(&source->image) && source->view.base)
        (void)map_put(&queue->sources, MAP_KEY(source->view.base), record);
    job_unlock();
    if (crowded)
        await_witnesses(queue, EVERY_TARGET, serial - MOST_WITNESSES / 2);
    if (!access->has_request)
        return 0;
    record->request.kind = &request_kind;
    record->request.origin = *origin;
    error = outwait_early_request(access);
    if (!error)
        error = request_track_or_finish(&record->request, *access->request);
    if (error)
        forget_request(&record->request);
    return error;
}
