#include "topology/communicator.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"

static struct map records;                                   /* by handle; under the job lock */
static _Thread_local struct communicator *records_of_thread; /* those that are `of_threads` */
_Atomic(struct communicator *) communicators_ended;

atomic_ulong communicator_removals = 1;
_Thread_local struct last_found communicator_last;

static void destroy(struct communicator *record)
{
    for (int kind = 0; kind < ATTACHMENT_KINDS; kind++)
        if (record->attachments[kind])
            record->attachments[kind]->release(record->attachments[kind]);
    map_clear(&record->peers, NULL);
    free(record->sources.ranks);
    free(record);
}

static void queue_for_reaping(struct communicator *record)
{
    record->next_ended = communicators_ended;
    communicators_ended = record;
}

static struct communicator **link_in_thread(MPI_Comm handle)
{
    struct communicator **link = &records_of_thread;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next_of_thread;
    return link;
}

/* Hold the job lock. */
static void retire(struct communicator *record)
{
    struct communicator **link = link_in_thread(record->handle);
    if (*link == record)
        *link = record->next_of_thread;
    if (map_get(&records, MAP_KEY(record->handle)) == record)
        map_remove(&records, MAP_KEY(record->handle));
    communicator_removals++;
    record->freed = true;
    if (!record->references)
        queue_for_reaping(record);
}

static struct communicator *take_ended(void)
{
    job_lock();
    struct communicator *record = communicators_ended;
    if (record)
        communicators_ended = record->next_ended;
    job_unlock();
    return record;
}

void communicator_reap_ended(void)
{
    for (struct communicator *record; (record = take_ended());) {
        if (record->keeper != MPI_REQUEST_NULL)
            host.Request_free(&record->keeper);
        destroy(record);
    }
}

static void retire_at_finalize(void *record)
{
    ((struct communicator *)record)->freed = true;
    if (!((struct communicator *)record)->references)
        queue_for_reaping(record);
}

static void finish(void)
{
    communicator_reap();
    job_lock();
    map_clear(&records, retire_at_finalize);
    communicator_removals++;
    job_unlock();
    communicator_reap();
}

void communicator_start(void)
{
    job_on_finalize(finish);
}

static int measure(struct communicator *record)
{
    int inter;
    /* The receive of a message that the host MPI matched names no communicator. */
    if (record->handle == MPI_COMM_NULL)
        return 0;
    TRY(host.Comm_rank(record->handle, &record->rank));
    TRY(host.Comm_size(record->handle, &record->size));
    TRY(host.Comm_test_inter(record->handle, &inter));
    record->inter = inter;
    record->peer_count = record->size;
    return inter ? host.Comm_remote_size(record->handle, &record->peer_count) : 0;
}

/* Hold the job lock. */
static int add(const struct communicator *measured, struct communicator **record)
{
    TRY(map_reserve(&records));
    if (!(*record = malloc(sizeof **record)))
        return fail(MPI_ERR_NO_MEM, "comm: no host memory for its record");
    **record = *measured;
    if (measured->is_apart || !job.agreed) {
        (*record)->is_apart = true;
        (*record)->in_world = (*record)->on_node = ANSWER_NO;
    }
    return map_put(&records, MAP_KEY(measured->handle), *record);
}

struct communicator *communicator_look_up(MPI_Comm handle)
{
    job_lock();
    struct communicator *record = *link_in_thread(handle);
    if (!record)
        record = map_get(&records, MAP_KEY(handle));
    communicator_last.removals = record ? communicator_removals : 0;
    job_unlock();
    communicator_last.handle = handle;
    return communicator_last.record = record;
}

int communicator_get(MPI_Comm handle, struct communicator **communicator)
{
    if ((*communicator = communicator_find(handle)))
        return 0;
    struct communicator measured = {.handle = handle, .keeper = MPI_REQUEST_NULL};
    TRY(measure(&measured));
    job_lock();
    *communicator = map_get(&records, MAP_KEY(handle));
    int error = *communicator ? 0 : add(&measured, communicator);
    job_unlock();
    return error;
}

void communicator_share(struct communicator *communicator)
{
    job_lock();
    communicator->references++;
    job_unlock();
}

int communicator_hold(MPI_Comm handle, struct communicator **communicator)
{
    TRY(communicator_get(handle, communicator));
    communicator_share(*communicator);
    return 0;
}

void communicator_release(struct communicator *communicator)
{
    if (!communicator)
        return;
    job_lock();
    if (--communicator->references == 0 && communicator->freed)
        queue_for_reaping(communicator);
    job_unlock();
}

/* No group describes the ranks, so all are treated as outsiders, who get whole messages. */
int communicator_join_as_thread(MPI_Comm handle)
{
    struct communicator *record = malloc(sizeof *record);
    if (!record)
        return fail(MPI_ERR_NO_MEM, "comm: no host memory for its record");
    *record = (struct communicator){.handle = handle,
                                    .of_threads = true,
                                    .is_apart = true,
                                    .keeper = MPI_REQUEST_NULL,
                                    .next_of_thread = records_of_thread,
                                    .in_world = ANSWER_NO,
                                    .on_node = ANSWER_NO};
    host.Comm_rank(handle, &record->rank);
    host.Comm_size(handle, &record->size);
    record->peer_count = record->size;
    records_of_thread = record;
    communicator_last.removals = 0;
    return 0;
}

void communicator_leave_as_thread(MPI_Comm handle)
{
    struct communicator *record = *link_in_thread(handle);
    job_lock();
    if (record)
        retire(record);
    job_unlock();
    communicator_reap();
}

int communicator_create(MPI_Comm handle, MPI_Comm parent, bool like_parent,
                        struct communicator **communicator)
{
    struct communicator measured = {.handle = handle, .keeper = MPI_REQUEST_NULL};
    struct communicator *from = NULL;
    job_lock();
    struct communicator *stale = map_get(&records, MAP_KEY(handle));
    if (stale)
        retire(stale);
    job_unlock();

    if (parent != MPI_COMM_NULL)
        TRY(communicator_get(parent, &from));
    if (from && from->of_threads) {
        TRY(communicator_join_as_thread(handle));
        return communicator_get(handle, communicator);
    }
    if (from && communicator_is_in_world(from))
        measured.in_world = ANSWER_YES;
    if (from && like_parent) {
        measured.rank = from->rank;
        measured.size = from->size;
        measured.inter = from->inter;
        measured.peer_count = from->peer_count;
        measured.is_apart = from->is_apart;
        measured.in_world = from->in_world;
        measured.on_node = communicator_is_on_node(from) ? ANSWER_YES : ANSWER_NO;
    } else {
        TRY(measure(&measured));
    }
    job_lock();
    int error = add(&measured, communicator);
    job_unlock();
    return error;
}

/* The record stays in the map during the host's call, for the program's delete callbacks. A
 * disconnect waits for the communicator's requests, so it gets no keeper. */
int communicator_free(MPI_Comm *handle, bool disconnect)
{
    int (*end)(MPI_Comm *) = disconnect ? host.Comm_disconnect : host.Comm_free;
    struct communicator *record;
    if (!handle || *handle == MPI_COMM_NULL || *handle == MPI_COMM_WORLD ||
        *handle == MPI_COMM_SELF)
        return end(handle);
    TRY(communicator_hold(*handle, &record));
    job_lock();
    if (record->references > 1 && !disconnect && record->keeper == MPI_REQUEST_NULL)
        host.Recv_init(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, *handle, &record->keeper);
    job_unlock();

    int result = end(handle);
    job_lock();
    if (result == MPI_SUCCESS && !record->freed)
        retire(record);
    if (result == MPI_SUCCESS && record->keeper == MPI_REQUEST_NULL)
        record->handle = MPI_COMM_NULL;
    job_unlock();
    communicator_release(record);
    communicator_reap();
    return result;
}

/* This is quadratic in Open MPI, so it is for groups no larger than a node, and for a communicator
 * that was made behind gpumpi's back. */
static bool lies_within(const struct communicator *record, MPI_Comm outer)
{
    int rank = 0;
    while (rank < record->size && peer_translate(record->handle, rank, outer) >= 0)
        rank++;
    return rank == record->size;
}

/* A process outside the world may lack gpumpi, so it gets no message and is asked for none. The
 * send is synchronous, so that none of the program's can overtake it. */
static int pass_word(const struct communicator *record, int distance, int *has_outsider)
{
    int to = (int)(((long)record->rank + distance) % record->size);
    int from = (int)(((long)record->rank + record->size - distance) % record->size), heard = true;
    MPI_Request request = MPI_REQUEST_NULL;
    if (peer_translate(record->handle, to, job.world) >= 0)
        TRY(host.Issend(has_outsider, 1, MPI_INT, to, 0, record->handle, &request));
    if (peer_translate(record->handle, from, job.world) >= 0)
        TRY(host.Recv(&heard, 1, MPI_INT, from, 0, record->handle, MPI_STATUS_IGNORE));
    TRY(host.Wait(&request, MPI_STATUS_IGNORE));
    *has_outsider = *has_outsider || heard;
    return 0;
}

int communicator_look_for_outsiders(struct communicator *record)
{
    int has_outsider = false;
    if (!job.agreed || record->inter || record->in_world != ANSWER_UNKNOWN)
        return 0;
    for (long distance = 1; distance < record->size; distance *= 2)
        TRY(pass_word(record, (int)distance, &has_outsider));
    record->in_world = has_outsider ? ANSWER_NO : ANSWER_YES;
    return 0;
}

bool communicator_is_in_world(struct communicator *record)
{
    if (!job.agreed || record->inter)
        return false;
    if (record->in_world == ANSWER_UNKNOWN)
        record->in_world = record->handle == MPI_COMM_WORLD || lies_within(record, job.world)
                               ? ANSWER_YES
                               : ANSWER_NO;
    return record->in_world == ANSWER_YES;
}

bool communicator_is_on_node(struct communicator *record)
{
    if (!job.agreed || record->inter || record->size > job.node_size)
        return false;
    if (record->on_node == ANSWER_UNKNOWN)
        record->on_node = lies_within(record, job.node) ? ANSWER_YES : ANSWER_NO;
    return record->on_node == ANSWER_YES;
}

int communicator_peer(struct communicator *communicator, int rank, struct peer **peer)
{
    uintptr_t key = (uintptr_t)rank + 1;
    if ((*peer = map_get(&communicator->peers, key)) || communicator->is_apart)
        return 0;
    TRY(peer_of_destination(communicator->handle, rank, peer));
    return *peer ? map_put(&communicator->peers, key, *peer) : 0;
}
