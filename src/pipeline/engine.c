#include "pipeline/engine.h"

#include "core/watchdog.h"
#include "pipeline/background.h"
#include "pipeline/deputy.h"
#include "pipeline/progress.h"

/* A poll takes only so many turns of the queue, so that its cost does not grow with the number of
 * requests outstanding. */
#define VISITS_PER_POLL 32

/* Behind a long backlog, the newest operations are the likeliest to have work to do. */
#define NEWEST_PER_POLL 4

/* A transfer on a node makes no host call of its own while it waits. */
#define ROTATIONS_PER_HOST_CALL 16

static TAILQ_HEAD(, operation) queues[QUEUES];
static int depended_on_count;

/* This thread has made a peer depend on a send that a blocked thread may be past draining. Other
 * threads leave that to it, since a drain can last as long as the program's GPU work. */
static _Thread_local bool owes_a_drain;

static _Thread_local char this_thread;

void engine_add(struct operation *operation, struct request *owner)
{
    operation->owner = owner;
    if (owner)
        owner->operation = operation;
    TAILQ_INSERT_TAIL(&queues[QUEUE_ALL], operation, links[QUEUE_ALL]);
    TAILQ_INSERT_HEAD(&queues[QUEUE_BY_AGE], operation, links[QUEUE_BY_AGE]);
    progress.pending++;
}

/* Returns by how much the queue's length has changed. */
static int set_membership(struct operation *operation, enum queue queue, bool *member, bool value)
{
    if (*member == value)
        return 0;
    *member = value;
    if (value)
        TAILQ_INSERT_TAIL(&queues[queue], operation, links[queue]);
    else
        TAILQ_REMOVE(&queues[queue], operation, links[queue]);
    return value ? 1 : -1;
}

static bool any_thread_is_blocked(void)
{
    return job.threaded && progress.blocked;
}

void engine_set_depended_on(struct operation *operation, bool value)
{
    int change = set_membership(operation, QUEUE_DEPENDED_ON, &operation->depended_on, value);
    depended_on_count += change;
    bool is_attended =
        operation->in_background && operation->background == BACKGROUND_WITH_HOST && job.multiple;
    if (change > 0 && any_thread_is_blocked() && !is_attended)
        owes_a_drain = true;
}

void engine_set_freed(struct operation *operation, bool value)
{
    int change = set_membership(operation, QUEUE_FREED, &operation->freed, value);
    if (change)
        progress.freed += change;
}

bool engine_set_background(struct operation *operation, enum background value)
{
    bool member = value != BACKGROUND_OFF && background_start();
    operation->background = value;
    int change = set_membership(operation, QUEUE_BACKGROUND, &operation->in_background, member);
    if (change && atomic_fetch_add(&progress.background, change) == 0)
        background_note_work();
    return member;
}

void engine_report(struct operation *operation, const MPI_Status *status, int error)
{
    struct request *owner = operation->owner;
    if (!owner)
        return;
    operation->owner = NULL;
    owner->operation = NULL;
    owner->status = *status;
    if (owner->kind && owner->kind->amend_status)
        owner->kind->amend_status(owner);
    request_complete(owner, error);
}

/* Returns whether the operation has ended. */
static bool step(struct operation *operation, bool draining)
{
    if (operation->advancing_on || operation->ended)
        return operation->ended;
    operation->advancing_on = &this_thread;
    bool allowed = job_allow_pauses(true);
    operation->ended = operation->kind->advance(operation, draining);
    job_allow_pauses(allowed);
    operation->advancing_on = NULL;
    if (operation->ended) {
        engine_set_depended_on(operation, false);
        engine_set_freed(operation, false);
        engine_set_background(operation, BACKGROUND_OFF);
    }
    return operation->ended;
}

static void advance(struct operation *operation, bool draining)
{
    if (!step(operation, draining))
        return;
    TAILQ_REMOVE(&queues[QUEUE_ALL], operation, links[QUEUE_ALL]);
    TAILQ_REMOVE(&queues[QUEUE_BY_AGE], operation, links[QUEUE_BY_AGE]);
    progress.pending--;
    operation->kind->destroy(operation);
}

void engine_advance(struct operation *operation)
{
    advance(operation, false);
}

/* Rotating a queue, rather than walking it, stays right when it changes under `advance`. */
static struct operation *take_turn(enum queue queue)
{
    struct operation *operation = TAILQ_FIRST(&queues[queue]);
    TAILQ_REMOVE(&queues[queue], operation, links[queue]);
    TAILQ_INSERT_TAIL(&queues[queue], operation, links[queue]);
    return operation;
}

static void rotate(enum queue queue, int visits, bool draining)
{
    for (; visits > 0 && !TAILQ_EMPTY(&queues[queue]); visits--)
        advance(take_turn(queue), draining);
}

/* What ends here is destroyed at the program's next poll. The program can take the lock between any
 * two operations. */
bool engine_work_in_background(void)
{
    bool called_host = false;
    for (int visits = progress.background; visits > 0; visits--) {
        job_lock();
        if (!TAILQ_EMPTY(&queues[QUEUE_BACKGROUND])) {
            struct operation *operation = take_turn(QUEUE_BACKGROUND);
            progress_host_is_off_limits =
                operation->background != BACKGROUND_WITH_HOST || !job.multiple;
            called_host |= !progress_host_is_off_limits;
            step(operation, false);
        }
        job_unlock();
    }
    return called_host;
}

static void visit_newest(bool draining)
{
    for (int age = NEWEST_PER_POLL - 1; age >= 0; age--) {
        struct operation *operation = TAILQ_FIRST(&queues[QUEUE_BY_AGE]);
        for (int newer = 0; operation && newer < age; newer++)
            operation = TAILQ_NEXT(operation, links[QUEUE_BY_AGE]);
        if (operation)
            advance(operation, draining);
    }
}

/* Returns whether that was every operation. */
static bool visit_some(bool draining)
{
    static unsigned rounds;
    background_note_poll();
    if (++rounds % ROTATIONS_PER_HOST_CALL == 0)
        progress_host();
    bool all = progress.pending <= VISITS_PER_POLL;
    rotate(QUEUE_ALL, all ? progress.pending : VISITS_PER_POLL - NEWEST_PER_POLL, draining);
    if (!all)
        visit_newest(draining);
    return all;
}

/* An operation that is advancing further up this thread's stack cannot be waited for. One that
 * another thread has paused may have missed what has happened since. */
static bool any_holds_up(enum queue queue)
{
    for (struct operation *each = TAILQ_FIRST(&queues[queue]); each;
         each = TAILQ_NEXT(each, links[queue]))
        if (each->advancing_on ? each->advancing_on != &this_thread
                               : each->depended_on || each->arriving)
            return true;
    return false;
}

static void run_until_clear(bool draining)
{
    enum queue queue = draining ? QUEUE_DEPENDED_ON : QUEUE_FREED;
    bool held_up = true;
    for (unsigned turns = 0; held_up && !deputy_gives_up(); job_relax(&turns)) {
        job_lock();
        if (!TAILQ_EMPTY(&queues[queue]) && !visit_some(draining))
            rotate(queue, draining ? depended_on_count : progress.freed, draining);
        held_up = any_holds_up(queue);
        job_unlock();
    }
}

static void drain_sends(void)
{
    run_until_clear(true);
    owes_a_drain = false;
}

void engine_cover_blocked_threads(void)
{
    if (!job.threaded || !owes_a_drain)
        return;
    if (!deputy_takes(drain_sends))
        drain_sends();
    owes_a_drain = false;
}

void engine_advance_request(struct request *request)
{
    job_lock();
    if (request->operation)
        engine_advance(request->operation);
    job_unlock();
    engine_cover_blocked_threads();
}

int engine_cancel_request(struct request *request)
{
    job_lock();
    if (request->operation && request->operation->kind->cancel)
        request->operation->kind->cancel(request->operation);
    job_unlock();
    return 0;
}

static void poll_some(void)
{
    if (deputy_takes(poll_some))
        return;
    job_lock();
    visit_some(false);
    job_unlock();
    engine_cover_blocked_threads();
}

static void drain(void)
{
    if (deputy_takes(drain))
        return;
    poll_some();
    drain_sends();
}

static void settle(void)
{
    if (deputy_takes(settle))
        return;
    run_until_clear(false);
    if (job.threaded)
        engine_cover_blocked_threads();
}

static void list_operations(void)
{
    job_lock();
    int listed = 0;
    for (struct operation *each = TAILQ_FIRST(&queues[QUEUE_ALL]);
         each && listed < WATCHDOG_MOST_LISTED; each = TAILQ_NEXT(each, links[QUEUE_ALL])) {
        char text[160];
        if (!each->owner || !each->kind->describe)
            continue;
        each->kind->describe(each, text, sizeof text);
        error_warn("watchdog:   %s, %s", each->origin.call, text);
        listed++;
    }
    job_unlock();
}

void engine_start(void)
{
    static const struct progress_engine engine = {poll_some, drain, settle};
    for (enum queue queue = 0; !progress.engine && queue < QUEUES; queue++)
        TAILQ_INIT(&queues[queue]);
    progress.engine = &engine;
    watchdog_list_transfers_with(list_operations);
}
