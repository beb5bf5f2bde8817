#include "staging/shared.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/map.h"
#include "core/report.h"
#include "core/slab.h"
#include "device/pin.h"
#include "staging/segment.h"
#include "topology/node.h"

/* The file is a notice board and then one part for each rank. A part is backed and pinned a slab at
 * a time. */
enum {
    SLAB_BYTES = SHARED_LARGEST_RECORD,
    SLABS_PER_RANK = 128
};

struct retired {
    struct shared_block block;
    const atomic_uint *users;
    struct retired *next;
};

static struct segment segment;
static size_t board_bytes;
static struct slabs records;
static struct slab slabs[SLABS_PER_RANK];
static size_t slab_count;
static struct retired *retired;
static struct map pins; /* by the name of a slab */

static size_t part_offset(int node_rank)
{
    return board_bytes + (size_t)node_rank * SLABS_PER_RANK * SLAB_BYTES;
}

static void reclaim(void)
{
    for (struct retired **link = &retired, *each; (each = *link);) {
        if (*each->users) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        shared_give(&each->block);
        free(each);
    }
}

static void free_pin(void *pin)
{
    pin_release(pin);
    free(pin);
}

/* The mapping stays, since a communicator that the program never freed still points into it. */
static void finish(void)
{
    map_clear(&pins, free_pin);
    node_use_board(NULL);
}

void shared_start(void)
{
    size_t used = (size_t)job.node_size * sizeof(struct notice);
    board_bytes = (used + SLAB_BYTES - 1) / SLAB_BYTES * SLAB_BYTES;
    records.step = SLAB_BYTES;
    segment_open(&segment, job.node, part_offset(job.node_size), used);
    node_use_board((struct notice *)segment.at);
    job_on_finalize(finish);
}

static struct slab *grow(size_t bytes, void *unused)
{
    (void)unused;
    size_t offset = part_offset(job.node_rank) + slab_count * SLAB_BYTES;
    if (!segment.at || bytes > SLAB_BYTES || slab_count == SLABS_PER_RANK ||
        !segment_commit(&segment, offset, SLAB_BYTES))
        return NULL;
    slabs[slab_count] = (struct slab){.at = segment.at + offset, .bytes = SLAB_BYTES};
    return &slabs[slab_count++];
}

bool shared_take(size_t bytes, struct shared_block *block)
{
    *block = (struct shared_block){0};
    job_lock();
    reclaim();
    block->at = slab_take(&records, bytes, grow, NULL, &block->slab);
    job_unlock();
    if (!block->at)
        report_fallback(FALLBACK_SHARED_MEMORY);
    return block->at != NULL;
}

void shared_give(struct shared_block *block)
{
    if (!block->at)
        return;
    job_lock();
    slab_give(block->slab, block->at);
    job_unlock();
    *block = (struct shared_block){0};
}

void shared_give_when_unused(struct shared_block *block, const atomic_uint *users)
{
    if (!*users) {
        shared_give(block);
        return;
    }
    /* Without memory for this note, the block is never reused. */
    struct retired *note = malloc(sizeof *note);
    if (note) {
        job_lock();
        *note = (struct retired){*block, users, retired};
        retired = note;
        job_unlock();
    }
    *block = (struct shared_block){0};
}

uint64_t shared_name(const void *at)
{
    return (uint64_t)((const char *)at - segment.at);
}

void *shared_find(uint64_t name)
{
    return segment.at + name;
}

bool shared_pin(const void *at, struct context *context)
{
    uint64_t slab = shared_name(at) / SLAB_BYTES * SLAB_BYTES;
    job_lock();
    struct pin *pin = map_get(&pins, slab);
    if (!pin && map_reserve(&pins) == 0 && (pin = malloc(sizeof *pin))) {
        *pin = (struct pin){.at = shared_find(slab), .bytes = SLAB_BYTES};
        map_put(&pins, slab, pin);
    }
    job_unlock();
    return pin && pin_ensure(pin, context);
}
