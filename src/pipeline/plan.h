/* A plan is a short list of steps, such as "await the program's GPU work", "queue the copies" and
 * "await a word". No step waits: one that cannot end yet says so, and is run again later. So the
 * same list serves a blocking call, which runs it to the end, and a nonblocking one, which leaves
 * it to the engine.
 *
 *     static const struct step steps[] = {{download}, {await_copies, "a download"}, {send},
 * {0}};
 *
 * The owner embeds a struct plan in its own state.
 */
#ifndef GPUMPI_PIPELINE_PLAN_H
#define GPUMPI_PIPELINE_PLAN_H

#include "pipeline/engine.h"

struct plan;

struct step {
    /* Returns whether the step has ended. */
    bool (*run)(struct plan *plan);
    const char *awaits; /* for the watchdog */
};

extern const struct step plan_nothing;

/* Zero it, and set `operation.origin`. */
struct plan {
    struct operation operation;
    const struct step *next;
    /* The engine is running it, so steps hold the job lock, except while they pin, map or load.
     * They may be on the progress thread, and must not block in the host MPI. */
    bool in_engine;
    bool draining; /* see struct operation_kind */
    /* The owner will advance it until no peer depends on it. Till then the host MPI is at rest in
     * its steps: see progress_test. */
    bool is_urgent;
    int error; /* the first; already printed */
    void (*end)(struct plan *plan);
};

/* Notes an error. The plan goes on, since other ranks may be waiting for its later steps. */
static inline void plan_note(struct plan *plan, int error)
{
    error_keep(&plan->operation.origin, &plan->error, error);
}

/* For a step that is ending: goes on with these steps instead of the rest. Returns true. */
static inline bool plan_switch(struct plan *plan, const struct step *steps)
{
    plan->next = steps;
    return true;
}

/* For a step: says whether a peer cannot finish unless this rank's CPU takes further steps. */
static inline void plan_set_depended_on(struct plan *plan, bool value)
{
    if (plan->in_engine)
        engine_set_depended_on(&plan->operation, value);
}

/* For a step after which the plan calls the host MPI. Returns whether it may do so now; if not, the
 * progress thread leaves the plan to the program's threads. */
bool plan_needs_host(struct plan *plan);

/* Runs the steps to their end, polling the engine and the host MPI meanwhile. Hold no lock. */
void plan_run(struct plan *plan, const struct step *steps);

/* Hands the steps to the engine, and takes those that can be taken now. Peers depend on the plan
 * until a step says otherwise. After the last step `end` runs on a thread of the program's, with
 * the job lock, and then `owner` completes, unless it is NULL. Hold no lock. */
void plan_start(struct plan *plan, const struct step *steps, struct request *owner,
                enum background background, void (*end)(struct plan *plan));

#endif
