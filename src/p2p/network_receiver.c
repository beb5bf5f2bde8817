#include "p2p/network_receiver.h"

#include "core/sizes.h"
#include "p2p/handoff.h"
#include "p2p/network.h"

static int receive_chunk(void *user, struct chunk *chunk)
{
    const struct network_receiver *network = user;
    char *to = chunk->in.spot.at ? chunk->in.spot.at : network->view->contiguous + chunk->offset;
    return chunks_host_error(host.Irecv(to, (int)chunk->bytes, MPI_BYTE, network->sender,
                                        network->tag, job.world, &chunk->request));
}

static int upload(void *user, struct chunk *chunk)
{
    const struct network_receiver *network = user;
    const struct view *view = network->view;
    struct stream *stream = network->chunks.plan.streams[0];
    if ((size_t)status_bytes(&chunk->status) != chunk->bytes)
        return offer_sender_failed(network->sender);
    if (!chunk->in.spot.at || chunk->offset >= view->bytes)
        return 0;
    TRY(view_write_ready(view, chunk->offset, smaller(chunk->bytes, view->bytes - chunk->offset),
                         chunk->in.spot, stream));
    return stream ? stream_mark(stream, &chunk->mark) : 0;
}

void network_receiver_open(struct network_receiver *network, const struct origin *origin,
                           const struct view *view, const struct offer *offer)
{
    static const struct chunk_stage stages[] = {
        {.begin = receive_chunk, .calls_host = true, .despite_error = true},
        {.begin = upload, .calls_host = true},
        {0}};
    struct context *context = view->memory.context;
    bool in_place = !view_on_device(view) && view->contiguous && offer->bytes <= view->bytes;
    *network = (struct network_receiver){.view = view, .sender = offer->sender, .tag = offer->tag};
    chunks_open(
        &network->chunks,
        &(struct chunk_plan){.stages = stages,
                             .user = network,
                             .end = offer->bytes,
                             .step = offer->chunk,
                             .window = P2P_WINDOW,
                             .in = {.bytes = in_place ? 0 : offer->chunk, .context = context},
                             .streams = {context ? &context->streams[STREAM_UP] : NULL},
                             .origin = origin});
    chunks_fail(&network->chunks, network_link_from(offer->sender));
}

/* A send that is waiting for its turn should hold no pinned memory here. */
static bool has_begun(const struct network_receiver *network)
{
    int found = network->chunks.next > 0 || !network->chunks.plan.in.bytes;
    if (!found)
        host.Iprobe(network->sender, network->tag, job.world, &found, MPI_STATUS_IGNORE);
    return found;
}

bool network_receiver_advance(struct network_receiver *network)
{
    if (!has_begun(network) || !chunks_advance(&network->chunks))
        return false;
    network->error = chunks_close(&network->chunks);
    return true;
}
