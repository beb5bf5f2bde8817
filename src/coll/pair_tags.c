#include "coll/pair_tags.h"

#include <string.h>

#include "core/error.h"
#include "core/job.h"
#include "core/sizes.h"

#define EVERY_WORD ((1U << PAIR_TAG_WORDS) - 1)
#define POOLED_WORDS (PAIR_TAG_WORDS + 1)

/* Among a rank's facts, of which the reduction makes the union. The bits below it are the count of
 * neighbours less one. */
#define FACT_REPEATS ((uint64_t)1 << 63)

MPI_Comm pair_tags_comm;
MPI_Datatype pair_tags_empty_type;

static unsigned calls_per_range; /* 0 without the communicator */

/* Under the job lock. A word of ranges is on offer to one new communicator at a time. */
static uint64_t taken[PAIR_TAG_WORDS];
static unsigned words_on_offer;

static void finish(void)
{
    calls_per_range = 0;
    host.Comm_free(&pair_tags_comm);
    host.Type_free(&pair_tags_empty_type);
}

void pair_tags_start(void)
{
    int *largest_tag, found;
    if (host.Comm_dup(job.world, &pair_tags_comm) != MPI_SUCCESS ||
        host.Type_contiguous(0, MPI_BYTE, &pair_tags_empty_type) != MPI_SUCCESS ||
        host.Type_commit(&pair_tags_empty_type) != MPI_SUCCESS)
        error_stop("the host MPI could not make a communicator or a datatype at start-up");
    host.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    calls_per_range = ((unsigned)*largest_tag + 1) / PAIR_TAG_RANGES / PAIR_TAGS_PER_CALL;
    job_on_finalize(finish);
}

/* A rank that cannot learn its neighbours offers no range, and still takes part. */
static void offer(struct pair_tags *tags, struct communicator *comm, unsigned words)
{
    bool can_offer = communicator_learn_neighbours(comm) == 0 && calls_per_range;
    uint64_t facts = larger(larger(comm->sources.count, comm->destinations.count), 1) - 1;
    if (communicator_repeats_neighbours(comm))
        facts |= FACT_REPEATS;
    tags->pooled.not_facts = ~facts;
    job_lock();
    tags->borrowed = can_offer ? words & ~words_on_offer : 0;
    words_on_offer |= tags->borrowed;
    for (int word = 0; word < PAIR_TAG_WORDS; word++)
        tags->pooled.free[word] = tags->borrowed >> word & 1 ? ~taken[word] : 0;
    job_unlock();
}

void pair_tags_take_end(struct pair_tags *tags)
{
    uint64_t facts = ~tags->pooled.not_facts;
    tags->repeats_neighbours = facts & FACT_REPEATS;
    for (tags->most_neighbours = 1; (unsigned)tags->most_neighbours <= (uint32_t)facts;)
        tags->most_neighbours *= 2;
    job_lock();
    for (int word = 0; word < PAIR_TAG_WORDS && !tags->has_range; word++) {
        if (!tags->pooled.free[word])
            continue;
        int bit = __builtin_ctzll(tags->pooled.free[word]);
        taken[word] |= (uint64_t)1 << bit;
        tags->range = 64 * word + bit;
        tags->has_range = true;
    }
    words_on_offer &= ~tags->borrowed;
    job_unlock();
}

static int withdraw(struct pair_tags *tags, int error)
{
    memset(tags->pooled.free, 0, sizeof tags->pooled.free);
    pair_tags_take_end(tags);
    return error;
}

int pair_tags_take(struct pair_tags *tags, struct communicator *comm)
{
    offer(tags, comm, EVERY_WORD);
    int error = host.Allreduce(MPI_IN_PLACE, &tags->pooled, POOLED_WORDS, MPI_UINT64_T, MPI_BAND,
                               comm->handle);
    if (error)
        return withdraw(tags, error);
    pair_tags_take_end(tags);
    return 0;
}

/* Programs start several duplicates at once, so each asks for only one word: the last, since
 * blocking calls fill the first. */
int pair_tags_take_begin(struct pair_tags *tags, struct pair_tags *parent,
                         struct communicator *comm, MPI_Request *request)
{
    unsigned turn = (parent->range + parent->duplicates++) % PAIR_TAG_WORDS;
    offer(tags, comm, 1U << (PAIR_TAG_WORDS - 1 - turn));
    int error = host.Iallreduce(MPI_IN_PLACE, &tags->pooled, POOLED_WORDS, MPI_UINT64_T, MPI_BAND,
                                comm->handle, request);
    return error ? withdraw(tags, error) : 0;
}

void pair_tags_give(struct pair_tags *tags)
{
    job_lock();
    if (tags->has_range)
        taken[tags->range / 64] &= ~((uint64_t)1 << tags->range % 64);
    tags->has_range = false;
    job_unlock();
}

int pair_tags_of_call(const struct pair_tags *tags, unsigned number)
{
    return (int)(PAIR_TAGS_PER_CALL * (tags->range * calls_per_range + number % calls_per_range));
}
