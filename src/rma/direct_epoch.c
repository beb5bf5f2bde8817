/* Epochs of the direct route: fences, post and start, and window locks, all in shared memory. */
#include "pipeline/progress.h"
#include "rma/direct_state.h"

/* How long a rank that wants to share a lock gives way to one that wants it alone. Giving way for
 * ever could deadlock, since a present holder may be waiting for this rank. */
static const double COURTESY_SECONDS = 0.002;

/* A program that loops on these calls counts on them to advance its other communication. */
static void advance_others(void)
{
    progress_host();
    progress_poll();
}

static void wait_a_turn(unsigned *turns)
{
    advance_others();
    job_relax(turns);
}

static void await_count(const atomic_uint *counter, unsigned wanted)
{
    for (unsigned turns = 0; (int)(atomic_load(counter) - wanted) < 0;)
        wait_a_turn(&turns);
}

int direct_finish(struct direct *direct)
{
    return gpu_queue_await(&direct->queue);
}

void direct_fence(struct direct *direct, bool opens_epoch)
{
    team_barrier(&direct->team, 0);
    direct->fenced = opens_epoch;
}

static atomic_uint *posts(const struct direct *direct, int target, int origin)
{
    return &direct->targets[target].words->posts[origin];
}

void direct_post(struct direct *direct, const struct epoch_group *origins)
{
    for (int index = 0; index < origins->count; index++)
        atomic_fetch_add(posts(direct, direct->team.rank, origins->ranks[index]), 1);
}

void direct_start(struct direct *direct, const struct epoch_group *targets)
{
    direct->fenced = false;
    for (int index = 0; index < targets->count; index++) {
        struct direct_target *target = &direct->targets[targets->ranks[index]];
        target->started = true;
        target->starts++;
    }
}

int direct_complete(struct direct *direct)
{
    for (int rank = 0; rank < direct->team.size; rank++)
        direct->targets[rank].started = false;
    return direct_finish(direct);
}

/* A host may put off taking its lock until an access needs it. */
static int confirm_host_lock(struct direct_target *target, int rank, MPI_Win win)
{
    char byte;
    TRY(host.Get(&byte, 1, MPI_BYTE, rank, (MPI_Aint)target->words->anchor, 1, MPI_BYTE, win));
    TRY(host.Win_flush(rank, win));
    target->hold = HOLD_UNCHECKED;
    return 0;
}

int direct_await_epoch(struct direct *direct, int rank, MPI_Win win)
{
    struct direct_target *target = &direct->targets[rank];
    if (target->hold == HOLD_ASKED)
        return BLOCKING(confirm_host_lock(target, rank, win));
    if (target->started)
        await_count(posts(direct, rank, direct->team.rank), target->starts);
    else if (target->hold == HOLD_NONE && !direct->fenced)
        return fail(MPI_ERR_RMA_SYNC,
                    "target_rank: no access epoch is open on rank %d; call MPI_Win_fence, "
                    "MPI_Win_start or MPI_Win_lock first",
                    rank);
    return 0;
}

static void set_holds(struct direct *direct, int target, enum hold hold)
{
    int end = target == EVERY_TARGET ? direct->team.size : target + 1;
    for (int rank = target == EVERY_TARGET ? 0 : target; rank < end; rank++)
        direct->targets[rank].hold = hold;
}

void direct_note_host_lock(struct direct *direct, int target, int assertions)
{
    direct->fenced = false;
    set_holds(direct, target, assertions & MPI_MODE_NOCHECK ? HOLD_UNCHECKED : HOLD_ASKED);
}

void direct_note_host_unlock(struct direct *direct, int target)
{
    set_holds(direct, target, HOLD_NONE);
}

static void acquire_alone(struct target_words *words)
{
    atomic_fetch_add(&words->wanted_alone, 1);
    unsigned turns = 0;
    for (int none = 0; !atomic_compare_exchange_weak(&words->holders, &none, HELD_ALONE); none = 0)
        wait_a_turn(&turns);
    atomic_fetch_sub(&words->wanted_alone, 1);
}

static void acquire_shared(struct target_words *words)
{
    unsigned turns = 0;
    if (words->wanted_alone) {
        double deadline = job_clock() + COURTESY_SECONDS;
        while (words->wanted_alone && job_clock() < deadline)
            wait_a_turn(&turns);
    }
    for (;;) {
        int holders = words->holders;
        if (holders == HELD_ALONE)
            wait_a_turn(&turns);
        else if (atomic_compare_exchange_weak(&words->holders, &holders, holders + 1))
            return;
    }
}

static void acquire(struct direct *direct, int rank, enum hold hold)
{
    if (hold == HOLD_ALONE)
        acquire_alone(direct->targets[rank].words);
    else if (hold == HOLD_SHARED)
        acquire_shared(direct->targets[rank].words);
    direct->targets[rank].hold = hold;
}

static void release(struct direct *direct, int rank)
{
    enum hold hold = atomic_exchange(&direct->targets[rank].hold, HOLD_NONE);
    if (hold == HOLD_ALONE)
        atomic_store(&direct->targets[rank].words->holders, 0);
    else if (hold == HOLD_SHARED)
        atomic_fetch_sub(&direct->targets[rank].words->holders, 1);
}

bool direct_holds_a_lock(const struct direct *direct)
{
    for (int rank = 0; !direct->dynamic && rank < direct->team.size; rank++) {
        if (direct->targets[rank].hold != HOLD_NONE)
            return true;
    }
    return false;
}

static bool holds(const struct direct *direct, int target)
{
    if (target == EVERY_TARGET)
        return direct_holds_a_lock(direct);
    return direct->targets[target].hold != HOLD_NONE;
}

int direct_lock(struct direct *direct, int lock_type, int target, int assertions)
{
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
        return fail(MPI_ERR_LOCKTYPE,
                    "lock_type: %d is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE", lock_type);
    if (holds(direct, target))
        return fail(MPI_ERR_RMA_SYNC, "win: this rank holds the lock already; unlock it first");
    enum hold hold = lock_type == MPI_LOCK_SHARED ? HOLD_SHARED : HOLD_ALONE;
    if (assertions & MPI_MODE_NOCHECK)
        hold = HOLD_UNCHECKED;
    direct->fenced = false;
    if (target != EVERY_TARGET) {
        acquire(direct, target, hold);
    } else {
        direct->locked_all = true;
        for (int rank = 0; rank < direct->team.size; rank++) {
            if (direct_serves(direct, rank))
                acquire(direct, rank, hold);
        }
    }
    progress_settle();
    return 0;
}

static int not_locked(void)
{
    return fail(MPI_ERR_RMA_SYNC, "win: this rank holds no such lock; call MPI_Win_lock or "
                                  "MPI_Win_lock_all first");
}

int direct_flush(struct direct *direct, int target)
{
    if (!holds(direct, target))
        return not_locked();
    advance_others();
    return direct_finish(direct);
}

int direct_check_unlock(const struct direct *direct, int target)
{
    bool matches = holds(direct, target) && direct->locked_all == (target == EVERY_TARGET);
    return matches ? 0 : not_locked();
}

int direct_unlock(struct direct *direct, int target)
{
    int error = direct_finish(direct);
    if (target != EVERY_TARGET) {
        release(direct, target);
    } else {
        direct->locked_all = false;
        for (int rank = 0; rank < direct->team.size; rank++)
            release(direct, rank);
    }
    advance_others();
    return error;
}

void direct_sync(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    advance_others();
}
