#include "coll/ballot.h"

#include "core/job.h"
#include "core/sizes.h"

/* A decision is a call's number times STATES, plus an algorithm or CLAIMED. */
enum {
    STATES = 16,
    CLAIMED = STATES - 1
};

_Static_assert((int)ALGORITHM_COUNT <= (int)CLAIMED, "a decision has room for every algorithm");

struct ballot_entry *ballot_reserve(struct ballot *ballot, uint64_t number)
{
    if (!ballot_is_next(ballot, number) || ballot->in_use[number % BALLOT_DEPTH])
        return NULL;
    return ballot_entry(ballot, ballot->team.rank, number);
}

void ballot_join(struct ballot *ballot, uint64_t number)
{
    struct ballot_voter *voter = ballot_voter(ballot, ballot->team.rank);
    if (voter->node_rank != job.node_rank)
        voter->node_rank = job.node_rank;
    ballot->in_use[number % BALLOT_DEPTH] = true;
    atomic_store_explicit(&voter->entries[number % BALLOT_DEPTH].joined, number,
                          memory_order_release);
    atomic_store_explicit(&voter->passed, number, memory_order_release);
}

void ballot_declare_ready(struct ballot *ballot, uint64_t number)
{
    atomic_store_explicit(&ballot_entry(ballot, ballot->team.rank, number)->ready, number,
                          memory_order_release);
}

void ballot_leave(struct ballot *ballot, uint64_t number)
{
    ballot->in_use[number % BALLOT_DEPTH] = false;
}

/* An entry that has gone on to a later call looks like an abstention. The vote has ended by then,
 * so calling it off does nothing. */
enum turnout ballot_count(const struct ballot *ballot, uint64_t number, int *awaited)
{
    enum turnout worst = TURNOUT_ALL_READY;
    for (int rank = 0; rank < ballot->team.size; rank++) {
        const struct ballot_entry *entry = ballot_entry(ballot, rank, number);
        if (entry->ready == number)
            continue;
        bool passed = ballot_voter(ballot, rank)->passed >= number;
        if (entry->joined != number && passed)
            return TURNOUT_ABSTAINED;
        if (passed)
            *awaited = rank;
        enum turnout turnout = passed ? TURNOUT_ALL_JOINED : TURNOUT_SHORT;
        worst = turnout < worst ? turnout : worst;
    }
    return worst;
}

static int first_on_same_gpu(const struct ballot *ballot, uint64_t number, int rank)
{
    uint64_t gpu = ballot_entry(ballot, rank, number)->gpu;
    int first = 0;
    while (first < rank && ballot_entry(ballot, first, number)->gpu != gpu)
        first++;
    return first;
}

void ballot_read_facts(const struct ballot *ballot, uint64_t number, struct coll_facts *facts)
{
    facts->bytes = 0;
    facts->mappable = true;
    facts->shares_gpu = false;
    facts->switches = 0;
    for (int rank = 0; rank < ballot->team.size; rank++) {
        const struct ballot_entry *entry = ballot_entry(ballot, rank, number);
        facts->bytes = larger(facts->bytes, entry->bytes);
        facts->mappable = facts->mappable && entry->mappable;
        if (first_on_same_gpu(ballot, number, rank) != rank) {
            facts->shares_gpu = true;
            facts->switches += entry->relays;
        }
    }
}

int ballot_find_parts(const struct ballot *ballot, uint64_t number, int part_of[BALLOT_MOST_RANKS])
{
    int gpus = 0;
    for (int rank = 0; rank < ballot->team.size; rank++) {
        int first = first_on_same_gpu(ballot, number, rank);
        part_of[rank] = first == rank ? gpus++ % BALLOT_MOST_PARTS : part_of[first];
    }
    return gpus < BALLOT_MOST_PARTS ? gpus : BALLOT_MOST_PARTS;
}

/* A rank that has finished one call may call off the next in the same place before a slow rank has
 * read the first one's outcome, so that is saved first. No further announcement can follow until
 * the slow rank has joined again. */
static bool decide(struct ballot_round *round, uint64_t number, unsigned state)
{
    uint64_t old = round->decision;
    while (old / STATES < number) {
        for (uint64_t saved = round->announced; old % STATES != ALGORITHM_WHOLE && saved < old;)
            if (atomic_compare_exchange_weak(&round->announced, &saved, old))
                break;
        if (atomic_compare_exchange_weak(&round->decision, &old, number * STATES + state))
            return true;
    }
    return false;
}

void ballot_call_off(struct ballot *ballot, uint64_t number)
{
    decide(ballot_round(ballot, number), number, ALGORITHM_WHOLE);
}

bool ballot_claim(struct ballot *ballot, uint64_t number)
{
    return decide(ballot_round(ballot, number), number, CLAIMED);
}

void ballot_announce(struct ballot *ballot, uint64_t number, enum algorithm algorithm)
{
    ballot_round(ballot, number)->decision = number * STATES + algorithm;
}

void ballot_explain(struct ballot *ballot, uint64_t number, enum detour reason)
{
    _Atomic uint64_t *word = &ballot_round(ballot, number)->reason;
    if (reason == DETOUR_STAGED_WHOLE)
        return;
    uint64_t old = *word;
    if (old / DETOUR_COUNT < number)
        atomic_compare_exchange_strong(word, &old, number * DETOUR_COUNT + reason);
}

enum detour ballot_reason(const struct ballot *ballot, uint64_t number)
{
    uint64_t word = ballot_round(ballot, number)->reason;
    return word / DETOUR_COUNT == number ? (enum detour)(word % DETOUR_COUNT) : DETOUR_STAGED_WHOLE;
}

bool ballot_outcome(const struct ballot *ballot, uint64_t number, enum algorithm *algorithm)
{
    const struct ballot_round *round = ballot_round(ballot, number);
    uint64_t decision = round->decision;
    if (decision / STATES > number) {
        decision = round->announced;
        if (decision / STATES != number)
            decision = number * STATES + ALGORITHM_WHOLE;
    }
    if (decision / STATES != number || decision % STATES == CLAIMED)
        return false;
    *algorithm = (enum algorithm)(decision % STATES);
    return true;
}
