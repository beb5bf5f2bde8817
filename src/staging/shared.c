/* Hands out blocks of this rank's part of the file. Each slab is a bitmap of equal granules, so
 * blocks of any sizes share it.
 */
#include "staging/shared.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "core/job.h"
#include "core/linger.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/sizes.h"
#include "device/lock.h"
#include "device/pin.h"
#include "staging/shared_file.h"
#include "topology/node.h"

enum {
    GRANULES = 1024,
    LOOKS_PER_TAKE = 4, /* at retired blocks */
    WORD_BITS = 64,
    WORDS = GRANULES / WORD_BITS,
    MOST_RINGS_PLANNED = 12 /* that one rank pins */
};

enum backing {
    SLAB_IS_HOLE,
    SLAB_IS_BACKED,
    SLAB_IS_RETIRING
};

struct shared_slab {
    enum backing backing;
    size_t taken; /* granules */
    double given_at;
    uint64_t in_use[WORDS];
};

struct shared_area {
    char *at;
    size_t slab_bytes;
    size_t count, reached; /* No slab from `reached` on has ever been backed. */
    struct shared_slab *slabs;
};

struct retired_block {
    struct shared_block block;
    const atomic_uint *users;
    STAILQ_ENTRY(retired_block) link;
};

static struct shared_slab record_slabs[SHARED_RECORD_SLABS], payload_slabs[SHARED_PAYLOAD_SLABS];
static struct shared_area records, payloads;
static STAILQ_HEAD(, retired_block) retired = STAILQ_HEAD_INITIALIZER(retired);
static size_t retired_count;
static struct linger linger;
static struct backoff refusals;
static void (*_Atomic crowding_handler)(void);

/* The mapping stays, since a communicator that the program never freed still points into it. */
static void finish(void)
{
    shared_unpin_all();
    node_use_board(NULL);
}

/* A rank pins its own payloads and those of the peers that it receives from. Together they get
 * three quarters of the pinned limit. */
static size_t payload_budget(void)
{
    size_t rings = smaller(larger((size_t)job.node_size, 2), MOST_RINGS_PLANNED);
    size_t slabs = settings.pinned_limit / 4 * 3 / rings / SHARED_LARGEST_PAYLOAD;
    return larger(slabs, settings.pinned_limit / 2 >= SHARED_LARGEST_PAYLOAD);
}

void shared_start(void)
{
    job_on_finalize(finish);
}

void shared_join(void)
{
    node_use_board(shared_file_open((size_t)job.node_size * sizeof(struct notice)));
    if (!shared_file.at)
        return;
    records = (struct shared_area){shared_file_records(job.node_rank), SHARED_LARGEST_RECORD,
                                   shared_file.record_slabs, 0, record_slabs};
    payloads = (struct shared_area){shared_file_payloads(job.node_rank), SHARED_LARGEST_PAYLOAD,
                                    smaller(shared_file.payload_slabs, payload_budget()), 0,
                                    payload_slabs};
}

static uint64_t mask_of(size_t granules)
{
    return granules >= WORD_BITS ? UINT64_MAX : (UINT64_C(1) << granules) - 1;
}

static bool is_free(const struct shared_slab *slab, size_t first, size_t granules)
{
    for (size_t at = first; at < first + granules; at += WORD_BITS)
        if (slab->in_use[at / WORD_BITS] & mask_of(granules) << at % WORD_BITS)
            return false;
    return true;
}

static void toggle(struct shared_slab *slab, size_t first, size_t granules)
{
    for (size_t at = first; at < first + granules; at += WORD_BITS)
        slab->in_use[at / WORD_BITS] ^= mask_of(granules) << at % WORD_BITS;
}

static char *take_from(struct shared_area *area, size_t index, size_t granules)
{
    struct shared_slab *slab = &area->slabs[index];
    if (slab->backing != SLAB_IS_BACKED || slab->taken + granules > GRANULES)
        return NULL;
    for (size_t first = 0; first < GRANULES;) {
        if (is_free(slab, first, granules)) {
            toggle(slab, first, granules);
            slab->taken += granules;
            return area->at + (index * GRANULES + first) * (area->slab_bytes / GRANULES);
        }
        bool word_is_full = slab->in_use[first / WORD_BITS] == UINT64_MAX;
        first += word_is_full ? larger(granules, WORD_BITS) : granules;
    }
    return NULL;
}

static bool back(char *at, size_t bytes)
{
    if (bytes > SHARED_LARGEST_RECORD && !backoff_is_over(&refusals))
        return false;
    pin_place(at, bytes, context_next(NULL));
    if (shared_file_back(at, bytes))
        return true;
    backoff_extend(&refusals);
    return false;
}

static bool bring_into_use(struct shared_area *area, size_t index)
{
    struct shared_slab *slab = &area->slabs[index];
    char *at = area->at + index * area->slab_bytes;
    atomic_uint *word = shared_file_slab_word(at);
    if (slab->backing == SLAB_IS_HOLE) {
        if (!back(at, area->slab_bytes)) {
            report_fallback(FALLBACK_SHARED_MEMORY);
            return false;
        }
        slab->backing = SLAB_IS_RETIRING;
        area->reached = larger(area->reached, index + 1);
    }
    if (word) {
        unsigned users = *word % SLAB_UNPINNER;
        unsigned expected = (*word & SLAB_RETIRING) | users;
        if (!atomic_compare_exchange_strong(word, &expected, users))
            return false;
        linger_note_growth(&linger);
    }
    slab->backing = SLAB_IS_BACKED;
    return true;
}

static char *take_granules(struct shared_area *area, size_t granules)
{
    for (size_t index = 0; index < area->reached; index++) {
        char *at = take_from(area, index, granules);
        if (at)
            return at;
    }
    for (size_t index = 0; index < area->count; index++) {
        if (area->slabs[index].backing != SLAB_IS_BACKED && bring_into_use(area, index))
            return take_from(area, index, granules);
        if (area->slabs[index].backing == SLAB_IS_HOLE && index >= area->reached)
            break;
    }
    return NULL;
}

static bool take(struct shared_area *area, size_t bytes, struct shared_block *block)
{
    *block = (struct shared_block){0};
    if (bytes > area->slab_bytes || area->count == 0)
        return false;
    size_t granule = area->slab_bytes / GRANULES;
    size_t granules = 1;
    while (granules * granule < bytes)
        granules *= 2;
    device_lock();
    char *at = take_granules(area, granules);
    device_unlock();
    if (at)
        *block = (struct shared_block){at, granules * granule};
    return at != NULL;
}

static void reclaim(size_t looks)
{
    device_lock();
    for (looks = smaller(looks, retired_count); looks > 0; looks--) {
        struct retired_block *note = STAILQ_FIRST(&retired);
        STAILQ_REMOVE_HEAD(&retired, link);
        if (*note->users) {
            STAILQ_INSERT_TAIL(&retired, note, link);
            continue;
        }
        retired_count--;
        shared_give(&note->block);
        free(note);
    }
    device_unlock();
}

bool shared_take(size_t bytes, struct shared_block *block)
{
    reclaim(LOOKS_PER_TAKE);
    if (take(&records, bytes, block))
        return true;
    reclaim(SIZE_MAX);
    if (take(&records, bytes, block))
        return true;
    report_fallback(FALLBACK_SHARED_MEMORY);
    return false;
}

bool shared_take_payload(size_t bytes, struct shared_block *block)
{
    if (payloads.count == 0)
        report_fallback(payload_budget() ? FALLBACK_SHARED_MEMORY : FALLBACK_PINNED_LIMIT);
    return take(&payloads, bytes, block);
}

void shared_give(struct shared_block *block)
{
    if (!block->at)
        return;
    struct shared_area *area = block->at >= payloads.at ? &payloads : &records;
    size_t granule = area->slab_bytes / GRANULES;
    size_t first = (size_t)(block->at - area->at) / granule;
    struct shared_slab *slab = &area->slabs[first / GRANULES];
    device_lock();
    toggle(slab, first % GRANULES, block->bytes / granule);
    slab->taken -= block->bytes / granule;
    if (slab->taken == 0 && area == &payloads)
        slab->given_at = job_clock();
    device_unlock();
    *block = (struct shared_block){0};
}

void shared_give_when_unused(struct shared_block *block, const atomic_uint *users)
{
    if (!*users) {
        shared_give(block);
        return;
    }
    /* Without memory for this note, the block is never reused. */
    struct retired_block *note = malloc(sizeof *note);
    if (note) {
        device_lock();
        *note = (struct retired_block){.block = *block, .users = users};
        STAILQ_INSERT_TAIL(&retired, note, link);
        retired_count++;
        device_unlock();
    }
    *block = (struct shared_block){0};
}

static char *payload_slab(size_t index)
{
    return payloads.at + index * SHARED_LARGEST_PAYLOAD;
}

static void retire_unused(double seconds)
{
    for (size_t index = 0; index < payloads.reached && shared_file_is_crowding(); index++) {
        struct shared_slab *slab = &payloads.slabs[index];
        if (slab->backing != SLAB_IS_BACKED || slab->taken ||
            !linger_is_over(&linger, slab->given_at, seconds))
            continue;
        slab->backing = SLAB_IS_RETIRING;
        linger.released = true;
        *shared_file_slab_word(payload_slab(index)) |= SLAB_RETIRING;
        shared_post_news();
    }
}

static void unback_retired(void)
{
    for (size_t index = 0; index < payloads.reached; index++) {
        if (payloads.slabs[index].backing != SLAB_IS_RETIRING ||
            *shared_file_slab_word(payload_slab(index)) != SLAB_RETIRING)
            continue;
        shared_file_unback(payload_slab(index), SHARED_LARGEST_PAYLOAD);
        payloads.slabs[index].backing = SLAB_IS_HOLE;
    }
}

void shared_on_crowding(void (*give_back)(void))
{
    crowding_handler = give_back;
}

void shared_trim(double seconds, enum patience patience)
{
    if (crowding_handler && shared_file_is_crowding())
        crowding_handler();
    device_lock();
    retire_unused(seconds);
    device_unlock();
    shared_unpin_retiring(patience);
    device_lock();
    unback_retired();
    device_unlock();
}
