#include "pipeline/engine.h"

#include "core/watchdog.h"
#include "pipeline/node.h"
#include "pipeline/posting.h"
#include "staging/progress.h"

/* A poll takes only so many turns of the queue, so that its cost does not grow with the number of
 * requests outstanding. */
#define VISITS_PER_POLL 32

/* A transfer on a node makes no host call of its own while it waits. */
#define ROTATIONS_PER_HOST_CALL 16

static TAILQ_HEAD(, operation) queue = TAILQ_HEAD_INITIALIZER(queue);
static int depended_on_count;

void engine_add(struct operation *operation, struct posting *owner)
{
    operation->owner = owner;
    owner->operation = operation;
    TAILQ_INSERT_TAIL(&queue, operation, link);
    progress.pending++;
}

void engine_flag(struct operation *operation, bool *flag, bool value)
{
    if (*flag == value)
        return;
    *flag = value;
    if (flag == &operation->depended_on)
        depended_on_count += value ? 1 : -1;
    if (flag == &operation->freed)
        progress.freed += value ? 1 : -1;
}

void engine_report(struct operation *operation, const MPI_Status *status, int error)
{
    struct posting *owner = operation->owner;
    if (!owner)
        return;
    operation->owner = NULL;
    owner->operation = NULL;
    owner->request.status = *status;
    request_complete(&owner->request, error);
}

static void advance(struct operation *operation, bool draining)
{
    if (operation->advancing)
        return;
    operation->advancing = true;
    bool ended = operation->kind->advance(operation, draining);
    operation->advancing = false;
    if (!ended)
        return;
    engine_flag(operation, &operation->depended_on, false);
    engine_flag(operation, &operation->freed, false);
    TAILQ_REMOVE(&queue, operation, link);
    progress.pending--;
    operation->kind->destroy(operation);
}

static void tell_peers(bool blocked)
{
    struct notice *notice = node_own_notice();
    if (notice && notice->blocked != blocked)
        notice->blocked = blocked;
}

void engine_advance(struct operation *operation)
{
    tell_peers(false);
    advance(operation, false);
}

/* Rotating the queue, rather than walking it, stays right when it changes under `advance`. */
static void rotate(int visits, bool draining)
{
    static unsigned rotations;
    if (++rotations % ROTATIONS_PER_HOST_CALL == 0)
        progress_host();
    for (; visits > 0 && !TAILQ_EMPTY(&queue); visits--) {
        struct operation *operation = TAILQ_FIRST(&queue);
        TAILQ_REMOVE(&queue, operation, link);
        TAILQ_INSERT_TAIL(&queue, operation, link);
        advance(operation, draining);
    }
}

static void poll_some(void)
{
    job_lock();
    tell_peers(false);
    rotate(progress.pending < VISITS_PER_POLL ? progress.pending : VISITS_PER_POLL, false);
    job_unlock();
}

/* An operation that is advancing further up this thread's stack cannot be waited for. */
static bool any_holds_up(bool draining)
{
    for (struct operation *each = TAILQ_FIRST(&queue); each; each = TAILQ_NEXT(each, link))
        if (!each->advancing && (draining ? each->depended_on : each->arriving))
            return true;
    return false;
}

static void run_until_clear(bool draining)
{
    bool held_up = true;
    for (unsigned turns = 0; held_up; job_relax(&turns)) {
        job_lock();
        if (!draining || depended_on_count)
            rotate(progress.pending, draining);
        held_up = (!draining || depended_on_count) && any_holds_up(draining);
        job_unlock();
    }
}

static void drain(void)
{
    poll_some();
    run_until_clear(true);
    job_lock();
    tell_peers(true);
    job_unlock();
}

static void settle(void)
{
    run_until_clear(false);
}

void engine_cover_blocked_threads(void)
{
    if (job.threaded && progress.blocked)
        run_until_clear(true);
}

void engine_cancel_freed(void)
{
    job_lock();
    for (struct operation *each = TAILQ_FIRST(&queue); each; each = TAILQ_NEXT(each, link))
        if (each->freed)
            each->kind->cancel(each);
    job_unlock();
}

static void list_operations(void)
{
    job_lock();
    int listed = 0;
    for (struct operation *each = TAILQ_FIRST(&queue); each && listed < WATCHDOG_MOST_LISTED;
         each = TAILQ_NEXT(each, link)) {
        const struct posting *owner = each->owner;
        if (!owner || !each->kind->state)
            continue;
        error_warn("watchdog:   %s, peer %d, tag %d: %s", each->origin.call, owner->peer,
                   owner->tag, each->kind->state(each));
        listed++;
    }
    job_unlock();
}

void engine_start(void)
{
    static const struct progress_engine engine = {poll_some, drain, settle};
    progress.engine = &engine;
    watchdog_list_transfers_with(list_operations);
}
