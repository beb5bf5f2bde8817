/* How the ranks of one node agree on each collective's algorithm, in shared memory, without anyone
 * having to wait. tests/model/ballot.pml is a model of it.
 *
 * Calls are numbered from 1 in the order in which they start. For each, in that order, a rank
 * either abstains, which is one store, or joins with an entry, and says that it is ready once its
 * GPU work has ended. The vote then ends in one of two ways, by compare-and-swap on one word:
 *
 *   called off   by a rank that has seen an abstention, or cannot wait: the host MPI does the call
 *   claimed      by a rank that has seen all ready: it reads the entries, and announces a choice
 *
 * BALLOT_DEPTH calls can be in flight. One thread at a time may use a call's number, and joins and
 * abstentions need a lock or MPI's own rule that keeps them in order.
 */
#ifndef GPUMPI_COLL_BALLOT_H
#define GPUMPI_COLL_BALLOT_H

#include "coll/algorithm.h"
#include "core/report.h"
#include "pipeline/team.h"

enum {
    BALLOT_DEPTH = 8,
    BALLOT_MOST_RANKS = 64,
    BALLOT_MOST_PARTS = 16
};

/* What a rank says when it joins. Entries hold still from a claim until the work has ended. */
struct ballot_entry {
    _Alignas(64) _Atomic uint64_t joined; /* the call's number */
    _Atomic uint64_t ready;               /* likewise */
    _Atomic uint64_t listing;             /* its name in shared memory */
    _Atomic uint64_t gpu;
    _Atomic size_t bytes;
    atomic_int relays;
    atomic_bool mappable;
};

enum part_state {
    PART_OPEN,
    PART_TAKEN,
    PART_DECLINED /* Its worker cannot map the buffers, so another need not wait for it. */
};

/* One GPU's share of the work. */
struct ballot_part {
    int worker; /* who takes it, unless that rank is away */
    _Atomic enum part_state state;
    _Atomic uint32_t finished; /* The GPU that did it may write this. */
};

struct ballot_round {
    _Alignas(64) _Atomic uint64_t decision;
    _Atomic uint64_t announced;  /* the last decision that was an announcement, once overwritten */
    _Atomic uint64_t lost_input; /* the number of a call to which some rank gave no true data */
    _Atomic uint64_t reason;     /* see ballot_explain */
    /* Whoever claimed the vote sets these before it announces ALGORITHM_MAPPED. */
    _Alignas(64) int part_count;
    atomic_bool failed;
    struct ballot_part parts[BALLOT_MOST_PARTS];
};

struct ballot_voter {
    _Alignas(64) _Atomic uint64_t passed; /* It has joined or abstained from all up to this. */
    _Alignas(64) atomic_int node_rank;
    struct ballot_entry entries[BALLOT_DEPTH];
};

struct ballot_words {
    struct ballot_round rounds[BALLOT_DEPTH];
    struct ballot_voter voters[];
};

/* A zeroed ballot is closed. Open its team with ballot_bytes of words. */
struct ballot {
    struct team team;
    uint64_t started; /* the last number given out */
    atomic_bool in_use[BALLOT_DEPTH];
};

static inline size_t ballot_bytes(int ranks)
{
    return sizeof(struct ballot_words) + ranks * sizeof(struct ballot_voter);
}

static inline bool ballot_is_open(const struct ballot *ballot)
{
    return ballot->team.words != NULL;
}

static inline struct ballot_voter *ballot_voter(const struct ballot *ballot, int rank)
{
    return &((struct ballot_words *)ballot->team.words)->voters[rank];
}

static inline struct ballot_round *ballot_round(const struct ballot *ballot, uint64_t number)
{
    return &((struct ballot_words *)ballot->team.words)->rounds[number % BALLOT_DEPTH];
}

static inline struct ballot_entry *ballot_entry(const struct ballot *ballot, int rank,
                                                uint64_t number)
{
    return &ballot_voter(ballot, rank)->entries[number % BALLOT_DEPTH];
}

/* Whether this rank has dealt with every earlier call. */
static inline bool ballot_is_next(const struct ballot *ballot, uint64_t number)
{
    return atomic_load_explicit(&ballot_voter(ballot, ballot->team.rank)->passed,
                                memory_order_relaxed) == number - 1;
}

static inline void ballot_abstain(struct ballot *ballot, uint64_t number)
{
    atomic_store_explicit(&ballot_voter(ballot, ballot->team.rank)->passed, number,
                          memory_order_release);
}

/* This rank's entry to fill in ahead of ballot_join, or NULL while it is not the call's turn. */
struct ballot_entry *ballot_reserve(struct ballot *ballot, uint64_t number);
void ballot_join(struct ballot *ballot, uint64_t number);
void ballot_declare_ready(struct ballot *ballot, uint64_t number);

/* Call once this rank knows the outcome, and any work on its buffers has ended. */
void ballot_leave(struct ballot *ballot, uint64_t number);

/* From worst to best. */
enum turnout {
    TURNOUT_ABSTAINED, /* some rank has */
    TURNOUT_SHORT,
    TURNOUT_ALL_JOINED,
    TURNOUT_ALL_READY
};

/* Sets `*awaited` to a rank that the vote is waiting for, if there is one. */
enum turnout ballot_count(const struct ballot *ballot, uint64_t number, int *awaited);

/* What the entries say, once all have joined. It is true only while the vote has not ended. */
void ballot_read_facts(const struct ballot *ballot, uint64_t number, struct coll_facts *facts);

/* Numbers the GPUs by their first ranks, up to BALLOT_MOST_PARTS, and returns how many that is. */
int ballot_find_parts(const struct ballot *ballot, uint64_t number, int part_of[BALLOT_MOST_RANKS]);

/* Neither does anything if the vote has been called off or claimed already. After a successful
 * claim, announce without waiting for anything: other ranks may be unable to leave until then. */
void ballot_call_off(struct ballot *ballot, uint64_t number);
bool ballot_claim(struct ballot *ballot, uint64_t number);
void ballot_announce(struct ballot *ballot, uint64_t number, enum algorithm algorithm);

/* For the report: says why the call will not be mapped, ahead of abstaining or of ending the vote.
 * The first reason stays. ballot_reason gives DETOUR_STAGED_WHOLE if there is none, or no longer.
 */
void ballot_explain(struct ballot *ballot, uint64_t number, enum detour reason);
enum detour ballot_reason(const struct ballot *ballot, uint64_t number);

/* False while there is none. A vote that was called off gives ALGORITHM_WHOLE. */
bool ballot_outcome(const struct ballot *ballot, uint64_t number, enum algorithm *algorithm);

#endif
