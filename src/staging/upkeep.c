#include "staging/upkeep.h"

#include "core/job.h"
#include "staging/export.h"
#include "staging/shared.h"

enum {
    CALLS_PER_CLOCK_READING = 8,
    PAUSE_PER_SECOND_SPENT = 50
};

#define SHORTEST_PAUSE 100e-6
#define LONGEST_PAUSE 20e-3

/* Between barriers, memory of gpumpi's own is given back once it has lain unused this long. */
#define UNUSED_SECONDS 0.25

_Thread_local int upkeep_calls_left;
atomic_uint upkeep_news_seen;

void upkeep_start(void)
{
    job_on_finalize(export_stop);
}

static void do_chores(double unused_seconds, enum patience patience)
{
    kernel_load_wanted();
    heap_trim(unused_seconds, patience);
    export_announce_frees();
    upkeep_news_seen = shared_news();
    import_close_freed(patience);
    shared_trim(unused_seconds, patience);
}

void upkeep_if_due(void)
{
    static _Atomic double due_at;
    upkeep_calls_left = CALLS_PER_CLOCK_READING;
    double start = job_clock();
    if (!job.active || (start < due_at && shared_news() == upkeep_news_seen))
        return;
    do_chores(UNUSED_SECONDS, PATIENCE_NONE);
    double pause = SHORTEST_PAUSE + PAUSE_PER_SECOND_SPENT * (job_clock() - start);
    due_at = start + (pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
}

void upkeep_now(void)
{
    if (context_exists)
        do_chores(0, PATIENCE_BRIEF);
}
