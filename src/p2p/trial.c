#include "p2p/trial.h"

#include "core/job.h"
#include "p2p/node.h"
#include "p2p/route.h"

/* A program that sends no more than this many would not earn back the cost of a mapping. */
#define MESSAGES_BEFORE_TRIAL 16

/* In seconds. The opening credit pays for a few mappings and switches. A single copy is charged
 * about one switch at most, since it may only have been noticed late. */
#define OPENING_CREDIT 600e-6
#define MOST_CREDIT 1000e-6
#define MOST_CHARGE 160e-6

/* A failed trial costs a few milliseconds, so in the end trials take 0.1% of the time. */
#define SHORTEST_PAUSE 0.05
#define LONGEST_PAUSE 3.2
#define PAUSE_GROWTH 4

static double credit = OPENING_CREDIT;
static double next_pause = SHORTEST_PAUSE;
static double last_copy_ended;

bool trial_admits(const struct peer *peer)
{
    static int messages;
    if (messages < MESSAGES_BEFORE_TRIAL) {
        messages++;
        return false;
    }
    double now = job_clock();
    return now > node_own_notice()->paused_until &&
           now > node_notice(peer->node_rank)->paused_until;
}

void trial_note_failure(void)
{
    double now = job_clock();
    if (now < node_own_notice()->paused_until)
        return;
    node_own_notice()->paused_until = now + next_pause;
    credit = OPENING_CREDIT;
    if (next_pause < LONGEST_PAUSE)
        next_pause *= PAUSE_GROWTH;
}

/* Behind another message, the download overlaps that one's upload. */
static double ring_seconds(size_t bytes, bool overlaps)
{
    double one_way = (double)bytes * 20e-12;
    return overlaps ? 5e-6 + one_way : 15e-6 + 2 * one_way;
}

void trial_note_copy(size_t bytes, double since)
{
    double now = job_clock();
    bool overlaps = since < last_copy_ended;
    double loss = now - (overlaps ? last_copy_ended : since) - ring_seconds(bytes, overlaps);
    last_copy_ended = now;
    if (bytes > LARGEST_BUFFERED || now < node_own_notice()->paused_until)
        return;
    credit -= loss < MOST_CHARGE ? loss : MOST_CHARGE;
    if (credit < 0) {
        trial_note_failure();
    } else if (credit > MOST_CREDIT) {
        credit = MOST_CREDIT;
        next_pause = SHORTEST_PAUSE;
    }
}
