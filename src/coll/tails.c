#include "coll/tails.h"

#include "coll/slices.h"
#include "pipeline/progress.h"

#define SHORTEST_PIECE ((size_t)256 << 10)
#define WINDOW 6

/* A head that ends in it must be copied to be changed, and few numbers end so. */
#define GUARD 0x83

/* A chunk's notes. */
struct piece {
    struct tail *tail;
    size_t offset;       /* in the block */
    MPI_Request request; /* of a receive */
};

static int notice_tag(const struct tails *tails, const struct tail *tail)
{
    return tails->tag + tail->tag;
}

static int piece_tag(const struct tails *tails, const struct piece *piece)
{
    return notice_tag(tails, piece->tail) + 1;
}

static size_t piece_bytes(void)
{
    return larger(settings.chunk_size / 4, smaller(SHORTEST_PIECE, settings.chunk_size));
}

static size_t count_pieces(const struct tails *tails, size_t block_bytes)
{
    size_t bytes = block_bytes - smaller(block_bytes, tails->head_bytes);
    return (bytes + piece_bytes() - 1) / piece_bytes();
}

/* How much of a piece lies within a block of this length. */
static size_t bytes_within(const struct piece *piece, size_t block_bytes)
{
    return smaller(piece_bytes(), block_bytes - smaller(block_bytes, piece->offset));
}

static const struct exchange_block *block_of(const struct tails *tails, enum half half,
                                             const struct tail *tail)
{
    return &(half == SENDING ? tails->x->send : tails->x->recv).list[tail->block];
}

/* Where the block begins, if the host MPI may have the program's own memory. */
static char *plain_memory(const struct tails *tails, const struct exchange_block *block)
{
    const struct view *view = block->view;
    return view && !view_on_device(view) && view->contiguous && !tails->x->overlaps
               ? view->contiguous + block->offset
               : NULL;
}

static void note_error(const struct tails *tails, int error)
{
    error_keep(tails->x->origin, &tails->x->error, error);
}

static struct piece *piece_of(const struct chunk *chunk)
{
    return (struct piece *)chunk->notes.spot.at;
}

static struct piece *cut_piece(struct tails *tails, enum half half, const struct chunk *chunk)
{
    struct tail_lane *lane = &tails->lanes[half];
    struct tail *tail;
    do {
        tail = &lane->list[lane->cutting];
        lane->cutting = (lane->cutting + 1) % lane->count;
    } while (tail->pieces_cut == tail->pieces);
    size_t offset = tails->head_bytes + tail->pieces_cut++ * piece_bytes();
    *piece_of(chunk) = (struct piece){tail, offset, MPI_REQUEST_NULL};
    return piece_of(chunk);
}

/* Between the block and the chunk's bounce buffer. */
static int copy_piece(const struct tails *tails, enum half half, struct chunk *chunk, size_t bytes)
{
    const struct exchange_block *block = block_of(tails, half, piece_of(chunk)->tail);
    struct exchange_block part = {block->view, block->offset + piece_of(chunk)->offset, bytes};
    struct stream *stream = tails->lanes[half].chunks.plan.streams[0];
    struct spot spot = (half == SENDING ? chunk->out : chunk->in).spot;
    return exchange_end_copies(chunk, stream,
                               exchange_copy_block(part, half == SENDING, spot, stream));
}

static int download(void *user, struct chunk *chunk)
{
    struct tails *tails = user;
    const struct piece *piece = cut_piece(tails, SENDING, chunk);
    const struct exchange_block *block = block_of(tails, SENDING, piece->tail);
    if (!block->view || tails->lost_input || plain_memory(tails, block))
        return 0;
    int error = copy_piece(tails, SENDING, chunk, bytes_within(piece, block->bytes));
    note_error(tails, error);
    tails->lost_input = error != 0;
    return 0;
}

static bool has_announced(const struct tails *tails)
{
    return chunks_have_begun(&tails->x->chunks, EXCHANGE_HOST_CALL);
}

/* An empty piece says that some of the block is false. */
static int send_piece(void *user, struct chunk *chunk)
{
    struct tails *tails = user;
    const struct piece *piece = piece_of(chunk);
    const struct exchange_block *block = block_of(tails, SENDING, piece->tail);
    if (!has_announced(tails))
        return CHUNK_NOT_YET;
    tails->lost_input = tails->lost_input || tails->lanes[SENDING].chunks.error;
    char *plain = plain_memory(tails, block);
    int bytes = tails->lost_input ? 0 : (int)bytes_within(piece, block->bytes);
    tails->lanes[SENDING].posted++;
    int result =
        host.Isend(plain ? plain + piece->offset : chunk->out.spot.at, bytes, MPI_BYTE,
                   piece->tail->rank, piece_tag(tails, piece), tails->comm, &chunk->request);
    if (result)
        chunk->request = MPI_REQUEST_NULL;
    return chunks_host_error(result);
}

static bool is_noticed(const struct tails *tails, const struct tail *tail)
{
    return tail < tails->lanes[RECEIVING].list + tails->lanes[RECEIVING].noticed;
}

/* Until the notice has come, a block is taken to fill its room. A bounce buffer has room for any
 * piece, since Open MPI writes past a receive that it truncates. */
static int post_receive(void *user, struct chunk *chunk)
{
    struct tails *tails = user;
    struct piece *piece = cut_piece(tails, RECEIVING, chunk);
    const struct exchange_block *block = block_of(tails, RECEIVING, piece->tail);
    char *plain = plain_memory(tails, block);
    char *at = plain ? plain + piece->offset : chunk->in.spot.at;
    size_t room = bytes_within(piece, block->bytes);
    size_t bytes =
        is_noticed(tails, piece->tail) ? bytes_within(piece, piece->tail->notice.bytes) : room;
    if (bytes == 0)
        return 0;
    if (!plain) {
        bytes = piece_bytes();
    } else if (bytes > room) {
        if (!tails->sink.spot.at)
            TRY(pool_take(NULL, piece_bytes(), &tails->sink));
        at = tails->sink.spot.at;
    }
    int result = host.Irecv(at, (int)bytes, MPI_BYTE, piece->tail->rank, piece_tag(tails, piece),
                            tails->comm, &piece->request);
    if (result)
        piece->request = MPI_REQUEST_NULL;
    return chunks_host_error(result);
}

/* In place, a piece replaces the one of the same number that goes the other way. */
static bool may_overwrite(const struct tails *tails, const struct chunk *chunk)
{
    const struct tail_lane *sends = &tails->lanes[SENDING];
    return !tails->in_place || sends->posted > chunk->index ||
           sends->posted == sends->chunks.plan.end;
}

static int upload(void *user, struct chunk *chunk)
{
    struct tails *tails = user;
    struct piece *piece = piece_of(chunk);
    const struct exchange_block *block = block_of(tails, RECEIVING, piece->tail);
    if (piece->request == MPI_REQUEST_NULL)
        return 0;
    if (!is_noticed(tails, piece->tail) || !may_overwrite(tails, chunk))
        return CHUNK_NOT_YET;
    size_t bytes = bytes_within(piece, piece->tail->notice.bytes);
    if (bytes == 0) {
        host.Cancel(&piece->request);
        return chunks_host_error(host.Wait(&piece->request, MPI_STATUS_IGNORE));
    }
    int done = 0, count = 0;
    TRY(chunks_host_error(progress_test(&piece->request, &done, &chunk->status)));
    if (!done)
        return CHUNK_NOT_YET;
    host.Get_count(&chunk->status, MPI_BYTE, &count);
    if ((size_t)count != bytes)
        tails->peer_lost_input = true;
    else if (block->view && !plain_memory(tails, block) && !tails->x->error &&
             !tails->lanes[RECEIVING].chunks.error)
        note_error(tails, copy_piece(tails, RECEIVING, chunk, bytes));
    return 0;
}

static void open_lane(struct tails *tails, enum half half, const struct exchange_side *side)
{
    static const struct chunk_stage stages[HALVES][3] = {
        [SENDING] = {{download, .despite_error = true},
                     {send_piece, .calls_host = true, .despite_error = true}},
        [RECEIVING] = {{post_receive, .calls_host = true, .despite_error = true},
                       {upload, .calls_host = true, .despite_error = true}}};
    struct tail_lane *lane = &tails->lanes[half];
    struct chunk_plan plan = {stages[half], tails, .step = 1, .origin = tails->x->origin,
                              .note_bytes = sizeof(struct piece)};
    struct chunk_buffer *bounce = half == SENDING ? &plan.out : &plan.in;
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++) {
        const struct exchange_block *block = block_of(tails, half, tail);
        *tail = (struct tail){tail->block,
                              tail->rank,
                              tail->tag,
                              .pieces = count_pieces(tails, block->bytes),
                              .notice = {block->bytes, tails->call_number},
                              .notice_request = MPI_REQUEST_NULL};
        plan.end += tail->pieces;
        if (!plain_memory(tails, block))
            bounce->bytes = piece_bytes();
    }
    if (side->view && view_on_device(side->view)) {
        bounce->context = side->view->memory.context;
        plan.streams[0] = &bounce->context->streams[half == SENDING ? STREAM_DOWN : STREAM_UP];
    }
    plan.window = bounce->bytes ? WINDOW : CHUNKS_UNLIMITED;
    *lane = (struct tail_lane){lane->list, lane->count, .has_peers = lane->has_peers};
    chunks_open(&lane->chunks, &plan);
}

void tails_open(struct tails *tails, struct exchange *x)
{
    tails->x = x;
    tails->has_begun = tails->lost_input = tails->peer_lost_input = false;
    open_lane(tails, SENDING, &x->send);
    open_lane(tails, RECEIVING, &x->recv);
}

static void post_notices(struct tails *tails, enum half half)
{
    struct tail_lane *lane = &tails->lanes[half];
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++) {
        int tag = notice_tag(tails, tail);
        int result = half == SENDING
                         ? host.Isend(&tail->notice, sizeof tail->notice, MPI_BYTE, tail->rank, tag,
                                      tails->comm, &tail->notice_request)
                         : host.Irecv(&tail->notice, sizeof tail->notice, MPI_BYTE, tail->rank, tag,
                                      tails->comm, &tail->notice_request);
        if (result)
            tail->notice_request = MPI_REQUEST_NULL;
        note_error(tails, chunks_host_error(result));
    }
}

bool tails_can_send_as_is(const struct tails *tails, const struct exchange_side *send)
{
    const struct tail_lane *lane = &tails->lanes[SENDING];
    for (const struct tail *tail = lane->list; tail < lane->list + lane->count; tail++) {
        const struct exchange_block *block = &send->list[tail->block];
        if ((unsigned char)block->view->contiguous[block->offset + tails->head_bytes - 1] == GUARD)
            return false;
    }
    return true;
}

static unsigned char *last_of_head(const struct tails *tails, const struct tail *tail, char *heads,
                                   const int *offsets)
{
    return (unsigned char *)heads + offsets[tail->block] + tails->head_bytes - 1;
}

/* Several tails may have one block, so all notices come before any change. */
void tails_announce(struct tails *tails, char *heads, const int *offsets)
{
    struct tail_lane *lane = &tails->lanes[SENDING];
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++) {
        tail->notice.last_of_head = *last_of_head(tails, tail, heads, offsets);
        tail->notice.head_is_false = tails->x->lost_input;
    }
    post_notices(tails, SENDING);
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++)
        if (tail->notice.last_of_head == GUARD && !tails->x->send.direct)
            *last_of_head(tails, tail, heads, offsets) = GUARD ^ 1;
}

/* In place, the heads are still to be sent; and a block has no room to spare. */
void tails_guard(struct tails *tails, char *heads, const int *offsets)
{
    struct tail_lane *lane = &tails->lanes[RECEIVING];
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++) {
        tail->guard = last_of_head(tails, tail, heads, offsets);
        tail->under_guard = *tail->guard;
        if (!tails->x->in_place)
            *tail->guard = GUARD;
    }
}

/* What a sender has beyond the room is received all the same, so that the sender can finish. */
static void heed_notice(struct tails *tails, struct tail *tail)
{
    struct tail_lane *lane = &tails->lanes[RECEIVING];
    size_t room = block_of(tails, RECEIVING, tail)->bytes;
    if (tail->notice.call_number != tails->call_number)
        note_error(tails,
                   fail(MPI_ERR_OTHER, "comm: a block of an earlier call has arrived, for "
                                       "which that call had no room; make the counts match"));
    tails->peer_lost_input = tails->peer_lost_input || tail->notice.head_is_false;
    if (tail->notice.bytes <= room)
        return;
    note_error(tails, fail(MPI_ERR_TRUNCATE,
                           "recvbuf: a block of %zu bytes was sent where there is room for %zu; "
                           "make the counts match",
                           (size_t)tail->notice.bytes, room));
    size_t pieces = count_pieces(tails, tail->notice.bytes);
    lane->chunks.plan.end += pieces - tail->pieces;
    tail->pieces = pieces;
}

static bool test_notice(struct tails *tails, struct tail *tail)
{
    int done = 1, cancelled = 0, result;
    if (tail->guard_is_intact && tail->notice_request != MPI_REQUEST_NULL) {
        MPI_Status status;
        host.Cancel(&tail->notice_request);
        if ((result = host.Wait(&tail->notice_request, &status)) == MPI_SUCCESS)
            host.Test_cancelled(&status, &cancelled);
    } else {
        result = progress_test(&tail->notice_request, &done, MPI_STATUS_IGNORE);
    }
    if (cancelled) {
        tail->notice.bytes = 0;
        tail->notice.last_of_head = tail->under_guard;
    }
    note_error(tails, chunks_host_error(result));
    return done || result != MPI_SUCCESS;
}

static bool advance_notices(struct tails *tails, enum half half)
{
    struct tail_lane *lane = &tails->lanes[half];
    for (; lane->noticed < lane->count && test_notice(tails, &lane->list[lane->noticed]);
         lane->noticed++)
        if (half == RECEIVING)
            heed_notice(tails, &lane->list[lane->noticed]);
    return lane->noticed == lane->count;
}

bool tails_unguard(struct tails *tails)
{
    struct tail_lane *lane = &tails->lanes[RECEIVING];
    for (struct tail *tail = lane->list + lane->noticed; tail < lane->list + lane->count; tail++)
        tail->guard_is_intact = *tail->guard == GUARD;
    if (!advance_notices(tails, RECEIVING))
        return false;
    for (struct tail *tail = lane->list; tail < lane->list + lane->count; tail++)
        *tail->guard = (unsigned char)tail->notice.last_of_head;
    return true;
}

static bool advance_lane(struct tails *tails, enum half half)
{
    bool all_are_noticed =
        (half == RECEIVING || has_announced(tails)) && advance_notices(tails, half);
    return chunks_advance(&tails->lanes[half].chunks) && all_are_noticed;
}

bool tails_advance(struct tails *tails)
{
    if (!tails->has_begun) {
        tails->has_begun = true;
        post_notices(tails, RECEIVING);
    }
    bool has_sent = advance_lane(tails, SENDING);
    return advance_lane(tails, RECEIVING) && has_sent;
}

bool tails_are_posted(const struct tails *tails)
{
    return chunks_have_begun(&tails->lanes[SENDING].chunks, 1) &&
           chunks_have_begun(&tails->lanes[RECEIVING].chunks, 0);
}

bool tails_spill(struct tails *tails)
{
    bool of_sends = chunks_spill_rest(&tails->lanes[SENDING].chunks);
    return chunks_spill_rest(&tails->lanes[RECEIVING].chunks) || of_sends;
}

int tails_close(struct tails *tails)
{
    pool_give(&tails->sink, piece_bytes());
    return error_first(chunks_close(&tails->lanes[SENDING].chunks),
                       chunks_close(&tails->lanes[RECEIVING].chunks));
}
