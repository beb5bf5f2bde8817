/* A team is the ranks of one communicator on one node, with a seat each in shared memory. There
 * they vote on a route, post where their buffers are, and wait for each other. Every wait polls
 * gpumpi's own operations and the host MPI's.
 */
#ifndef GPUMPI_COLL_TEAM_H
#define GPUMPI_COLL_TEAM_H

#include <stdatomic.h>
#include <stdint.h>

#include "datatype/reduce.h"
#include "device/ipc.h"
#include "staging/segment.h"

enum {
    TEAM_MAX_SIZE = REDUCE_MAX_OPERANDS,
    TEAM_LIMIT = 128 /* teams that a process keeps at once */
};

/* One side of a rank's call: for each peer, its packed bytes and where they begin after `name`. */
struct posted_side {
    bool is_named; /* false if the side has no bytes */
    struct ipc_name name;
    /* A hierarchy has these two in place of `peers`: its blocks are alike, and follow each other.
     */
    bool has_block_per_peer;
    int omitted; /* the block that takes no room, or INT_MAX */
    struct {
        size_t offset, bytes;
    } peers[TEAM_MAX_SIZE];
};

/* Its rank may write it before a vote or a meeting; the others may read it from then until they
 * come to the call's last meeting. */
struct posting {
    int signature[4]; /* what must be the same in every rank's call */
    int relays;       /* how many of its sides will need one */
    bool keeps_own;   /* as in its collective */
    bool has_gpu;
    struct gpu_id gpu;
    struct posted_side send, recv;
};

struct seat {
    _Alignas(128) _Atomic uint64_t vote;
    _Atomic uint64_t verdicts[2];
    _Alignas(128) struct posting posting;
};

/* A zeroed team is closed. */
struct team {
    struct seat *seats;
    int rank, size;
    uint64_t votes, meetings; /* held so far */
    struct segment segment;
};

/* From best to worst. */
enum verdict {
    VERDICT_READY,
    VERDICT_UNABLE,   /* Nothing was written, and a slower route will do. */
    VERDICT_UNSUITED, /* Nothing was written, and the call is to be staged whole. */
    VERDICT_FAILED
};

/* Collective over `comm`, whose ranks share a node; drain first. The team stays closed, on all of
 * them alike, if they are too many, one has too many teams, or shared memory is lacking. */
int team_form(struct team *team, MPI_Comm comm);
void team_disband(struct team *team);

/* In each vote every rank does one of these two. Abstaining is one store and never waits, which is
 * all that a host-only call pays. team_vote returns whether no rank abstained. */
static inline void team_abstain(struct team *team)
{
    atomic_store_explicit(&team->seats[team->rank].vote, 2 * ++team->votes, memory_order_release);
}

bool team_vote(struct team *team);

/* Waits for every rank, and returns the worst of their verdicts. */
enum verdict team_meet(struct team *team, enum verdict verdict);

#endif
