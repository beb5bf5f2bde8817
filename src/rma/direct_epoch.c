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

void direct_meet(struct direct *direct)
{
    unsigned meeting = atomic_fetch_add(&direct->seats[direct->rank].meetings, 1) + 1;
    for (int rank = 0; rank < direct->size; rank++)
        await_count(&direct->seats[rank].meetings, meeting);
}

int direct_finish(struct direct *direct)
{
    job_lock();
    int error = lane_finish(&direct->lane);
    job_unlock();
    return error;
}

void direct_fence(struct direct *direct, bool opens_epoch)
{
    direct_meet(direct);
    direct->fenced = opens_epoch;
}

static atomic_uint *posts(struct direct *direct, int target, int origin)
{
    return &direct->posts[(size_t)target * (size_t)direct->size + (size_t)origin];
}

static int for_each_member(struct direct *direct, MPI_Group group,
                           void (*visit)(struct direct *, int rank))
{
    int members = 0;
    TRY(host.Group_size(group, &members));
    for (int member = 0; member < members; member++) {
        int rank = MPI_UNDEFINED;
        TRY(host.Group_translate_ranks(group, 1, &member, direct->group, &rank));
        if (rank != MPI_UNDEFINED)
            visit(direct, rank);
    }
    return 0;
}

static void post_to(struct direct *direct, int origin)
{
    atomic_fetch_add(posts(direct, direct->rank, origin), 1);
}

int direct_post(struct direct *direct, MPI_Group group)
{
    return for_each_member(direct, group, post_to);
}

static void start_on(struct direct *direct, int target)
{
    direct->peers[target].started = true;
    direct->peers[target].starts++;
}

int direct_start(struct direct *direct, MPI_Group group)
{
    direct->fenced = false;
    return for_each_member(direct, group, start_on);
}

int direct_complete(struct direct *direct)
{
    for (int rank = 0; rank < direct->size; rank++)
        direct->peers[rank].started = false;
    return direct_finish(direct);
}

int direct_await_epoch(struct direct *direct, int rank)
{
    const struct direct_rank *peer = &direct->peers[rank];
    if (peer->started)
        await_count(posts(direct, rank, direct->rank), peer->starts);
    else if (peer->hold == HOLD_NONE && !direct->fenced)
        return fail(MPI_ERR_RMA_SYNC,
                    "target_rank: no access epoch is open on rank %d; call MPI_Win_fence, "
                    "MPI_Win_start or MPI_Win_lock first",
                    rank);
    return 0;
}

static void acquire_alone(struct seat *seat)
{
    atomic_fetch_add(&seat->wanted_alone, 1);
    unsigned turns = 0;
    for (int none = 0; !atomic_compare_exchange_weak(&seat->holders, &none, HELD_ALONE); none = 0)
        wait_a_turn(&turns);
    atomic_fetch_sub(&seat->wanted_alone, 1);
}

static void acquire_shared(struct seat *seat)
{
    unsigned turns = 0;
    if (seat->wanted_alone) {
        double deadline = job_clock() + COURTESY_SECONDS;
        while (seat->wanted_alone && job_clock() < deadline)
            wait_a_turn(&turns);
    }
    for (;;) {
        int holders = seat->holders;
        if (holders == HELD_ALONE)
            wait_a_turn(&turns);
        else if (atomic_compare_exchange_weak(&seat->holders, &holders, holders + 1))
            return;
    }
}

static void acquire(struct direct *direct, int rank, enum hold hold)
{
    if (hold == HOLD_ALONE)
        acquire_alone(&direct->seats[rank]);
    else if (hold == HOLD_SHARED)
        acquire_shared(&direct->seats[rank]);
    direct->peers[rank].hold = hold;
}

static void release(struct direct *direct, int rank)
{
    enum hold hold = atomic_exchange(&direct->peers[rank].hold, HOLD_NONE);
    if (hold == HOLD_ALONE)
        atomic_store(&direct->seats[rank].holders, 0);
    else if (hold == HOLD_SHARED)
        atomic_fetch_sub(&direct->seats[rank].holders, 1);
}

bool direct_holds_a_lock(const struct direct *direct)
{
    for (int rank = 0; rank < direct->size; rank++) {
        if (direct->peers[rank].hold != HOLD_NONE)
            return true;
    }
    return false;
}

static bool holds(const struct direct *direct, int target)
{
    if (target == EVERY_TARGET)
        return direct_holds_a_lock(direct);
    return direct->peers[target].hold != HOLD_NONE;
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
        for (int rank = 0; rank < direct->size; rank++) {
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
        for (int rank = 0; rank < direct->size; rank++)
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
