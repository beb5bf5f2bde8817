#include "p2p/node.h"

#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/slab.h"
#include "staging/segment.h"

enum {
    BLOCK_HANDOFFS = 1024, /* backed and pinned together */
    MOST_PASSED_OVER = 32  /* unfinished records, in one search for finished ones */
};

/* Every part starts on a huge-page boundary. */
#define PART_BYTES ((size_t)2 << 20)
#define BLOCK_BYTES (BLOCK_HANDOFFS * sizeof(struct handoff))
#define HANDOFF_BYTES ((HANDOFF_BLOCKS * BLOCK_BYTES + PART_BYTES - 1) / PART_BYTES * PART_BYTES)
#define REGION_BYTES (HANDOFF_BYTES + RING_SLABS * RING_SLAB_BYTES)
#define RING_IDLE_SECONDS 5e-3

/* The sender's private side of a record. */
struct lease {
    TAILQ_ENTRY(lease) link;
    unsigned slot_count;
    uint32_t ready, consumed;
};

TAILQ_HEAD(lease_list, lease);

static struct segment segment;
static struct peer *self;

static struct lease leases[HANDOFF_BLOCKS * BLOCK_HANDOFFS];
static size_t block_count;
static struct lease_list idle = TAILQ_HEAD_INITIALIZER(idle);
static struct lease_list retired = TAILQ_HEAD_INITIALIZER(retired);
static uint32_t last_serial;

static struct slabs ring = {.step = RING_SLAB_BYTES};
static struct slab ring_slabs[RING_SLABS];
static size_t ring_slab_count;
static double ring_moved_at;

static size_t region_offset(int rank)
{
    return (size_t)rank * REGION_BYTES;
}

static char *ring_of(int rank)
{
    return segment.at + region_offset(rank) + HANDOFF_BYTES;
}

void node_open(void)
{
    segment_open(&segment, job.node, region_offset(job.node_size), 0);
}

void node_close(void)
{
    segment_close(&segment);
}

struct handoff *node_handoff(const struct peer *owner, int32_t index)
{
    return (struct handoff *)(segment.at + region_offset(owner->node_rank)) + index;
}

struct peer *node_self(void)
{
    return self;
}

static struct lease *lease_of(const struct handoff *handoff)
{
    return &leases[handoff - node_handoff(self, 0)];
}

static void give_slots(struct handoff *handoff, struct lease *lease)
{
    while (lease->slot_count) {
        size_t offset = handoff->slots[--lease->slot_count];
        slab_give(&ring_slabs[offset / RING_SLAB_BYTES], ring_of(job.node_rank) + offset);
        node_note_ring_moved();
    }
}

/* Records mostly finish in order, so this stops after so many that have not. It sends those to the
 * back in case they never do. */
static void reclaim(int most_passed_over)
{
    struct lease *first_passed_over = NULL;
    for (struct lease *lease = TAILQ_FIRST(&retired);
         lease && lease != first_passed_over && most_passed_over; lease = TAILQ_FIRST(&retired)) {
        struct handoff *handoff = node_handoff(self, (int32_t)(lease - leases));
        TAILQ_REMOVE(&retired, lease, link);
        if (handoff->ready == lease->ready && handoff->consumed == lease->consumed) {
            give_slots(handoff, lease);
            TAILQ_INSERT_HEAD(&idle, lease, link);
        } else {
            TAILQ_INSERT_TAIL(&retired, lease, link);
            first_passed_over = first_passed_over ? first_passed_over : lease;
            most_passed_over--;
        }
    }
}

static bool back_handoffs(void)
{
    if (!segment.at || !node_own_notice() || block_count == HANDOFF_BLOCKS ||
        !segment_commit(&segment, region_offset(job.node_rank) + block_count * BLOCK_BYTES,
                        BLOCK_BYTES) ||
        (!self && peer_find(job.rank, &self) != 0))
        return false;
    for (int index = 0; index < BLOCK_HANDOFFS; index++)
        TAILQ_INSERT_TAIL(&idle, &leases[block_count * BLOCK_HANDOFFS + index], link);
    block_count++;
    return true;
}

struct handoff *node_take_handoff(int32_t *index, uint32_t *serial)
{
    reclaim(TAILQ_EMPTY(&idle) ? MOST_PASSED_OVER : 1);
    if (TAILQ_EMPTY(&idle) && !back_handoffs()) {
        report_fallback(FALLBACK_SHARED_MEMORY);
        return NULL;
    }
    struct lease *lease = TAILQ_FIRST(&idle);
    TAILQ_REMOVE(&idle, lease, link);
    *index = (int32_t)(lease - leases);
    *serial = ++last_serial;

    struct handoff *handoff = node_handoff(self, *index);
    handoff->state = state_of(*serial, PHASE_WAITING, 0);
    handoff->ready = 0;
    handoff->consumed = 0;
    return handoff;
}

/* The ring takes at most half of the pinned limit, which leaves the rest for reading peers' rings.
 */
static struct slab *grow_ring(size_t bytes, void *unused)
{
    (void)unused;
    reclaim(MOST_PASSED_OVER);
    if (!LIST_EMPTY(&ring.empty) || ring_slab_count == RING_SLABS)
        return NULL;
    if ((ring_slab_count + 1) * bytes > settings.pinned_limit / 2) {
        if (ring_slab_count == 0)
            report_fallback(FALLBACK_PINNED_LIMIT);
        return NULL;
    }
    char *at = ring_of(job.node_rank) + ring_slab_count * bytes;
    if (!segment_commit(&segment, (size_t)(at - segment.at), bytes)) {
        report_fallback(FALLBACK_SHARED_MEMORY);
        return NULL;
    }
    ring_slabs[ring_slab_count] = (struct slab){.at = at, .bytes = bytes};
    return &ring_slabs[ring_slab_count++];
}

bool node_take_slots(struct handoff *handoff, unsigned count, size_t bytes)
{
    struct lease *lease = lease_of(handoff);
    while (lease->slot_count < count) {
        struct slab *slab;
        char *slot = slab_take(&ring, bytes, grow_ring, NULL, &slab);
        if (!slot)
            break;
        handoff->slots[lease->slot_count++] = (uint32_t)(slot - ring_of(job.node_rank));
    }
    if (lease->slot_count == 1 && count > 1) {
        double moved_at = ring_moved_at;
        give_slots(handoff, lease);
        ring_moved_at = moved_at;
    }
    handoff->slot_count = lease->slot_count;
    return lease->slot_count > 0;
}

bool node_ring_is_moving(void)
{
    return job_clock() - ring_moved_at < RING_IDLE_SECONDS;
}

void node_note_ring_moved(void)
{
    ring_moved_at = job_clock();
}

void node_retire(struct handoff *handoff, uint32_t ready, uint32_t consumed)
{
    struct lease *lease = lease_of(handoff);
    lease->ready = ready;
    lease->consumed = consumed;
    TAILQ_INSERT_TAIL(&retired, lease, link);
}

static bool ensure(struct pin *pin, char *at, size_t bytes, struct context *context)
{
    pin->at = at;
    pin->bytes = bytes;
    return context && pin_ensure(pin, context);
}

bool node_pin_handoff(struct peer *owner, const struct handoff *handoff, struct context *context)
{
    struct handoff *first = node_handoff(owner, 0);
    ptrdiff_t block = (handoff - first) / BLOCK_HANDOFFS;
    return ensure(&owner->handoff_pins[block], (char *)(first + block * BLOCK_HANDOFFS),
                  BLOCK_BYTES, context);
}

struct spot node_ring_spot(struct peer *owner, size_t offset, struct context *context)
{
    char *start = ring_of(owner->node_rank);
    size_t slab = offset / RING_SLAB_BYTES;
    bool pinned =
        ensure(&owner->ring_pins[slab], start + slab * RING_SLAB_BYTES, RING_SLAB_BYTES, context);
    return (struct spot){start + offset, pinned ? PLACE_PINNED : PLACE_PAGEABLE};
}
