#include "p2p/parcels.h"

#include "core/error.h"
#include "core/map.h"
#include "core/recycler.h"
#include "p2p/handoff.h"
#include "p2p/route.h"
#include "staging/pool.h"

struct parcel {
    STAILQ_ENTRY(parcel) link;
    struct block block;
    size_t bytes;
    struct mark downloaded;
    MPI_Request request;
};

static struct recycler spare_parcels;
static struct map tags_in_use;
static int in_flight; /* parcels and notices of all transfers */

int parcels_take_tag(int32_t *tag)
{
    static int32_t last;
    static int32_t largest;
    if (!largest) {
        int *bound;
        int found = 0;
        host.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
        largest = found ? *bound : 32767;
    }
    if (tags_in_use.count == (size_t)largest)
        return fail(MPI_ERR_OTHER, "more than %d large sends are in flight; complete some first",
                    largest);
    do
        last = last % largest + 1;
    while (map_get(&tags_in_use, (uintptr_t)last));
    TRY(map_put(&tags_in_use, (uintptr_t)last, &tags_in_use));
    *tag = last;
    return 0;
}

void parcels_give_tag(int32_t tag)
{
    map_remove(&tags_in_use, (uintptr_t)tag);
}

void parcels_open(struct parcels *parcels, const struct view *view, const struct offer *offer,
                  int destination, size_t offset)
{
    *parcels = (struct parcels){
        .view = view, .offer = offer, .destination = destination, .next = offset, .window = WINDOW};
    STAILQ_INIT(&parcels->queue);
}

static int check_host(int result)
{
    if (result == MPI_SUCCESS)
        return 0;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    host.Error_string(result, text, &length);
    return fail(MPI_ERR_OTHER, "the host MPI could not send part of the message: %.200s", text);
}

/* A full pool narrows the window, down to one pageable chunk. */
static int take_block(struct parcels *parcels, size_t bytes, struct block *block)
{
    if (!parcels->spilling && pool_take_pinned(parcels->view->memory.context, bytes, block))
        return 0;
    if (parcels->spilling || parcels->count == 0)
        return pool_take(NULL, bytes, block);
    parcels->window = parcels->count;
    return 0;
}

static int download_one(struct parcels *parcels)
{
    const struct view *view = parcels->view;
    struct stream *stream = &view->memory.context->streams[STREAM_DOWN];
    size_t bytes = smaller(parcels->offer->chunk, view->bytes - parcels->next);
    struct block block = {0};
    TRY(take_block(parcels, bytes, &block));
    if (!block.slab)
        return 0;
    struct parcel *parcel = recycler_take(&spare_parcels, sizeof *parcel);
    if (!parcel) {
        pool_give(&block, 0);
        return fail_no_memory();
    }
    *parcel = (struct parcel){.block = block, .bytes = bytes, .request = MPI_REQUEST_NULL};
    STAILQ_INSERT_TAIL(&parcels->queue, parcel, link);
    parcels->count++;
    in_flight++;
    if (!parcels->unsent)
        parcels->unsent = parcel;
    TRY(view_read(view, parcels->next, bytes, block.spot, stream));
    parcels->next += bytes;
    return stream_mark(stream, &parcel->downloaded);
}

/* Synchronous sends, so that a slow receiver holds the window shut however small the chunks are. */
static int post_downloaded(struct parcels *parcels)
{
    for (struct parcel *parcel; (parcel = parcels->unsent); parcels->steps++) {
        TRY(mark_poll(&parcel->downloaded));
        if (!mark_passed(&parcel->downloaded))
            break;
        TRY(check_host(host.Issend(parcel->block.spot.at, (int)parcel->bytes, MPI_BYTE,
                                   parcels->destination, parcels->offer->tag, job.world,
                                   &parcel->request)));
        parcels->unsent = STAILQ_NEXT(parcel, link);
    }
    return 0;
}

static int reap(struct parcels *parcels)
{
    int done = 1;
    int result = MPI_SUCCESS;
    struct parcel *parcel;
    while (!result && (parcel = STAILQ_FIRST(&parcels->queue)) && parcel != parcels->unsent) {
        result = host.Test(&parcel->request, &done, MPI_STATUS_IGNORE);
        if (!done && !result)
            return 0;
        STAILQ_REMOVE_HEAD(&parcels->queue, link);
        pool_give(&parcel->block, parcel->bytes);
        recycler_give(&spare_parcels, parcel);
        parcels->count--;
        in_flight--;
        parcels->steps++;
    }
    if (parcels->aborted && (host.Test(&parcels->notice, &done, MPI_STATUS_IGNORE) || done)) {
        parcels->aborted = false;
        in_flight--;
    }
    return check_host(result);
}

int parcels_advance(struct parcels *parcels)
{
    if (!parcels->view)
        return 0;
    TRY(reap(parcels));
    while (parcels->next < parcels->view->bytes &&
           (parcels->spilling || parcels->count < parcels->window))
        TRY(download_one(parcels));
    return post_downloaded(parcels);
}

void parcels_abort(struct parcels *parcels)
{
    if (parcels_are_posted(parcels))
        return;
    stream_wait(&parcels->view->memory.context->streams[STREAM_DOWN]);
    for (; parcels->unsent; parcels->unsent = STAILQ_NEXT(parcels->unsent, link))
        mark_drop(&parcels->unsent->downloaded);
    parcels->next = parcels->view->bytes;
    parcels->aborted = host.Issend(NULL, 0, MPI_BYTE, parcels->destination, parcels->offer->tag,
                                   job.world, &parcels->notice) == MPI_SUCCESS;
    in_flight += parcels->aborted;
}

bool parcels_any_in_flight(void)
{
    return in_flight > 0;
}

void parcels_discard_one(void)
{
    int found = 0;
    MPI_Status status;
    struct block block;
    host.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.world, &found, &status);
    if (!found || pool_take(NULL, (size_t)status_bytes(&status), &block) != 0)
        return;
    host.Recv(block.spot.at, (int)status_bytes(&status), MPI_BYTE, status.MPI_SOURCE,
              status.MPI_TAG, job.world, MPI_STATUS_IGNORE);
    pool_give(&block, 0);
}
