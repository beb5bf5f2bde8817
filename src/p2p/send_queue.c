#include "p2p/send_queue.h"

#include "core/job.h"
#include "core/map.h"

atomic_uint send_queue_length;

static TAILQ_HEAD(, send_place) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct map last_by_key;

/* Two destinations with one key would only keep an order that they need not. */
static uintptr_t key_of(MPI_Comm comm, int rank)
{
    return (MAP_KEY(comm) * UINT64_C(0x9e3779b97f4a7c15) + (unsigned)rank) * 2 + 1;
}

bool send_queue_holds(MPI_Comm comm, int rank)
{
    return map_get(&last_by_key, key_of(comm, rank)) != NULL;
}

int send_queue_join(struct send_place *place, MPI_Comm comm, int rank)
{
    place->key = key_of(comm, rank);
    place->ahead = map_get(&last_by_key, place->key);
    place->behind = NULL;
    TRY(map_put(&last_by_key, place->key, place));
    if (place->ahead)
        place->ahead->behind = place;
    TAILQ_INSERT_TAIL(&queue, place, link);
    send_queue_length++;
    return 0;
}

void send_queue_leave(struct send_place *place)
{
    if (place->ahead)
        place->ahead->behind = place->behind;
    if (place->behind)
        place->behind->ahead = place->ahead;
    else if (place->ahead)
        map_probe(&last_by_key, place->key)->value = place->ahead;
    else
        map_remove(&last_by_key, place->key);
    TAILQ_REMOVE(&queue, place, link);
    send_queue_length--;
}

void send_queue_hurry(void)
{
    bool stuck = false;
    for (unsigned turns = 0; send_queue_length && !stuck; job_relax(&turns)) {
        job_lock();
        struct send_place *first = TAILQ_FIRST(&queue);
        if (first)
            engine_advance(first->operation);
        stuck = first && first == TAILQ_FIRST(&queue) &&
                (!mark_passed(first->user_work) || first->operation->advancing_on);
        job_unlock();
    }
}
