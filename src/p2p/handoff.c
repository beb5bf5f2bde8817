#include "p2p/handoff.h"

#include <string.h>
#include <sys/queue.h>

#include "core/job.h"
#include "core/recycler.h"
#include "core/sizes.h"
#include "staging/shared.h"

enum {
    MOST_PASSED_OVER = 32, /* records that are still in use, in one search for others */
    SPARE_SLOTS = 2,
    SPARE_SLOT_BYTES = SHARED_LARGEST_RECORD
};

struct handoff_hold {
    TAILQ_ENTRY(handoff_hold) link;
    struct shared_block record, slots[P2P_WINDOW];
    bool streams; /* It has slots that chunks take turns in. */
};

TAILQ_HEAD(handoff_holds, handoff_hold);

static struct recycler spare_holds;

/* Retired records whose receivers have not left. The streaming ones end soon. */
static struct handoff_holds lingering = TAILQ_HEAD_INITIALIZER(lingering);
static struct handoff_holds ending = TAILQ_HEAD_INITIALIZER(ending);
static unsigned streaming;

/* Eager payloads that nobody receives can fill all other room, but never these. */
static struct shared_block spare_slots[SPARE_SLOTS];

static struct handoff *record_of(const struct handoff_hold *hold)
{
    return (struct handoff *)hold->record.at;
}

static void give_slots(struct handoff_hold *hold)
{
    for (int index = 0; index < P2P_WINDOW; index++)
        shared_give(&hold->slots[index]);
}

static void give_back(struct handoff_hold *hold)
{
    streaming -= hold->streams;
    give_slots(hold);
    shared_give(&hold->record);
    recycler_give(&spare_holds, hold);
}

/* Receivers mostly leave in order, so this stops after so many that have not. It sends those to the
 * back in case they never do. */
static void reclaim(struct handoff_holds *holds, int most_passed_over)
{
    struct handoff_hold *first_passed_over = NULL;
    for (struct handoff_hold *hold = TAILQ_FIRST(holds);
         hold && hold != first_passed_over && most_passed_over; hold = TAILQ_FIRST(holds)) {
        TAILQ_REMOVE(holds, hold, link);
        if (record_of(hold)->receiver == RECEIVER_GONE) {
            give_back(hold);
        } else {
            TAILQ_INSERT_TAIL(holds, hold, link);
            first_passed_over = first_passed_over ? first_passed_over : hold;
            most_passed_over--;
        }
    }
}

static void reclaim_when_idle(void)
{
    job_lock();
    reclaim(&ending, MOST_PASSED_OVER);
    reclaim(&lingering, MOST_PASSED_OVER);
    job_unlock();
}

static bool take_or_reclaim(bool (*take)(size_t, struct shared_block *), size_t bytes,
                            struct shared_block *block)
{
    if (take(bytes, block))
        return true;
    reclaim(&lingering, MOST_PASSED_OVER);
    return take(bytes, block);
}

static bool has_spare_slots(void)
{
    if (!spare_slots[0].at)
        shared_on_crowding(reclaim_when_idle);
    for (int index = 0; index < SPARE_SLOTS; index++)
        if (!spare_slots[index].at && !shared_take(SPARE_SLOT_BYTES, &spare_slots[index]))
            return false;
    return true;
}

struct handoff *handoff_take(struct handoff_hold **hold)
{
    struct shared_block record;
    reclaim(&ending, MOST_PASSED_OVER);
    reclaim(&lingering, 1);
    if (!has_spare_slots() || !take_or_reclaim(shared_take, sizeof(struct handoff), &record))
        return NULL;
    if (!(*hold = recycler_take(&spare_holds, sizeof **hold))) {
        shared_give(&record);
        return NULL;
    }
    **hold = (struct handoff_hold){.record = record};
    struct handoff *handoff = record_of(*hold);
    memset(handoff, 0, offsetof(struct handoff, target));
    return handoff;
}

static void publish_slots(struct handoff_hold *hold, const struct shared_block *slots,
                          uint32_t count)
{
    struct handoff *handoff = record_of(hold);
    handoff->slot_count = count;
    for (uint32_t index = 0; index < count; index++)
        handoff->slots[index] = shared_name(slots[index].at);
}

bool handoff_take_eager_slot(struct handoff_hold *hold, size_t bytes)
{
    if (!take_or_reclaim(shared_take_payload, bytes, &hold->slots[0]))
        return false;
    publish_slots(hold, hold->slots, 1);
    return true;
}

static bool take_window(struct handoff_hold *hold, size_t chunk)
{
    uint32_t count = 0;
    while (count < P2P_WINDOW && take_or_reclaim(shared_take_payload, chunk, &hold->slots[count]))
        count++;
    if (count < 2) {
        give_slots(hold);
        return false;
    }
    publish_slots(hold, hold->slots, count);
    return true;
}

bool handoff_take_slots(struct handoff_hold *hold, size_t chunk)
{
    reclaim(&ending, MOST_PASSED_OVER);
    chunk = smaller(chunk, SHARED_LARGEST_PAYLOAD);
    while (!take_window(hold, chunk)) {
        if (streaming)
            return false;
        if (chunk <= SPARE_SLOT_BYTES) {
            publish_slots(hold, spare_slots, SPARE_SLOTS);
            break;
        }
        chunk /= 2;
    }
    record_of(hold)->chunk = chunk;
    hold->streams = true;
    streaming++;
    return true;
}

void handoff_retire(struct handoff_hold *hold)
{
    if (record_of(hold)->receiver == RECEIVER_GONE)
        give_back(hold);
    else
        TAILQ_INSERT_TAIL(hold->streams ? &ending : &lingering, hold, link);
}
