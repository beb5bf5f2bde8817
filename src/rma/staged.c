#include "rma/staged.h"

#include "core/quirks.h"
#include "core/recycler.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/sizes.h"
#include "pipeline/progress.h"
#include "rma/deferred.h"
#include "rma/operand_image.h"
#include "rma/operands.h"

enum {
    BUDGET_BYTES = 16 << 20, /* for one window */
    LEAST_CHARGE = 16 << 10, /* of an access to the budget, which bounds their number too */
    MOST_UNSEEN = 8192       /* host requests for one window; MPICH aborts at 262,144 */
};

struct staged_access {
    enum {
        STAGED_AWAITS_USER_WORK,
        STAGED_DOWNLOADING,
        STAGED_QUEUED, /* issued, and in the window's queue */
        STAGED_ENDED
    } phase;
    bool has_owner; /* which will drop it */
    struct window *window;
    struct staged_access *previous, *next;
    struct rma_access access; /* with the images in it */
    /* The program may free it before the access is issued. The views hold the other types. */
    struct datatype *target_type;
    struct mark user_work;
    MPI_Request request; /* the host's: of a request-based access, or see flush_returns_early */
    int error;           /* of that request */
    uint64_t serial;
    size_t charge;
    struct operand_image operands[RMA_ROLES];
    bool needs_image[RMA_ROLES];
};

static struct recycler spare_records; /* under rma_lock */

/* Call with the lock held. */
static void end(struct staged_access *record)
{
    if (record->phase != STAGED_ENDED) {
        record->window->staged.bytes -= record->charge;
        mark_drop(&record->user_work);
        for (int role = 0; role < RMA_ROLES; role++)
            operand_close(&record->operands[role]);
        datatype_release(record->target_type);
        record->phase = STAGED_ENDED;
    }
    if (!record->has_owner)
        recycler_give(&spare_records, record);
}

static void enqueue(struct staged_queue *queue, struct staged_access *record)
{
    record->phase = STAGED_QUEUED;
    record->serial = queue->issued++;
    record->previous = queue->last;
    queue->request_bytes += record->access.has_request ? record->charge : 0;
    *(queue->last ? &queue->last->next : &queue->first) = record;
    queue->last = record;
    if (!queue->unseen)
        queue->unseen = record;
}

/* Call with the lock held. */
static int deliver(struct staged_access *record)
{
    struct staged_queue *queue = &record->window->staged;
    *(record->previous ? &record->previous->next : &queue->first) = record->next;
    *(record->next ? &record->next->previous : &queue->last) = record->previous;
    if (queue->unseen == record)
        queue->unseen = record->next;
    queue->request_bytes -= record->access.has_request ? record->charge : 0;
    uintptr_t source = MAP_KEY(record->operands[RMA_SOURCE].view.base);
    if (map_get(&queue->sources, source) == record)
        map_remove(&queue->sources, source);

    struct operand_image *result = &record->operands[RMA_RESULT];
    int error = !record->error && image_exists(&result->image) ? operand_upload(result) : 0;
    end(record);
    return error;
}

static bool goes_to(const struct staged_access *record, int target)
{
    return target == EVERY_TARGET || target == record->access.target.rank;
}

/* An error has gone to the window's handler, and ends the access too. */
static bool is_seen_complete(struct staged_access *record)
{
    int done = 0;
    if (record->request != MPI_REQUEST_NULL &&
        (record->error = host.Test(&record->request, &done, MPI_STATUS_IGNORE)))
        record->request = MPI_REQUEST_NULL;
    return record->request == MPI_REQUEST_NULL;
}

/* A record with no image of its own was kept only for its request. */
static void pass_complete(struct staged_queue *queue, uint64_t issued)
{
    while (queue->unseen && queue->unseen->serial < issued && is_seen_complete(queue->unseen)) {
        if (queue->unseen->charge == 0)
            (void)deliver(queue->unseen);
        else
            queue->unseen = queue->unseen->next;
    }
}

static bool are_seen_complete(struct staged_queue *queue, int target, uint64_t issued)
{
    rma_lock();
    pass_complete(queue, issued);
    struct staged_access *record = queue->unseen;
    while (record && record->serial < issued &&
           (!goes_to(record, target) || is_seen_complete(record)))
        record = record->next;
    bool all = !record || record->serial >= issued;
    rma_unlock();
    return all;
}

static void outwait_early_flush(struct staged_queue *queue, int target, uint64_t issued)
{
    for (unsigned turns = 0;
         quirks.flush_returns_early && !are_seen_complete(queue, target, issued);)
        progress_turn(&turns);
}

uint64_t staged_prepare(struct staged_queue *queue, int target)
{
    rma_lock();
    uint64_t issued = queue->issued;
    rma_unlock();
    outwait_early_flush(queue, target, issued);
    return issued;
}

int staged_deliver(struct staged_queue *queue, int target, uint64_t issued)
{
    int error = 0;
    rma_lock();
    struct staged_access *next = NULL;
    for (struct staged_access *record = queue->first; record && record->serial < issued;
         record = next) {
        next = record->next;
        if (goes_to(record, target))
            error = error_first(error, deliver(record));
    }
    rma_unlock();
    datatype_reap();
    return error;
}

void staged_close(struct staged_queue *queue)
{
    map_clear(&queue->sources, NULL);
}

/* A flush or an unlock may have delivered it already. */
int staged_test(struct staged_access *record, bool *done)
{
    rma_lock();
    *done = is_seen_complete(record);
    int error = *done && record->phase == STAGED_QUEUED ? deliver(record) : 0;
    rma_unlock();
    return error_first(record->error, error);
}

void staged_drop(struct staged_access **record)
{
    if (!*record)
        return;
    rma_lock();
    (*record)->has_owner = false;
    if ((*record)->phase != STAGED_QUEUED)
        end(*record);
    rma_unlock();
    *record = NULL;
}

bool staged_is_issued(const struct staged_access *record)
{
    return record->phase >= STAGED_QUEUED;
}

static bool exceeds_budget(const size_t *bytes)
{
    rma_lock();
    bool exceeds = *bytes > BUDGET_BYTES || *bytes > settings.pinned_limit / 2;
    rma_unlock();
    return exceeds;
}

static int take_image(struct staged_access *record, enum rma_role role)
{
    struct operand_image *operand = &record->operands[role];
    TRY(image_take(&operand->image, operand->view.memory.context, operand->bytes));
    record->access.buffers[role].at = image_at(&operand->image);
    rma_lock();
    record->charge += larger(operand->bytes, LEAST_CHARGE);
    record->window->staged.bytes += larger(operand->bytes, LEAST_CHARGE);
    rma_unlock();
    return 0;
}

static int take_images(struct staged_access *record)
{
    for (int role = 0; role < RMA_ROLES; role++)
        if (record->needs_image[role] && !image_exists(&record->operands[role].image))
            TRY(take_image(record, role));
    return 0;
}

static int start_downloads(struct staged_access *record)
{
    record->phase = STAGED_DOWNLOADING;
    TRY(take_images(record));
    TRY(operand_start_download(&record->operands[RMA_SOURCE]));
    return operand_start_download(&record->operands[RMA_COMPARE]);
}

/* The next in turn counts only the images that will be given back without it. */
static bool may_take_images(const struct staged_access *record, bool is_next)
{
    const struct staged_queue *queue = &record->window->staged;
    return !record->access.has_request ||
           !exceeds_budget(is_next ? &queue->request_bytes : &queue->bytes);
}

/* A buffer to compare is a single item, whose download follows that of the source. */
int staged_advance(struct staged_access *record, bool is_next, bool *ready)
{
    struct image *source = &record->operands[RMA_SOURCE].image;
    *ready = false;
    TRY(mark_poll(&record->user_work));
    if (!mark_passed(&record->user_work))
        return 0;
    if (record->phase == STAGED_AWAITS_USER_WORK) {
        if (!may_take_images(record, is_next))
            return 0;
        TRY(start_downloads(record));
    }
    TRY(image_advance(source));
    *ready = image_is_idle(source);
    return 0;
}

int staged_issue(struct staged_access *record)
{
    if (record->phase == STAGED_AWAITS_USER_WORK) {
        TRY(progress_await(&record->user_work));
        TRY(start_downloads(record));
    }
    TRY(operand_end_download(&record->operands[RMA_SOURCE]));
    TRY(operand_end_download(&record->operands[RMA_COMPARE]));
    struct rma_access access = record->access;
    access.has_request |=
        quirks.flush_returns_early && (access.verb == RMA_PUT || access.verb == RMA_GET);
    access.request = &record->request;
    TRY(operands_forward(&access));
    rma_lock();
    if (record->charge || access.has_request)
        enqueue(&record->window->staged, record);
    rma_unlock();
    return window_note_access(record->window, &access);
}

/* In a passive-target epoch, accesses can be completed early. */
static int complete_early(struct window *window)
{
    deferred_issue(window);
    uint64_t issued = staged_prepare(&window->staged, EVERY_TARGET);
    TRY(BLOCKING(host.Win_flush_local_all(window->handle)));
    return staged_deliver(&window->staged, EVERY_TARGET, issued);
}

/* In an active-target epoch they cannot. But there a source may not change until the epoch ends,
 * so one image serves every access that reads it. */
static void *shared_source(const struct staged_access *record)
{
    const struct staged_queue *queue = &record->window->staged;
    const struct view *view = &record->operands[RMA_SOURCE].view;
    rma_lock();
    const struct staged_access *earlier = map_get(&queue->sources, MAP_KEY(view->base));
    const struct operand_image *source = earlier ? &earlier->operands[RMA_SOURCE] : NULL;
    bool same = source && earlier->access.verb == record->access.verb &&
                source->view.type == view->type && source->view.count == view->count;
    void *at = same ? image_at(&source->image) : NULL;
    rma_unlock();
    return at;
}

/* Where a fence does not hold the other ranks back, they may read a result that lies in this rank's
 * window before it could be stored. So the host MPI writes it there itself: to managed memory, or
 * to the public copy of a shadow. That gets no spare room, which MPICH would fill. */
static int place_result(struct staged_access *record, bool *placed)
{
    struct window *window = record->window;
    struct operand_image *result = &record->operands[RMA_RESULT];
    struct rma_buffer *buffer = &record->access.buffers[RMA_RESULT];
    const struct view *view = &result->view;
    size_t size = view->type->size;
    if (window->direct || window->notes || window->host_locks)
        return 0;
    *placed = view->memory.kind == MEMORY_MANAGED && !view->scattered;
    if (*placed || !window->exposure || !window->fenced || result->fetched == 0)
        return 0;
    MPI_Count count = (MPI_Count)((result->fetched + size - 1) / size);
    struct byte_range range;
    struct region shadowed;
    TRY(elements_locate(view->type, count, (MPI_Aint)view->base, &range));
    if (!exposure_find_shadow(window->exposure, range, &shadowed))
        return 0;
    TRY(view_await_user_work(view));
    TRY(exposure_expect_result(window->exposure, range));
    enum rma_verb verb = record->access.verb;
    *placed = true;
    if (byte_range_holds(shadowed.range, range) && result->fetched % size == 0) {
        buffer->at = (void *)region_redirect(&shadowed, (MPI_Aint)view->base);
        buffer->count = count;
        return 0;
    }
    TRY(operand_lay_out(result, verb, buffer));
    TRY(take_image(record, RMA_RESULT));
    return operand_split_result(result, verb, window->exposure, buffer);
}

/* Decides what replaces one device buffer of the record's access. */
static int plan_image(struct staged_access *record, enum rma_role role, bool sharing)
{
    struct operand_image *operand = &record->operands[role];
    struct rma_buffer *buffer = &record->access.buffers[role];
    if (role == RMA_RESULT) {
        bool placed = false;
        TRY(operand_measure_result(operand, &record->access.target));
        TRY(place_result(record, &placed));
        if (placed)
            return 0;
    }
    TRY(operand_lay_out(operand, record->access.verb, buffer));
    void *shared = role == RMA_SOURCE && sharing ? shared_source(record) : NULL;
    if (shared)
        buffer->at = shared;
    record->needs_image[role] = !shared;
    return 0;
}

static int plan_images(struct staged_access *record, const struct origin *origin, bool sharing)
{
    struct view views[RMA_ROLES];
    bool stage[RMA_ROLES];
    int error = operands_open(origin, &record->access, views, stage);
    if (!error)
        error = operands_mark_user_work(views, NULL, &record->user_work);
    for (int role = 0; role < RMA_ROLES; role++) {
        record->operands[role].view = views[role];
        if (error || !stage[role])
            continue;
        error = plan_image(record, role, sharing);
        report_transfer(origin, ROUTE_WHOLE, views[role].bytes);
        report_detour(origin, DETOUR_HOST_ACCESS, views[role].bytes);
    }
    return error ? error : datatype_get(record->access.target.type, &record->target_type);
}

/* Its image would be uploaded stale, and written to once it belongs to something else. */
static bool would_complete_early(const struct staged_access *record)
{
    return quirks.rget_completes_early && record->access.verb == RMA_GET && record->target_type &&
           !record->target_type->predefined;
}

/* One that is issued later has the host MPI check its arguments and its epoch now. */
static int open_with_request(struct staged_access *record)
{
    const struct rma_access *access = &record->access;
    bool early = would_complete_early(record);
    if (record->window->host_locks && !early)
        return operands_rehearse(access, access->target.rank);
    deferred_issue(record->window);
    TRY(staged_issue(record));
    if (!early)
        return 0;
    bool done;
    TRY(BLOCKING(host.Win_flush_local(access->target.rank, access->win)));
    return staged_test(record, &done);
}

/* Its images count against the budget at once. Past that it waits, since it may be sharing one. */
static int open_without_request(struct staged_access *record, bool sharing, bool *defers)
{
    struct staged_queue *queue = &record->window->staged;
    const struct operand_image *source = &record->operands[RMA_SOURCE];
    TRY(take_images(record));
    if (sharing)
        deferred_issue(record->window);
    else
        TRY(deferred_choose(record->window, &record->user_work, defers));
    if (*defers)
        return operands_rehearse(&record->access, record->access.target.rank);
    TRY(staged_issue(record));
    rma_lock();
    bool crowded = record->request != MPI_REQUEST_NULL && queue->unseen &&
                   record->serial >= queue->unseen->serial + MOST_UNSEEN;
    /* Without room in the map, the image is just not shared. */
    if (sharing && image_exists(&source->image) && source->view.base)
        (void)map_put(&queue->sources, MAP_KEY(source->view.base), record);
    rma_unlock();
    if (crowded)
        outwait_early_flush(queue, EVERY_TARGET, record->serial - MOST_UNSEEN / 2);
    return 0;
}

int staged_open(struct window *window, const struct origin *origin, const struct rma_access *access,
                struct staged_access **opened)
{
    bool sharing = !access->has_request && exceeds_budget(&window->staged.bytes);
    *opened = NULL;
    if (sharing && window->host_locks) {
        TRY(complete_early(window));
        sharing = false;
    }
    rma_lock();
    struct staged_access *record = recycler_take(&spare_records, sizeof *record);
    rma_unlock();
    if (!record)
        return fail(MPI_ERR_NO_MEM, "origin_addr: no memory to stage the operation");
    *record = (struct staged_access){
        .has_owner = true, .window = window, .access = *access, .request = MPI_REQUEST_NULL};

    bool defers = false;
    int error = plan_images(record, origin, sharing);
    if (!error)
        error = access->has_request ? open_with_request(record)
                                    : open_without_request(record, sharing, &defers);
    if (!error && (access->has_request || defers))
        *opened = record;
    else
        staged_drop(&record);
    return error;
}
