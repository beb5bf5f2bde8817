#include "p2p/network.h"

#include <stdlib.h>

#include "core/map.h"
#include "pipeline/chunks.h"
#include "pipeline/progress.h"

/* Chunks have even tags, and the notices about them the odd one above. */
enum {
    TAG_GREETING = 1,
    TAG_LEAVE = 2,
    TAG_CLOSING = 3,
    TAG_FIRST_CHUNKS = 4
};

struct empty_send {
    MPI_Request request;
    struct empty_send *next;
};

static struct map links_by_rank, tags_in_use;
static struct network_link *links;
static struct empty_send *empty_sends;
static int peers_to_outstay;

static void reap_empty_sends(void)
{
    for (struct empty_send **place = &empty_sends, *each; (each = *place);) {
        int done = 0;
        if (host.Test(&each->request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done) {
            place = &each->next;
            continue;
        }
        *place = each->next;
        free(each);
    }
}

/* The request is kept until it completes: freeing one early corrupts those of MPICH 4.0. */
static int send_empty(int rank, int tag)
{
    struct empty_send *send = malloc(sizeof *send);
    if (!send)
        return fail_no_memory();
    *send = (struct empty_send){MPI_REQUEST_NULL, empty_sends};
    empty_sends = send;
    int result = host.Isend(NULL, 0, MPI_BYTE, rank, tag, job.world, &send->request);
    reap_empty_sends();
    return chunks_host_error(result);
}

static bool receive_empty(int rank, int tag)
{
    int found = 0;
    host.Iprobe(rank, tag, job.world, &found, MPI_STATUS_IGNORE);
    if (found)
        host.Recv(NULL, 0, MPI_BYTE, rank, tag, job.world, MPI_STATUS_IGNORE);
    return found;
}

static int find_link(int rank, struct network_link **link)
{
    uintptr_t key = (uintptr_t)rank + 1;
    if ((*link = map_get(&links_by_rank, key)))
        return 0;
    TRY(map_reserve(&links_by_rank));
    if (!(*link = malloc(sizeof **link)))
        return fail_no_memory();
    **link = (struct network_link){.rank = rank, .next = links};
    links = *link;
    return map_put(&links_by_rank, key, *link);
}

int network_link_to(int rank, struct network_link **link)
{
    TRY(find_link(rank, link));
    if (!(*link)->greeted)
        TRY(send_empty(rank, TAG_GREETING));
    (*link)->greeted = true;
    return 0;
}

int network_link_from(int rank)
{
    struct network_link *link;
    TRY(find_link(rank, &link));
    if (!link->heard && (link->heard = receive_empty(rank, TAG_GREETING)))
        peers_to_outstay++;
    return 0;
}

const struct network_link *network_link_heard(int rank)
{
    struct network_link *link = map_get(&links_by_rank, (uintptr_t)rank + 1);
    if (!link || !link->heard)
        return NULL;
    link->closing = link->closing || receive_empty(rank, TAG_CLOSING);
    return link;
}

int network_take_tags(int32_t *first, int wanted)
{
    static int32_t last, count;
    if (!count) {
        int *bound;
        int found = 0;
        host.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
        count = ((found ? *bound : 32767) - TAG_FIRST_CHUNKS) / 2;
    }
    int run = 0;
    for (int64_t tried = 0; run < wanted; tried++) {
        if (tried == (int64_t)count + wanted)
            return fail(
                MPI_ERR_OTHER,
                "more than %d large sends and partitions are in flight; complete some first",
                count);
        last = (last + 1) % count;
        bool in_use = map_get(&tags_in_use, (uintptr_t)network_tag_in_run(TAG_FIRST_CHUNKS, last));
        run = in_use ? 0 : last == 0 ? 1 : run + 1;
    }
    int32_t start = network_tag_in_run(TAG_FIRST_CHUNKS, last + 1 - wanted);
    for (int index = 0; index < wanted; index++) {
        int error =
            map_put(&tags_in_use, (uintptr_t)network_tag_in_run(start, index), &tags_in_use);
        if (error) {
            network_give_tags(start, index);
            return error;
        }
    }
    *first = start;
    return 0;
}

void network_give_tags(int32_t first, int count)
{
    for (int index = 0; index < count; index++)
        map_remove(&tags_in_use, (uintptr_t)network_tag_in_run(first, index));
}

void network_notify(const struct offer *offer)
{
    if (offer->synchronous)
        (void)send_empty(offer->sender, offer->tag + 1);
}

unsigned network_count_notified(int rank, int32_t tag)
{
    unsigned count = 0;
    while (receive_empty(rank, tag + 1))
        count++;
    return count;
}

/* Returns whether there was anything. */
static bool discard_one(void)
{
    int found = 0;
    MPI_Status status;
    struct block block;
    host.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.world, &found, &status);
    if (!found || pool_take(NULL, (size_t)status_bytes(&status) + 1, &block) != 0)
        return false;
    host.Recv(block.spot.at, (int)status_bytes(&status), MPI_BYTE, status.MPI_SOURCE,
              status.MPI_TAG, job.world, MPI_STATUS_IGNORE);
    pool_give(&block, 0);
    peers_to_outstay += (status.MPI_TAG == TAG_GREETING) - (status.MPI_TAG == TAG_LEAVE);
    return true;
}

void network_discard(void)
{
    discard_one();
}

static void tell_the_greeted(int tag)
{
    for (const struct network_link *link = links; link; link = link->next)
        if (link->greeted)
            (void)send_empty(link->rank, tag);
}

void network_close(void)
{
    tell_the_greeted(TAG_CLOSING);
}

void network_finish(void)
{
    tell_the_greeted(TAG_LEAVE);
    for (unsigned turns = 0; discard_one() || peers_to_outstay > 0 || empty_sends;
         progress_turn(&turns))
        reap_empty_sends();
    map_clear(&links_by_rank, free);
    links = NULL;
}
