/* One payload through a hand-off record (src/p2p/handoff.h), for the model checker Spin.
 *
 * The sender follows node_sender.c and outbound.c, the receiver node_receiver.c and unexpected.c,
 * and each has a GPU that works by itself. Every timeout may fire at any moment. Either program may
 * stay away until the other's request has completed, which is the worst that a correct one can do.
 * Its progress thread then makes its moves, except for those that need a call of the program's:
 * noticing an offer, spilling and completing. Polling is written as waiting, so a hang shows as an
 * invalid end state.
 *
 * Checked: nobody hangs; each part arrives exactly once, from memory that holds it; neither buffer
 * is touched after its request has completed; a synchronous send does not complete on a probe.
 *
 * Left out: failed copies, truncation, and competition for slots. Atomics are taken to be
 * sequentially consistent.
 */
#define PARTS 3 /* A chunk is one part, or the whole message. */

mtype = {WAITING, RING, DEVICE, PULLING, REFUSED, INVITED, PUSHING, PUSHED};
mtype = {BY_RING, BY_IPC, BY_RELAY};

#define ABSENT 0
#define PROBED 1
#define POSTED 2
#define READY 3
#define GONE 4

/* Faults that check.sh plants, by number, to show that the checks can fail. */
#define NO_COMPARE_AND_SWAP 1
#define NO_THREAD 2
#define NO_SPILL 3
#define NO_EXAMINING 4
#define NO_WAIT_FOR_READER 5
#define NO_WAIT_FOR_SLOT 6
byte planted;

/* The record, and the receiver's notice. */
mtype phase = WAITING;
byte receiver, ready, queued, consumed, slots, chunks;
bool examining;

/* Each slot, of the ring or of a relay, holds the number of the chunk in it, counted from 1. */
byte slot[PARTS];
byte arrivals[PARTS];

/* The programs. */
bool synchronous, sender_stays_away, matched, posted, sent, received;

/* The sender's own. */
mtype route;
bool spilled, done, push_queued;

/* The receiver's own. */
byte taken, written;

#define SLOT(chunk) (slots == 2 -> (chunk) % 2 : (chunk))
#define SENDER_RUNS (!sender_stays_away || received || planted != NO_THREAD)
#define SENDER_CALLS (!sender_stays_away || received)
#define FILLING (phase == RING || ((phase == DEVICE || phase == PULLING) && route == BY_RELAY))
#define HAS_SLOT (slots == 1 || queued - consumed < slots || planted == NO_WAIT_FOR_SLOT)
#define FILLED (ready == queued && (queued == chunks || phase == REFUSED))
#define BUFFER_IS_VALID (!sent || spilled)

inline arrive(first, count)
{
    assert(!received);
    for (part : first .. first + count - 1) {
        assert(arrivals[part] == 0);
        arrivals[part]++
    }
    part = 0
}

inline publish(by, chunk_count, slot_count)
{
    route = by;
    chunks = chunk_count;
    slots = slot_count;
    ready = (by == BY_IPC -> 1 : 0);
    queued = ready;
    phase = (by == BY_RING -> RING : DEVICE)
}

inline take_back(next)
{
    slot[0] = 0;
    slot[1] = 0;
    ready = 0;
    queued = 0;
    route = next;
    phase = WAITING
}

proctype sender()
{
    mtype seen;
    bool was_examining;
    do
    :: atomic { SENDER_RUNS && !done && phase == WAITING && route == BY_IPC -> publish(BY_IPC, 1, 1) }
    :: atomic { SENDER_RUNS && !done && phase == WAITING && route != BY_IPC && receiver == READY ->
           if
           :: route == BY_RELAY -> publish(BY_RELAY, 1, 1)
           :: route == BY_RELAY -> publish(BY_RELAY, PARTS, 2)
           :: publish(BY_RING, PARTS, 2)
           fi
       }
    :: atomic { SENDER_RUNS && FILLING && queued < chunks && HAS_SLOT -> queued++ }
    :: atomic { SENDER_RUNS && phase == REFUSED && FILLED ->
           take_back((route == BY_IPC -> BY_RELAY : BY_RING))
       }
    :: atomic { SENDER_RUNS && phase == INVITED -> phase = PUSHING }
       if
       :: push_queued = true
       :: phase = DEVICE /* The target would not map. */
       fi
    :: atomic { SENDER_RUNS && phase == PUSHING && !push_queued -> phase = PUSHED }
    :: atomic { SENDER_CALLS && matched && !done && !spilled && receiver < READY &&
           planted != NO_SPILL -> seen = phase }
       atomic {
           if
           :: (phase == seen || planted == NO_COMPARE_AND_SWAP) && !(route == BY_RELAY && seen != WAITING) &&
              (seen == WAITING || seen == DEVICE || seen == INVITED) ->
               take_back(BY_RING);
               spilled = true
           :: else
           fi;
           seen = 0
       }
    :: atomic { SENDER_RUNS && !done && FILLED &&
           (phase == RING || phase == PUSHED ||
            (phase == PULLING && (receiver == GONE || planted == NO_WAIT_FOR_READER))) ->
           done = true;
           if
           :: route == BY_RELAY -> slot[0] = 0; slot[1] = 0
           :: else
           fi
       }
    :: atomic { SENDER_CALLS && !sent && matched && (done || spilled) &&
           (!synchronous || receiver != PROBED) ->
           was_examining = examining && planted != NO_EXAMINING
       }
       atomic {
           if
           :: synchronous && (receiver == PROBED || (receiver == ABSENT && was_examining))
           :: else -> assert(!synchronous || posted); sent = true
           fi;
           was_examining = false
       }
    :: sent && done -> break
    od
}

proctype sender_gpu()
{
    byte part;
end:
    do
    :: atomic { push_queued ->
           assert(route == BY_IPC -> !sent : slot[0] == 1);
           arrive(0, PARTS);
           push_queued = false
       }
    :: atomic { ready < queued -> assert(BUFFER_IS_VALID); slot[SLOT(ready)] = ready + 1 }
       ready++
    od
}

inline pull(from)
{
    if
    :: atomic { phase == from -> phase = PULLING }
       if
       :: pulling = true
       :: atomic { invited = false; phase = REFUSED }
       fi
    :: phase != from
    fi
}

proctype receiver_cpu()
{
    bool invited, pulling;
    if
    :: examining = true;
       matched = true;
       receiver = PROBED;
       examining = false;
       posted = true
    :: atomic { posted = true; matched = true }
       /* Its program may be blocked in the host MPI, where nothing notices the offer. */
       if
       :: !sender_stays_away -> sent
       :: skip
       fi
    fi;
    receiver = POSTED;
    /* Or its GPU work may be waiting for the sender. */
    if
    :: !sender_stays_away -> sent
    :: skip
    fi;
    receiver = READY;
    do
    :: atomic { (phase == RING || pulling) && taken < chunks && ready > taken -> taken++ }
    :: atomic { consumed < written -> consumed++ }
    :: !pulling && phase == DEVICE ->
       if
       :: atomic { !invited && chunks == 1 && ready == 1 && phase == DEVICE ->
              invited = true;
              phase = INVITED
          }
       :: pull(DEVICE)
       fi
    :: phase == INVITED -> pull(INVITED)
    :: phase == PUSHED || (taken > 0 && consumed == chunks) -> break
    od;
    atomic {
        assert(arrivals[0] == 1 && arrivals[1] == 1 && arrivals[2] == 1);
        receiver = GONE;
        received = true
    }
}

proctype receiver_gpu()
{
    byte part;
end:
    do
    :: atomic { written < taken ->
           assert(route == BY_IPC -> !sent : slot[SLOT(written)] == written + 1);
           arrive(written * PARTS / chunks, PARTS / chunks);
           written++
       }
    od
}

init
{
    c_code { now.planted = atoi(getenv("PLANTED")); };
    atomic {
        if
        :: route = BY_IPC
        :: route = BY_RELAY
        :: route = BY_RING
        :: publish(BY_RING, PARTS, 1) /* eager */
        fi;
        if
        :: synchronous = true
        :: skip
        fi;
        if
        :: sender_stays_away = true
        :: skip
        fi;
        run sender(); run sender_gpu(); run receiver_cpu(); run receiver_gpu()
    }
}
