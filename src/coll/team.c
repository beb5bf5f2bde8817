#include "coll/team.h"

#include "core/error.h"
#include "core/report.h"
#include "pipeline/progress.h"

static atomic_int open_teams;

int team_form(struct team *team, MPI_Comm comm)
{
    TRY(host.Comm_rank(comm, &team->rank));
    TRY(host.Comm_size(comm, &team->size));
    if (team->size > TEAM_MAX_SIZE)
        return 0;
    int full = atomic_load(&open_teams) >= TEAM_LIMIT;
    TRY(host.Allreduce(MPI_IN_PLACE, &full, 1, MPI_INT, MPI_MAX, comm));
    if (full) {
        report_fallback(FALLBACK_SHARED_MEMORY);
        return 0;
    }
    size_t bytes = team->size * sizeof *team->seats;
    if (segment_open(&team->segment, comm, bytes, bytes)) {
        team->seats = (struct seat *)team->segment.at;
        atomic_fetch_add(&open_teams, 1);
    }
    return 0;
}

void team_disband(struct team *team)
{
    if (!team->seats)
        return;
    segment_close(&team->segment);
    atomic_fetch_sub(&open_teams, 1);
    *team = (struct team){0};
}

static void wait_one_turn(unsigned *turns)
{
    progress_host();
    progress_turn(turns);
}

/* A seat holds twice the number of its rank's latest vote, plus one if it took part. A rank can be
 * past this vote only if it has seen an abstention, so all ranks come to the same result. */
bool team_vote(struct team *team)
{
    uint64_t abstention = 2 * ++team->votes, assent = abstention + 1;
    atomic_store_explicit(&team->seats[team->rank].vote, assent, memory_order_release);
    for (unsigned turns = 0;; wait_one_turn(&turns)) {
        int assenting = 0;
        for (int rank = 0; rank < team->size; rank++) {
            uint64_t vote = atomic_load_explicit(&team->seats[rank].vote, memory_order_acquire);
            if (vote == assent)
                assenting++;
            else if (vote >= abstention)
                return false;
        }
        if (assenting == team->size)
            return true;
    }
}

/* A rank can be one meeting ahead of another but not two, so two words in turn are enough. */
enum verdict team_meet(struct team *team, enum verdict verdict)
{
    enum {
        VERDICTS = VERDICT_FAILED + 1
    };
    uint64_t meeting = ++team->meetings;
    atomic_store_explicit(&team->seats[team->rank].verdicts[meeting % 2],
                          meeting * VERDICTS + verdict, memory_order_release);
    unsigned turns = 0;
    for (int rank = 0; rank < team->size; rank++) {
        _Atomic uint64_t *word = &team->seats[rank].verdicts[meeting % 2];
        uint64_t said;
        while ((said = atomic_load_explicit(word, memory_order_acquire)) / VERDICTS != meeting)
            wait_one_turn(&turns);
        if (said % VERDICTS > verdict)
            verdict = said % VERDICTS;
    }
    return verdict;
}
