#include "pipeline/plan.h"

#include <stdio.h>

#include "pipeline/progress.h"

/* Most waits are for a word in shared memory, which a call to the host MPI would notice late. */
#define TURNS_PER_HOST_CALL 16

const struct step plan_nothing;

static bool take_steps(struct plan *plan)
{
    while (plan->next->run) {
        const struct step *step = plan->next++;
        if (!step->run(plan)) {
            plan->next = step;
            return false;
        }
    }
    return true;
}

void plan_run(struct plan *plan, const struct step *steps)
{
    plan->next = steps;
    plan->in_engine = plan->draining = false;
    for (unsigned turns = 0, all = 1; !take_steps(plan); progress_turn(&turns))
        if (all++ % TURNS_PER_HOST_CALL == 0)
            progress_host();
}

bool plan_needs_host(struct plan *plan)
{
    if (plan->in_engine && plan->operation.background == BACKGROUND_ON)
        engine_set_background(&plan->operation, BACKGROUND_OFF);
    return progress_may_call_host();
}

static bool advance(struct operation *operation, bool draining)
{
    struct plan *plan = (struct plan *)operation;
    bool was_at_rest = progress_host_is_at_rest;
    plan->draining = draining;
    progress_host_is_at_rest = plan->is_urgent && operation->depended_on;
    bool has_ended = take_steps(plan);
    progress_host_is_at_rest = was_at_rest;
    return has_ended;
}

/* The request completes last, since the program may then free it and the plan with it. */
static void destroy(struct operation *operation)
{
    struct plan *plan = (struct plan *)operation;
    struct request *owner = operation->owner;
    plan->in_engine = false;
    plan->end(plan);
    if (owner)
        engine_report(operation, &owner->status, plan->error);
}

static void describe(const struct operation *operation, char *text, size_t capacity)
{
    const char *awaits = ((const struct plan *)operation)->next->awaits;
    snprintf(text, capacity, "waiting for %s", awaits ? awaits : "this rank's next MPI call");
}

void plan_start(struct plan *plan, const struct step *steps, struct request *owner,
                enum background background, void (*end)(struct plan *plan))
{
    static const struct operation_kind kind = {
        .advance = advance, .destroy = destroy, .describe = describe};
    struct request nobody = {0};
    plan->operation = (struct operation){.kind = &kind, .origin = plan->operation.origin};
    plan->next = steps;
    plan->in_engine = true;
    plan->end = end;
    job_lock();
    engine_add(&plan->operation, owner ? owner : &nobody);
    plan->operation.owner = owner;
    /* A thread that is blocked already is past draining this plan, and a drain here would wait. */
    if (job.multiple && progress.blocked)
        background = BACKGROUND_WITH_HOST;
    if (background != BACKGROUND_OFF)
        engine_set_background(&plan->operation, background);
    engine_set_depended_on(&plan->operation, true);
    engine_advance(&plan->operation);
    job_unlock();
    engine_cover_blocked_threads();
}
