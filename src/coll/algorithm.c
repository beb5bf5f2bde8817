#include "coll/algorithm.h"

#include "core/settings.h"

/* Measured with four ranks on one H100. Only the ratios matter. */
#define CALL_SECONDS 25e-6    /* of either algorithm, for no data */
#define SWITCH_SECONDS 145e-6 /* before a GPU works for another process than the last */
#define STAGED_BYTES_PER_SECOND 3.5e9
#define STAGED_REDUCED_BYTES_PER_SECOND 0.9e9
#define CHUNKED_SHARE 0.7  /* of the time of staging whole, since the copies are hidden */
#define BY_NODE_SHARE 0.35 /* likewise, with two ranks on each node */
#define DEVICE_BYTES_PER_SECOND 400e9

/* Staging uses only copy engines, so it never meets a switch. A kernel does so whenever the program
 * has run kernels of its own, which cannot be known here. Below these sizes that risk, or else the
 * vote, outweighs the gain. */
#define SMALLEST_MAPPED_ON_SHARED_GPU ((size_t)16 << 10)
#define SMALLEST_MAPPED ((size_t)8 << 10)

/* From here on every call across nodes, host-only ones too, pays for an agreement. Below it, the
 * switches on a shared GPU cost more than is gained. */
#define SMALLEST_REDUCED_BY_NODE ((size_t)1 << 20)
#define SMALLEST_BY_NODE ((size_t)2 << 20)

static bool always(const struct coll_facts *facts)
{
    (void)facts;
    return true;
}

static double whole_cost(const struct coll_facts *facts)
{
    return CALL_SECONDS + (double)facts->bytes / (facts->reduces ? STAGED_REDUCED_BYTES_PER_SECOND
                                                                 : STAGED_BYTES_PER_SECOND);
}

static bool mapped_applies(const struct coll_facts *facts)
{
    return facts->on_node && facts->all_on_device && facts->mappable &&
           (facts->is_leg ||
            facts->bytes >= (facts->shares_gpu ? SMALLEST_MAPPED_ON_SHARED_GPU : SMALLEST_MAPPED));
}

static double mapped_cost(const struct coll_facts *facts)
{
    if (facts->is_leg)
        return 0;
    return CALL_SECONDS + facts->switches * SWITCH_SECONDS +
           (double)facts->bytes / DEVICE_BYTES_PER_SECOND;
}

static bool chunked_applies(const struct coll_facts *facts)
{
    return facts->divisible && facts->bytes >= SMALLEST_MAPPED_ON_SHARED_GPU &&
           facts->bytes / 2 >= settings.chunk_size;
}

static double chunked_cost(const struct coll_facts *facts)
{
    return CALL_SECONDS + (whole_cost(facts) - CALL_SECONDS) * CHUNKED_SHARE;
}

static bool by_node_applies(const struct coll_facts *facts)
{
    return facts->divisible && facts->has_legs &&
           (facts->bytes >= (facts->reduces ? SMALLEST_REDUCED_BY_NODE : SMALLEST_BY_NODE) ||
            chunked_applies(facts));
}

static double by_node_cost(const struct coll_facts *facts)
{
    return CALL_SECONDS + (whole_cost(facts) - CALL_SECONDS) * BY_NODE_SHARE;
}

static const struct {
    bool (*applies)(const struct coll_facts *facts);
    double (*cost)(const struct coll_facts *facts);
} table[ALGORITHM_COUNT] = {
    [ALGORITHM_WHOLE] = {always, whole_cost},
    [ALGORITHM_MAPPED] = {mapped_applies, mapped_cost},
    [ALGORITHM_CHUNKED] = {chunked_applies, chunked_cost},
    [ALGORITHM_BY_NODE] = {by_node_applies, by_node_cost},
};

bool algorithm_applies(enum algorithm algorithm, const struct coll_facts *facts)
{
    return table[algorithm].applies(facts);
}

double algorithm_cost(enum algorithm algorithm, const struct coll_facts *facts)
{
    return table[algorithm].cost(facts);
}

enum algorithm algorithm_choose(const struct coll_facts *facts)
{
    enum algorithm best = ALGORITHM_WHOLE;
    for (enum algorithm each = best + 1; each < ALGORITHM_COUNT; each++)
        if (table[each].applies(facts) && table[each].cost(facts) < table[best].cost(facts))
            best = each;
    return best;
}
