/* One transfer through a hand-off record (src/p2p/handoff.h), for the model checker Spin.
 *
 * The sender follows supply.c and outbound.c, the receiver claim.c and intake.c, and each has a GPU
 * that works while its CPU is blocked. Every timeout may fire at any moment. Either rank may block
 * in the host MPI until the other's request has completed, which is the worst a correct program can
 * do. Polling is written as waiting, so a hang shows as an invalid end state.
 *
 * Checked: nobody hangs; each part of the message arrives exactly once, from memory that holds it;
 * and neither buffer is touched after its request has completed.
 *
 * Assumed: a receiver that has mapped an allocation before can map it again; the host MPI delivers
 * posted messages by itself; atomics are sequentially consistent.
 */
#define PARTS 3 /* A chunk is one part, or the whole message. */

mtype = {WAITING, RING, DEVICE, REFUSED, INVITING, INVITED, PUSHING, DIVERTED};
mtype = {BY_RING, BY_IPC, BY_RELAY};

/* Faults that check.sh plants, by number, to show that the checks can fail. */
#define NO_COMPARE_AND_SWAP 1
#define NO_DRAIN 2
#define NO_SPILL 3
#define NO_SERIAL 4
#define NO_WAIT_FOR_READER 5
#define NO_WAIT_FOR_SLOT 6
byte planted;

/* The record. `reused` stands for a serial number that is another transfer's. */
bool reused;
mtype phase = WAITING;
byte claimed, ready, consumed, slots, record_chunks;

/* Each slot holds the number of the chunk in it, counted from 1. */
byte ring[PARTS], relay[PARTS];

bool matched, mapped_before, sender_may_block, sent, received;
byte spilled_from = PARTS; /* The parts from here on are on the private communicator. */
byte arrivals[PARTS];

/* The sender's own. */
mtype route;
byte chunks, promised, kept;
bool buffered, pushing, diverted, closed, retired;

/* The receiver's own. */
byte taken, written, released;
mtype medium;
chan reads = [PARTS] of {mtype, byte, byte, byte}; /* medium, slot, chunk, number of chunks */

#define PHASE_SEEN (reused && planted != NO_SERIAL -> DIVERTED : phase)
#define SLOT(chunk) (slots == 2 -> (chunk) % 2 : (chunk))
#define WORKING (ready != promised)
#define ALL_PROMISED (chunks > 0 && promised >= chunks)
#define TO_CONSUME (diverted -> kept : chunks)
#define HAS_SLOT (slots == 1 || promised - consumed < slots || planted == NO_WAIT_FOR_SLOT)
#define STANDS_ALONE (closed || diverted || pushing || (ALL_PROMISED && \
    (route == BY_RING || claimed > 0 || (phase != REFUSED && mapped_before))))
#define IS_OVER (!WORKING && (pushing || ((diverted || ALL_PROMISED) && \
    (route == BY_RING || consumed == TO_CONSUME || planted == NO_WAIT_FOR_READER))))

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
    record_chunks = chunk_count;
    slots = slot_count;
    phase = (by == BY_RING -> RING : DEVICE)
}

inline divert()
{
    do
    :: atomic { phase != INVITING -> seen = phase; kept = claimed }
       atomic {
           if
           :: kept > 0 && kept == chunks -> break
           :: else ->
               if
               :: (phase == seen && claimed == kept) || planted == NO_COMPARE_AND_SWAP ->
                   phase = DIVERTED;
                   break
               :: else
               fi
           fi
       }
    od;
    atomic {
        diverted = true;
        spilled_from = (kept == 0 -> 0 : kept * PARTS / chunks)
    }
}

proctype sender()
{
    mtype seen;
    bool draining;
    do
    :: atomic { !closed && phase == WAITING && matched ->
           if
           :: route == BY_RELAY -> publish(BY_RELAY, 1, 1)
           :: route == BY_RELAY -> publish(BY_RELAY, PARTS, 2)
           :: publish(BY_RING, PARTS, 2)
           fi
       }
    :: atomic { !closed && !diverted && (phase == RING || phase == DEVICE) && promised < chunks &&
           HAS_SLOT ->
           promised++;
           ready = (route == BY_IPC -> 1 : ready)
       }
    :: !closed && phase == REFUSED && !WORKING ->
       if
       :: atomic { phase == REFUSED -> phase = WAITING }
          atomic { ready = 0; promised = 0; chunks = 0; relay[0] = 0; relay[1] = 0; route = BY_RING }
       :: else
       fi
    :: !closed && phase == INVITED ->
       if
       :: atomic { phase == INVITED -> phase = PUSHING; claimed = 1 }
          if
          :: atomic { pushing = true; promised = 2 }
          :: atomic { phase = DEVICE; claimed = 0 } /* The copy was refused. */
          fi
       :: atomic { phase == INVITED -> phase = DEVICE } /* The target would not map. */
       :: phase != INVITED
       fi
    :: !closed && !diverted && !buffered && !WORKING && !IS_OVER && (matched || draining) &&
       planted != NO_SPILL ->
       divert()
    :: atomic { !closed && IS_OVER -> closed = true; relay[0] = 0; relay[1] = 0 }
    :: atomic { closed && !sent && (matched || buffered) -> sent = true }
    :: atomic { closed && !retired && consumed == TO_CONSUME ->
           /* Another transfer takes the record and its slots, and looks ready. */
           retired = true;
           reused = true;
           phase = RING;
           claimed = 0;
           consumed = 0;
           ready = PARTS;
           ring[0] = 0; ring[1] = 0; ring[2] = 0
       }
    :: atomic { sender_may_block && !draining && !sent -> draining = true }
    :: draining && !received && (STANDS_ALONE || planted == NO_DRAIN) -> received
    :: sent && retired -> break
    od
}

proctype sender_gpu()
{
    byte part;
end:
    do
    :: atomic { !retired && pushing && ready == 1 ->
           assert(!closed && (route == BY_IPC || relay[0] == 1));
           arrive(0, PARTS)
       }
       ready = 2
    :: atomic { !retired && !pushing && ready < promised ->
           assert(!closed);
           if
           :: route == BY_RING -> ring[SLOT(ready)] = ready + 1
           :: else -> relay[SLOT(ready)] = ready + 1
           fi
       }
       ready++
    od
}

/* Sets `moved` if the state is still the one that was read. */
inline move(to, count)
{
    moved = PHASE_SEEN == seen && claimed == seen_claimed;
    if
    :: moved -> phase = to; claimed = count
    :: else
    fi
}

inline take_chunk(from)
{
    atomic { slot = SLOT(taken); total = record_chunks }
    atomic {
        move(from, taken + 1);
        if
        :: moved ->
            medium = from;
            reads ! from, slot, taken, total;
            taken++;
            parts = taken * PARTS / total
        :: else
        fi
    }
}

#define READY_HERE (ready > taken)
#define CAN_MAP (mapped_before || taken > 0)

proctype receiver()
{
    mtype seen;
    byte seen_claimed, slot, total, parts, part;
    bool moved, invited;
    matched = true;
    do
    :: atomic { parts < PARTS && PHASE_SEEN == RING && READY_HERE ->
           seen = phase; seen_claimed = claimed }
       take_chunk(RING)
    :: atomic { parts < PARTS && ((PHASE_SEEN == DEVICE && READY_HERE) || PHASE_SEEN == INVITED) ->
           seen = phase; seen_claimed = claimed }
       if
       :: seen == DEVICE && !invited && record_chunks == 1 ->
           atomic { invited = true; move(INVITING, 0) }
           if
           :: moved -> phase = INVITED
           :: else
           fi
       :: take_chunk(DEVICE)
       :: atomic { taken == 0 -> move(REFUSED, 0) }
       fi
    :: atomic { parts < PARTS && PHASE_SEEN == REFUSED && CAN_MAP ->
           seen = phase; seen_claimed = claimed }
       take_chunk(DEVICE)
    :: parts < PARTS && PHASE_SEEN == PUSHING && ready == 2 ->
       atomic { assert(!reused); consumed = 1; parts = PARTS }
    :: atomic { parts < PARTS && PHASE_SEEN == DIVERTED && spilled_from < PARTS ->
           assert(spilled_from == parts);
           arrive(parts, PARTS - parts);
           parts = PARTS
       }
    :: atomic { medium == RING && released < written ->
           assert(!reused);
           released++;
           consumed = released
       }
    :: !sender_may_block && !sent -> sent
    :: parts == PARTS && written == taken && (medium != RING || released == taken) -> break
    od;
    atomic {
        assert(arrivals[0] == 1 && arrivals[1] == 1 && arrivals[2] == 1);
        received = true
    }
}

proctype receiver_gpu()
{
    mtype from;
    byte slot, chunk, total, part;
end:
    do
    :: atomic { reads ? from, slot, chunk, total ->
           assert(from == RING -> ring[slot] == chunk + 1 :
                  (route == BY_IPC -> !closed : relay[slot] == chunk + 1));
           arrive(chunk * PARTS / total, PARTS / total)
       }
       if
       :: atomic { from == DEVICE -> assert(!reused); consumed = chunk + 1 }
       :: else
       fi;
       written++
    od
}

init
{
    c_code { now.planted = atoi(getenv("PLANTED")); };
    atomic {
        if
        :: publish(BY_IPC, 1, 1)
        :: publish(BY_RING, PARTS, 1); buffered = true
        :: route = BY_RELAY
        :: route = BY_RING
        fi;
        if
        :: mapped_before = true
        :: skip
        fi;
        if
        :: sender_may_block = true
        :: skip
        fi;
        run sender(); run sender_gpu(); run receiver(); run receiver_gpu()
    }
}
