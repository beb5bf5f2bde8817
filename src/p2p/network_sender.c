#include "p2p/network_sender.h"

#include "core/settings.h"
#include "core/sizes.h"
#include "p2p/handoff.h"
#include "p2p/route.h"
#include "pipeline/progress.h"

/* One window of chunks fills a link, and more only spread over more memory than the caches hold. So
 * a send begins when those before it have half a window left to deliver. A link that stands still
 * may be waiting for a later send, which then gets its turn too. */
#define STILL_LINK_SECONDS 5e-3

enum {
    STAGE_DOWNLOAD,
    STAGE_SEND
};

static int download(void *user, struct chunk *chunk)
{
    struct network_sender *network = user;
    struct stream *stream = network->chunks.plan.streams[0];
    TRY(view_read(network->sender.view, chunk->offset, chunk->bytes, chunk->out.spot, stream));
    return stream_mark(stream, &chunk->mark);
}

/* A synchronous send, so that a slow receiver holds the window shut however small the chunks are.
 * After an error they go empty, which tells the receiver. */
static int send_chunk(void *user, struct chunk *chunk)
{
    struct network_sender *network = user;
    int bytes = network->chunks.error ? 0 : (int)chunk->bytes;
    return chunks_host_error(host.Issend(chunk->out.spot.at, bytes, MPI_BYTE, network->link->rank,
                                         network->offer->tag, job.world, &chunk->request));
}

static int note_delivery(void *user, struct chunk *chunk)
{
    struct network_sender *network = user;
    network->delivered += chunk->bytes;
    network->link->has_answered = true;
    network->link->backlog -= smaller(chunk->bytes, network->link->backlog);
    network->moved_at = network->link->moved_at = job_clock();
    return 0;
}

static void open_chunks(struct network_sender *network, size_t start, size_t buffer_bytes)
{
    static const struct chunk_stage stages[] = {
        {.begin = download},
        {.begin = send_chunk, .calls_host = true, .despite_error = true},
        {.begin = note_delivery, .despite_error = true},
        {0}};
    const struct view *view = network->sender.view;
    struct context *context = view->memory.context;
    chunks_open(
        &network->chunks,
        &(struct chunk_plan){.stages = stages,
                             .user = network,
                             .start = start,
                             .end = view->bytes,
                             .step = network->offer->chunk,
                             .window = P2P_WINDOW,
                             .out = {.bytes = buffer_bytes, .context = context},
                             .streams = {buffer_bytes ? &context->streams[STREAM_DOWN] : NULL},
                             .origin = buffer_bytes ? network->sender.origin : NULL});
}

static void take_turn_if_free(struct network_sender *network, double now)
{
    struct network_link *link = network->link;
    network->moved_at = now;
    if (link->backlog == 0)
        link->moved_at = now;
    if (now - link->moved_at > STILL_LINK_SECONDS)
        link->backlog = 0;
    if (link->backlog > P2P_WINDOW / 2 * settings.chunk_size)
        return;
    link->backlog += network->sender.view->bytes;
    network->flow = CHUNKS_STREAMING;
}

/* Chunks that there was no memory for still go, empty. */
static void send_rest_empty(struct network_sender *network)
{
    int error = chunks_close(&network->chunks);
    open_chunks(network, network->chunks.next, 0);
    if (network->flow == CHUNKS_SPILLING)
        chunks_spill(&network->chunks);
    chunks_fail(&network->chunks, error);
}

static void move_chunks(struct network_sender *network)
{
    struct sender *sender = &network->sender;
    struct chunks *chunks = &network->chunks;
    bool ended = chunks_advance(chunks);
    bool all_cut = chunks->next == sender->view->bytes;
    sender->error = error_first(sender->error, chunks->error);
    if (ended && !all_cut && chunks->plan.out.bytes) {
        send_rest_empty(network);
    } else if (ended) {
        sender->state = SENDER_DONE;
    } else if (all_cut && chunks_have_begun(chunks, STAGE_SEND)) {
        sender->state = SENDER_SPILLED;
    }
    if (sender->state != SENDER_READING)
        sender_set_downloads_later(sender, false);
}

static void advance(struct sender *sender, bool matched)
{
    struct network_sender *network = (struct network_sender *)sender;
    if (sender->state == SENDER_DONE)
        return;
    if (network->flow == CHUNKS_WAITING && matched)
        take_turn_if_free(network, job_clock());
    if (network->flow != CHUNKS_WAITING)
        move_chunks(network);
    double now = job_clock();
    bool downloading =
        network->flow == CHUNKS_STREAMING && chunks_any_before(&network->chunks, STAGE_SEND);
    if (downloading || network->moved_at == 0 || matched != network->matched)
        network->moved_at = now;
    network->matched = matched;
    sender->stalled_for = now - network->moved_at;
}

/* Even a receiver that has taken chunks needs its program's calls to take more. */
static enum receiver_state receiver_of(struct sender *sender)
{
    struct network_sender *network = (struct network_sender *)sender;
    if (sender->state == SENDER_DONE)
        return RECEIVER_GONE;
    if (network->delivered)
        return RECEIVER_POSTED;
    if (network->offer->synchronous && progress_may_call_host())
        network->notices += network_count_notified(network->link->rank, network->offer->tag);
    return network->notices % 2 ? RECEIVER_PROBED : RECEIVER_ABSENT;
}

static void spill(struct sender *sender)
{
    struct network_sender *network = (struct network_sender *)sender;
    if (sender->state != SENDER_READING || network->flow == CHUNKS_SPILLING)
        return;
    network->flow = CHUNKS_SPILLING;
    move_chunks(network);
    if (network->chunks.next == sender->view->bytes)
        return;
    report_fallback(FALLBACK_SPILL);
    chunks_spill(&network->chunks);
    move_chunks(network);
}

static void fail_sender(struct sender *sender, int error)
{
    chunks_fail(&((struct network_sender *)sender)->chunks, error);
    sender->error = error_first(sender->error, error);
}

/* No chunk of a send to this rank itself leaves before the offer has matched. */
static void withdraw(struct sender *sender)
{
    sender->state = SENDER_DONE;
}

static void close_sender(struct sender *sender, bool unsent)
{
    struct network_sender *network = (struct network_sender *)sender;
    if (network->offer->synchronous && !unsent)
        network_count_notified(network->link->rank, network->offer->tag);
    sender_set_downloads_later(sender, false);
    network_give_tags(network->offer->tag, 1);
    chunks_close(&network->chunks);
}

static const struct sender_kind network_kind = {.advance = advance,
                                                .receiver = receiver_of,
                                                .spill = spill,
                                                .abort = fail_sender,
                                                .withdraw = withdraw,
                                                .close = close_sender,
                                                .patience = 30e-3};

/* A rank that has neither matched the offer nor ever answered may have gone, and cannot be asked.
 * Its chunks are left to the host MPI, as the program's own send would be. */
bool network_sender_holds_up_finalize(const struct network_sender *network)
{
    if (network->matched || network->link->rank == job.rank)
        return network->matched;
    return network->link->has_answered || network->sender.state == SENDER_READING;
}

int network_sender_open(struct network_sender *network, struct offer *offer)
{
    TRY(network_link_to(network->sender.peer->rank, &network->link));
    TRY(network_take_tags(&offer->tag, 1));
    /* Behind another send, even the first chunk overlaps with something. */
    offer->chunk = senders_downloading_later ? smaller(settings.chunk_size, offer->bytes)
                                             : route_chunk(offer->bytes);
    network->offer = offer;
    network->sender.kind = &network_kind;
    sender_set_downloads_later(&network->sender, true);
    open_chunks(network, 0, offer->chunk);
    return 0;
}
