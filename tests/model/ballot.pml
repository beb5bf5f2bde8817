/* The vote of collectives on a node (src/coll/ballot.h), for the model checker Spin.
 *
 * Each rank follows mapped_plan.c through two calls that share one place in the ballot. For each it
 * may have host buffers, or be unable to map the others'. Every timeout may fire at any moment.
 * Once no peer depends on it, a rank may block in the host MPI until the others have finished the
 * call, which is the worst that a correct program can do. Polling is written as waiting, so a hang
 * shows as an invalid end state.
 *
 * Checked: nobody hangs; all ranks learn the same outcome; and each part of the work is done once,
 * while every buffer is ready and its owner is still in the call.
 *
 * Assumed: the host MPI finishes a call that all have handed to it; atomics are sequentially
 * consistent.
 */
#define RANKS 3
#define CALLS 2
#define PARTS 2

#define WHOLE 0
#define MAPPED 1
#define CLAIMED 2
#define STATES 4
#define UNKNOWN 9

#define OPEN 0
#define TAKEN 1

/* Faults that check.sh plants, by number, to show that the checks can fail. */
#define NO_COMPARE_AND_SWAP 1
#define NO_SAVED_OUTCOME 2
#define NO_DRAIN 3
#define NO_WAIT_FOR_READY 4
#define DECIDER_LEAVES 5
byte planted;

/* Shared memory. */
byte passed[RANKS], joined[RANKS], ready[RANKS];
byte decision, announced;
byte part[PARTS];
bool finished[PARTS];

/* What the checks keep. */
byte agreed[CALLS + 1] = UNKNOWN, handed[CALLS + 1], completed[RANKS];

#define EACH(test) (test(0) && test(1) && test(2))
#define ANY(test) (test(0) || test(1) || test(2))
#define IS_READY(r) (ready[r] == call || (planted == NO_WAIT_FOR_READY && joined[r] == call))
#define HAS_ABSTAINED(r) (passed[r] >= call && joined[r] != call)
#define IS_WAITING(r) (ready[r] == call && completed[r] < call)
#define IS_DONE_OR_ME(r) (r == me || completed[r] >= call)
#define IS_DECIDED (decision / STATES > call || (decision / STATES == call && decision % STATES != CLAIMED))
#define ALL_FINISHED (finished[0] && finished[1])

/* At most one rank blocks at a time, or the program itself would hang. */
bool one_is_blocked;

inline maybe_block() {
    if
    :: atomic { !one_is_blocked -> one_is_blocked = true };
       atomic { EACH(IS_DONE_OR_ME) -> one_is_blocked = false }
    :: skip
    fi
}

inline decide(state) {
    won = false;
    do
    :: old = decision;
       if
       :: old / STATES >= call -> break
       :: else
       fi;
       atomic {
           if
           :: old % STATES != WHOLE && announced < old && planted != NO_SAVED_OUTCOME ->
              announced = old
           :: else
           fi
       };
       atomic {
           if
           :: decision == old || planted == NO_COMPARE_AND_SWAP ->
              decision = call * STATES + state; won = true; break
           :: else
           fi
       }
    od;
    old = 0
}

inline read_outcome() {
    old = decision;
    atomic {
        if
        :: old / STATES > call -> outcome = (announced / STATES == call -> announced % STATES : WHOLE)
        :: else -> outcome = old % STATES
        fi;
        old = 0
    }
}

inline hold_vote() {
    do
    :: IS_DECIDED -> break
    :: atomic { decision / STATES < call && ANY(HAS_ABSTAINED) } -> decide(WHOLE)
    :: atomic { decision / STATES < call && !EACH(IS_READY) } -> /* It must block, and so drains. */
       if
       :: planted == NO_DRAIN -> maybe_block()
       :: else -> decide(WHOLE)
       fi
    :: atomic { decision / STATES < call && EACH(IS_READY) } ->
       decide(CLAIMED);
       if
       :: won && can_map ->
          atomic { part[0] = OPEN; part[1] = OPEN; finished[0] = false; finished[1] = false };
          atomic { decision = call * STATES + MAPPED; has_mapped = true }
       :: won && !can_map -> decision = call * STATES + WHOLE
       :: else
       fi
    od;
    read_outcome()
}

/* A rank that cannot map takes a part and gives it back, which is the same as leaving it. */
inline work_on(p) {
    atomic { can_map && part[p] == OPEN -> part[p] = TAKEN; has_mapped = true };
    atomic { assert(EACH(IS_WAITING) && !finished[p]); finished[p] = true }
}

inline await_parts() {
    do
    :: ALL_FINISHED -> break
    :: work_on(0)
    :: work_on(1)
    :: (!has_mapped || planted == DECIDER_LEAVES) && !ALL_FINISHED && !one_is_blocked -> maybe_block()
    od
}

proctype rank(byte me) {
    byte call, old, outcome;
    bool won, can_map, has_mapped;
    for (call : 1 .. CALLS) {
        if
        :: atomic { passed[me] = call; outcome = WHOLE }
        :: atomic {
               joined[me] = call;
               if
               :: can_map = true
               :: can_map = false
               fi
           };
           passed[me] = call;
           ready[me] = call;
           hold_vote()
        fi;
        atomic {
            assert(agreed[call] == UNKNOWN || agreed[call] == outcome);
            agreed[call] = outcome;
            handed[call] = handed[call] + (outcome == WHOLE)
        };
        if
        :: outcome == MAPPED -> await_parts()
        :: else -> /* A root may run ahead of the others. */
           if
           :: true -> handed[call] == RANKS
           :: skip
           fi
        fi;
        atomic { completed[me] = call; won = false; can_map = false; has_mapped = false; outcome = 0 }
    }
}

init {
    c_code { now.planted = atoi(getenv("PLANTED")); };
    atomic { run rank(0); run rank(1); run rank(2) }
}
