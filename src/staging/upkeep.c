#include "staging/upkeep.h"

#include "core/job.h"
#include "staging/export.h"
#include "staging/shared.h"

enum {
    CALLS_PER_CLOCK_READING = 4,
    PAUSE_PER_SECOND_SPENT = 50
};

#define SHORTEST_PAUSE 100e-6
#define LONGEST_PAUSE 20e-3

/* Between barriers, memory of gpumpi's own is given back once it has lain unused this long. */
#define UNUSED_SECONDS 0.25

void upkeep_start(void)
{
    job_on_finalize(export_stop);
}

static void do_chores(double unused_seconds, enum patience patience)
{
    kernel_load_wanted();
    heap_trim(unused_seconds, patience);
    export_announce_frees();
    import_close_freed(patience);
    shared_trim(unused_seconds, patience);
}

void upkeep_if_due(void)
{
    static atomic_uint calls;
    static _Atomic double due_at;
    unsigned call = atomic_load_explicit(&calls, memory_order_relaxed);
    atomic_store_explicit(&calls, call + 1, memory_order_relaxed);
    /* While kernels are wanted every call counts, or a loop's only idle call might never. */
    if ((call % CALLS_PER_CLOCK_READING && !kernel_is_wanted) || !job.active)
        return;
    double start = job_clock();
    if (start < due_at)
        return;
    do_chores(UNUSED_SECONDS, PATIENCE_NONE);
    double pause = SHORTEST_PAUSE + PAUSE_PER_SECOND_SPENT * (job_clock() - start);
    due_at = start + (pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
}

int upkeep_now(int result)
{
    if (context_exists)
        do_chores(0, PATIENCE_BRIEF);
    return result;
}
