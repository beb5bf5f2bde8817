/* This process's registrations of slabs of the node's shared memory, its own and its peers'. */
#include <stdlib.h>

#include "core/map.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/lock.h"
#include "device/pin.h"
#include "staging/shared_file.h"

/* Kept until MPI_Finalize. */
struct slab_pin {
    struct pin pin;
    atomic_uint *word; /* NULL for records */
    bool is_user;      /* as counted in `word` */
    struct slab_pin *next;
};

static struct map pins; /* by the slab's address */
static struct slab_pin *_Atomic payload_pins;

static struct slab_pin *find_or_add(const void *at)
{
    atomic_uint *word = shared_file_slab_word(at);
    size_t offset = shared_name(at);
    size_t bytes = word ? SHARED_LARGEST_PAYLOAD : SHARED_LARGEST_RECORD;
    if (word)
        offset = (offset - shared_name(shared_file_payloads(0))) % shared_file.part_bytes;
    char *slab = (char *)at - offset % bytes;

    struct slab_pin *found = map_get(&pins, (uintptr_t)slab);
    if (found || map_reserve(&pins) != 0 || !(found = malloc(sizeof *found)))
        return found;
    *found = (struct slab_pin){.pin = {.at = slab, .bytes = bytes}, .word = word};
    map_put(&pins, (uintptr_t)slab, found);
    if (word) {
        /* The rings of very many peers must not crowd out records and small copies. */
        found->pin.spare = settings.pinned_limit / 16;
        found->next = payload_pins;
        payload_pins = found;
    }
    return found;
}

/* Adds `count` to the slab's word if its being retired is as given. */
static bool count_in(atomic_uint *word, unsigned retiring, unsigned count)
{
    unsigned seen = *word;
    while ((seen & SLAB_RETIRING) == retiring)
        if (atomic_compare_exchange_weak(word, &seen, seen + count))
            return true;
    return false;
}

bool shared_pin(const void *at, struct context *context)
{
    if (!context)
        return false;
    device_lock();
    struct slab_pin *slab = find_or_add(at);
    if (slab && !slab->is_user)
        slab->is_user = !slab->word || count_in(slab->word, 0, SLAB_USER);
    bool is_user = slab && slab->is_user;
    device_unlock();
    if (!slab)
        report_fallback(FALLBACK_PIN_REFUSED);
    return is_user && pin_ensure(&slab->pin, context);
}

/* Returns false if that must wait for a later moment. */
static bool unpin_if_retiring(struct slab_pin *slab, enum patience patience)
{
    device_lock();
    bool retiring = slab->is_user && (*slab->word & SLAB_RETIRING);
    bool now = retiring && pin_is_quick_to_release(&slab->pin, patience) &&
               count_in(slab->word, SLAB_RETIRING, SLAB_UNPINNER);
    if (now)
        slab->is_user = false;
    device_unlock();
    if (now) {
        pin_release(&slab->pin);
        *slab->word -= SLAB_UNPINNER + SLAB_USER;
    }
    return now || !retiring;
}

void shared_unpin_retiring(enum patience patience)
{
    static atomic_uint handled;
    unsigned news = shared_news();
    bool all_done = true;
    if (news == handled)
        return;
    for (struct slab_pin *slab = payload_pins; slab; slab = slab->next)
        all_done &= unpin_if_retiring(slab, patience);
    if (all_done)
        handled = news;
}

static void free_pin(void *value)
{
    struct slab_pin *slab = value;
    pin_release(&slab->pin);
    free(slab);
}

void shared_unpin_all(void)
{
    payload_pins = NULL;
    map_clear(&pins, free_pin);
}
