#include "core/slab.h"

enum {
    SMALLEST_ORDER = 9
};

static struct slab *smallest_empty(struct slabs *slabs, size_t at_least, size_t at_most)
{
    struct slab *best = NULL;
    for (struct slab *slab = LIST_FIRST(&slabs->empty); slab; slab = LIST_NEXT(slab, link)) {
        if (slab->bytes == at_least && !slabs->is_steady)
            return slab;
        if (slab->bytes >= at_least && slab->bytes <= at_most &&
            (!best || slab->bytes < best->bytes ||
             (slab->bytes == best->bytes && slab->at < best->at)))
            best = slab;
    }
    return best;
}

/* Growing comes before spending a much larger slab, which a later large request would miss. */
static struct slab *open_slab(struct slabs *slabs, unsigned order, slab_source *source,
                              void *argument)
{
    size_t block = (size_t)1 << order;
    size_t wanted = block > slabs->step ? block : slabs->step;
    struct slab *slab = smallest_empty(slabs, wanted, 4 * wanted);
    if (!slab && (slab = source(wanted, argument))) {
        slab->owner = slabs;
        LIST_INSERT_HEAD(&slabs->empty, slab, link);
    }
    if (!slab && !(slab = smallest_empty(slabs, wanted, SIZE_MAX)))
        return NULL;

    size_t blocks = slab->bytes >> order;
    slab->order = order;
    slab->blocks = blocks < SLAB_MAX_BLOCKS ? (unsigned)blocks : SLAB_MAX_BLOCKS;
    LIST_REMOVE(slab, link);
    LIST_INSERT_HEAD(&slabs->partly_used[order], slab, link);
    return slab;
}

char *slab_take(struct slabs *slabs, size_t bytes, slab_source *source, void *argument,
                struct slab **slab)
{
    if (bytes > SIZE_MAX / 16)
        return NULL;
    unsigned order = SMALLEST_ORDER;
    while (((size_t)1 << order) < bytes)
        order++;

    struct slab *found = LIST_FIRST(&slabs->partly_used[order]);
    if (!found && !(found = open_slab(slabs, order, source, argument)))
        return NULL;

    size_t word = 0;
    while (found->in_use[word] == UINT64_MAX)
        word++;
    unsigned bit = (unsigned)__builtin_ctzll(~found->in_use[word]);
    found->in_use[word] |= UINT64_C(1) << bit;
    if (++found->taken == found->blocks)
        LIST_REMOVE(found, link);
    *slab = found;
    return found->at + ((word * 64 + bit) << order);
}

void slab_give(struct slab *slab, const char *block)
{
    size_t index = (size_t)(block - slab->at) >> slab->order;
    slab->in_use[index / 64] &= ~(UINT64_C(1) << (index % 64));
    if (slab->taken-- == slab->blocks)
        LIST_INSERT_HEAD(&slab->owner->partly_used[slab->order], slab, link);
    if (slab->taken == 0) {
        LIST_REMOVE(slab, link);
        LIST_INSERT_HEAD(&slab->owner->empty, slab, link);
    }
}
