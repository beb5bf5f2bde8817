/* The long blocks of a collective whose size no rank knows, such as an Alltoallv, between ranks
 * that have no vote.
 *
 * The host MPI's own collective carries the head of every block, which for a short one is all of
 * it. The rest of a long block is its tail, and goes in pieces as messages between its two ranks.
 * Both know the block's length, so nothing need be agreed, and a rank without a long block need
 * take no part.
 *
 * Each rank sends through one pipeline and receives through another. Each takes the first piece of
 * every tail, then the second, and so on, with the tails in the order of the sum of their two
 * ranks. So the first piece that is unfinished anywhere is at the front of both of its pipelines.
 *
 * Hosts accept a block that is shorter than the room for it, and the sender of a short block sends
 * no tail. So the receiver of a long block first puts a guard in the last byte of the head, which
 * the sender of one overwrites with another value. The true byte comes ahead of the tail, in a
 * notice that has the block's length too. Receives that turn out to be too many are cancelled.
 */
#ifndef GPUMPI_COLL_TAILS_H
#define GPUMPI_COLL_TAILS_H

#include "coll/collective.h"
#include "coll/exchange.h"
#include "coll/pair_tags.h"

struct tail {
    int block;    /* an index into the side's list */
    int rank;     /* of the other end, in the `comm` of the tails */
    int tag;      /* the first of two, counted from the `tag` of the tails */
    uint64_t key; /* sorts it */
    /* For one round. */
    size_t pieces, pieces_cut;
    struct {
        uint64_t bytes;
        uint32_t call_number;
        uint16_t last_of_head, head_is_false;
    } notice;
    MPI_Request notice_request;
    unsigned char *guard, under_guard;
    bool guard_is_intact;
};

struct tail_lane {
    struct tail *list;
    int count;
    bool has_peers; /* with blocks of any length */
    /* For one round. */
    struct chunks chunks;
    int cutting;   /* the tail whose turn it is */
    int noticed;   /* The notices of so many have been dealt with. */
    size_t posted; /* pieces */
};

struct tails {
    const struct collective *c; /* NULL for a persistent call, in which all ranks take part */
    MPI_Comm comm;
    int tag; /* the first of PAIR_TAGS_PER_CALL */
    unsigned call_number;
    size_t head_bytes; /* A block of this length or more is long. */
    bool in_place;
    struct tail_lane lanes[HALVES];
    /* For one round. */
    struct exchange *x;
    bool has_begun;
    bool lost_input, peer_lost_input;
    struct block sink; /* for pieces that there is no room for */
};

/* tail_list.c, for a call without collective_has_common_sizes. */

/* Whether this rank has a long block; or so much on the device that it gains from the way in which
 * heads are copied; or a type that must not receive the bytes of a peer's heads. The descriptor
 * need not be an owned one, but has been surveyed if its arrays can be read. */
bool tails_are_wanted(struct collective *c, const struct pair_tags *tags);

/* Lists them in the call's scratch memory, for a valid and owned descriptor. The messages will go
 * on the communicator of coll/pair_tags.h; a persistent call must set `comm` to a copy of its own.
 */
int tails_list(const struct collective *c, const struct pair_tags *tags, unsigned call_number,
               struct call *call, struct tails **tails);

/* If the program's block has elements but no bytes, a type of no bytes; else MPI_BYTE. Hosts may
 * send a message for such a block and none for a count of 0, so its head is one element of that. */
MPI_Datatype tails_type_of_head(const struct tails *tails, enum half half, int block);

/* tails.c, for the exchange that moves the heads. Errors go to the exchange. */

void tails_open(struct tails *tails, struct exchange *x);

/* Whether the heads that are sent, which are in contiguous host memory, need no change. */
bool tails_can_send_as_is(const struct tails *tails, const struct exchange_side *send);

/* These go around the host's collective, which has the head of block `i` at `heads + offsets[i]`.
 * The first takes those that are sent, and the second those that are received. Call the third until
 * it returns true. */
void tails_announce(struct tails *tails, char *heads, const int *offsets);
void tails_guard(struct tails *tails, char *heads, const int *offsets);
bool tails_unguard(struct tails *tails);

/* Does what it can without waiting. Returns true at the end. */
bool tails_advance(struct tails *tails);

/* Whether the host MPI has every message of this rank's. */
bool tails_are_posted(const struct tails *tails);

/* chunks_spill for both pipelines. Returns whether that was needed. */
bool tails_spill(struct tails *tails);

/* Call before the first advance or after the end. */
int tails_close(struct tails *tails);

#endif
