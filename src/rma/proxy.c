#include "rma/proxy.h"

#include <assert.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/error.h"
#include "core/job.h"
#include "core/sizes.h"
#include "datatype/footprint.h"
#include "staging/shared.h"

enum {
    MOST_ROWS = 120,
    DATA_BYTES = 60 << 10,
    STACK_BYTES = 1 << 20
};

/* An origin takes a free desk, and then asks as often as it needs. The thread only answers. */
enum desk_state {
    DESK_FREE,
    DESK_TAKEN,
    DESK_ASKED,
    DESK_FAILED, /* and still taken */
    DESK_CLOSED
};

struct proxy_desk {
    atomic_uint state;
    enum direction direction;
    size_t count, bytes;
    struct rows rows[MOST_ROWS]; /* Their displacements are the owner's addresses. */
    char data[DATA_BYTES];       /* their packed bytes */
};

static_assert(sizeof(struct proxy_desk) <= SHARED_LARGEST_RECORD, "a desk is one record");

/* Under the job lock. The block is never given back, so that a late origin finds the desk closed.
 */
static struct shared_block own_desk;
static pthread_t thread;

static int copy_rows(struct stream *stream, enum direction direction, struct rows rows, char *data)
{
    struct spot device = {(char *)rows.displacement, PLACE_DEVICE}, packed = {data, PLACE_PAGEABLE};
    bool packs = direction == PACK;
    size_t pitch = (size_t)rows.pitch;
    if (rows.count > 1 && rows.pitch >= (ptrdiff_t)rows.bytes &&
        (packs
             ? stream_copy_rows(stream, packed, rows.bytes, device, pitch, rows.bytes, rows.count)
             : stream_copy_rows(stream, device, pitch, packed, rows.bytes, rows.bytes, rows.count)))
        return 0;
    for (size_t row = 0; row < rows.count; row++, device.at += rows.pitch, packed.at += rows.bytes)
        TRY(stream_copy(stream, packs ? packed : device, packs ? device : packed, rows.bytes));
    return 0;
}

/* Downloads use the stream of uploads too, since that never waits for the program's work. */
static bool answer(struct proxy_desk *desk)
{
    struct memory memory;
    if (memory_query((void *)desk->rows[0].displacement, &memory) || memory.kind != MEMORY_DEVICE)
        return false;
    struct stream *stream = &memory.context->streams[STREAM_UP];
    char *data = desk->data;
    int error = 0;
    for (const struct rows *rows = desk->rows; rows < desk->rows + desk->count && !error; rows++) {
        error = copy_rows(stream, desk->direction, *rows, data);
        data += rows->count * rows->bytes;
    }
    return error_first(error, stream_wait(stream)) == 0;
}

static void *serve(void *argument)
{
    struct proxy_desk *desk = argument;
    context_forbid_stalls(true);
    for (unsigned state; (state = desk->state) != DESK_CLOSED;) {
        if (state == DESK_ASKED)
            desk->state = answer(desk) ? DESK_TAKEN : DESK_FAILED;
        else
            syscall(SYS_futex, &desk->state, FUTEX_WAIT, state, NULL, NULL, 0);
    }
    return NULL;
}

static void wake(struct proxy_desk *desk)
{
    syscall(SYS_futex, &desk->state, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* False if it is closed. */
static bool take(struct proxy_desk *desk, enum desk_state next)
{
    for (unsigned turns = 0;; job_relax(&turns)) {
        unsigned state = DESK_FREE;
        if (atomic_compare_exchange_strong(&desk->state, &state, next))
            return true;
        if (state == DESK_CLOSED)
            return false;
    }
}

static void stop(void)
{
    struct proxy_desk *desk = (struct proxy_desk *)own_desk.at;
    take(desk, DESK_CLOSED);
    wake(desk);
    pthread_join(thread, NULL);
    own_desk = (struct shared_block){0};
}

uint64_t proxy_offer(void)
{
    job_lock();
    if (!own_desk.at && shared_take(sizeof(struct proxy_desk), &own_desk)) {
        ((struct proxy_desk *)own_desk.at)->state = DESK_FREE;
        if (job_spawn(&thread, STACK_BYTES, serve, own_desk.at) == 0)
            job_on_finalize(stop);
        else
            shared_give(&own_desk);
    }
    uint64_t name = own_desk.at ? shared_name(own_desk.at) : 0;
    job_unlock();
    return name;
}

/* Has the rows on the desk copied, and passes their packed bytes. */
static int ask(struct proxy_desk *desk, char **packed)
{
    if (desk->direction == UNPACK)
        memcpy(desk->data, *packed, desk->bytes);
    desk->state = DESK_ASKED;
    wake(desk);
    for (unsigned turns = 0; desk->state == DESK_ASKED;)
        job_relax(&turns);
    if (desk->state == DESK_FAILED)
        return fail(MPI_ERR_OTHER, "target_rank: that rank could not copy its attached memory for "
                                   "this one; check that it is not freed, and that rank's GPU");
    if (desk->direction == PACK)
        memcpy(*packed, desk->data, desk->bytes);
    *packed += desk->bytes;
    desk->count = desk->bytes = 0;
    return 0;
}

/* Takes the first of the rows that `room` bytes can hold, or else a part of the first. `*done`
 * counts the bytes that earlier calls have taken of that one. */
static struct rows cut(struct rows *rows, size_t *done, size_t room)
{
    struct rows part = *rows;
    if (*done || rows->bytes > room) {
        part = (struct rows){rows->displacement + (ptrdiff_t)*done,
                             smaller(rows->bytes - *done, room), 1, 0};
        *done = (*done + part.bytes) % rows->bytes;
    } else {
        part.count = smaller(rows->count, room / rows->bytes);
    }
    if (!*done) {
        rows->count -= part.count;
        rows->displacement += (ptrdiff_t)part.count * rows->pitch;
    }
    return part;
}

static int copy_at_desk(struct proxy_desk *desk, const struct view *remote, size_t offset,
                        size_t left, char *packed)
{
    struct footprint footprint;
    struct rows rows;
    TRY(footprint_find(remote->type, remote->count, &footprint));
    struct cursor cursor = cursor_at(footprint.cursor.layout, footprint.cursor.root, offset, left);
    while (left && cursor_next(&cursor, &rows)) {
        rows.displacement += (ptrdiff_t)remote->base;
        for (size_t done = 0; left && rows.count;) {
            struct rows part = cut(&rows, &done, smaller(left, DATA_BYTES - desk->bytes));
            desk->rows[desk->count++] = part;
            desk->bytes += part.count * part.bytes;
            left -= part.count * part.bytes;
            if (!left || desk->count == MOST_ROWS || desk->bytes == DATA_BYTES)
                TRY(ask(desk, &packed));
        }
    }
    return 0;
}

int proxy_copy(struct proxy_desk *desk, enum direction direction, const struct view *remote,
               size_t offset, size_t bytes, char *packed)
{
    if (!bytes)
        return 0;
    if (!take(desk, DESK_TAKEN))
        return fail(MPI_ERR_WIN, "target_rank: that rank has called MPI_Finalize; free the window "
                                 "on every rank first");
    desk->direction = direction;
    desk->count = desk->bytes = 0;
    int error = copy_at_desk(desk, remote, offset, bytes, packed);
    desk->state = DESK_FREE;
    return error;
}
