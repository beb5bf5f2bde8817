#include "coll/listing.h"

#include "coll/edges.h"

static struct listing *listing_of(const struct listed_buffers *buffers)
{
    return (struct listing *)buffers->block.at;
}

static int first_placement(const struct listed_buffers *buffers, enum half half)
{
    return half == SENDING ? 0 : buffers->sides[SENDING].view_count;
}

static void write_edges(const struct listed_buffers *buffers, enum half half)
{
    const struct side_data *data = &buffers->sides[half];
    const struct reduction *reduction = &buffers->reduction;
    struct edge *edges = listing_edges(listing_of(buffers), half);
    size_t packed = 0;
    for (int index = 0; index < edge_count(data->c, half); index++) {
        struct edge *edge = &edges[index];
        struct block_range range = side_data_block(data, edge_block(data->c, half, index));
        *edge = (struct edge){.peer = edge_peer(data->c, half, index),
                              .key = edge_number(data->c, half, index)};
        if (listing_has_relay(buffers, half)) {
            range = (struct block_range){0, packed, range.bytes};
            packed += data->side->block == BLOCK_OF_PEER ? range.bytes : 0;
        }
        edge->placement = first_placement(buffers, half) + range.view;
        edge->offset = range.offset / reduction->size * reduction->extent;
        edge->bytes = range.bytes;
    }
}

/* The index of the allocation's name, or -1. One use is counted for each side that it is in. */
static int name_allocation(struct listing *listing, int first, const struct memory *memory,
                           enum export_purpose purpose)
{
    const char *base = memory->allocation.base;
    for (int index = first; index < listing->name_count; index++)
        if (listing->names[index].at == (uintptr_t)base)
            return index;
    if (listing->name_count == LISTING_MOST_NAMES - HALVES ||
        !export_in_place(memory, base, purpose, EXPORT_ANY_PEER,
                         &listing->names[listing->name_count].name))
        return -1;
    listing->names[listing->name_count].at = (uintptr_t)base;
    return listing->name_count++;
}

static bool is_padded(const struct listed_buffers *buffers)
{
    return buffers->reduction.size != buffers->reduction.extent;
}

/* The reduction kernel knows the padding of pair types by itself. */
static bool place_view(const struct listed_buffers *buffers, const struct view *view,
                       struct listed_placement *listed)
{
    struct memory table;
    bool placed = true;
    listed->placement = placement_of_run(view->base);
    listed->table = -1;
    if (!is_padded(buffers) && view_place(view, &view->memory.context->streams[STREAM_LOCAL],
                                          &listed->placement, &placed) != 0)
        return false;
    if (!placed || !listed->placement.nodes)
        return placed;
    return memory_query(listed->placement.nodes, &table) == 0 &&
           (listed->table = name_allocation(listing_of(buffers), 0, &table, EXPORT_TO_KEEP)) >= 0;
}

static bool name_in_place(const struct listed_buffers *buffers, enum half half,
                          enum export_purpose purpose)
{
    struct listing *listing = listing_of(buffers);
    const struct side_data *data = &buffers->sides[half];
    struct listed_placement *listed = listing_placements(listing) + first_placement(buffers, half);
    int first = listing->name_count;
    bool named = true, has_layouts = false;
    /* Every allocation's use is counted, even once the side is bound for a relay. */
    for (int index = 0; index < data->view_count; index++) {
        const struct view *view = &data->views[index];
        if (view->bytes == 0)
            continue;
        listed[index].data =
            view->scattered ? -1 : name_allocation(listing, first, &view->memory, purpose);
        named = named && listed[index].data >= 0 && place_view(buffers, view, &listed[index]);
        has_layouts = has_layouts || (named && !placement_is_run(&listed[index].placement));
    }
    if (named)
        listing->has_layouts = listing->has_layouts || has_layouts;
    else
        listing->name_count = first;
    return named;
}

static bool name_relay(struct listed_buffers *buffers, enum half half)
{
    struct listing *listing = listing_of(buffers);
    struct exported *relay = &buffers->relays[half];
    if (is_padded(buffers) ||
        !export_relay(buffers->context, buffers->sides[half].bytes, EXPORT_ANY_PEER, relay))
        return false;
    listing->names[listing->name_count].at = (uintptr_t)relay->relay.at;
    listing->names[listing->name_count].name = relay->name;
    listing_placements(listing)[first_placement(buffers, half)] =
        (struct listed_placement){placement_of_run(relay->relay.at), listing->name_count++, -1};
    return true;
}

/* Whether peers could overwrite what is still to be read if they worked on the buffer itself. */
static bool needs_copy(const struct collective *c, enum half half)
{
    return c->in_place &&
           c->pattern == (half == SENDING ? PATTERN_ALLTOALL : PATTERN_REDUCE_SCATTER);
}

/* With no relay to be had, even an allocation that is new is better mapped than staged. */
static bool name_half(struct listed_buffers *buffers, enum half half, bool keep)
{
    const struct side_data *data = &buffers->sides[half];
    enum export_purpose once = half == SENDING ? EXPORT_TO_READ : EXPORT_TO_WRITE;
    if (data->bytes == 0)
        return true;
    if (needs_copy(data->c, half))
        return name_relay(buffers, half);
    return name_in_place(buffers, half, keep ? EXPORT_TO_KEEP : once) ||
           name_relay(buffers, half) || (!keep && name_in_place(buffers, half, EXPORT_TO_KEEP));
}

/* A rank with nothing to move has only its pointers to go by. False if the views are in several
 * contexts, since no one stream could then fill a relay. */
static bool find_context(struct listed_buffers *buffers)
{
    for (enum half half = 0; half < HALVES; half++) {
        const struct side_data *data = &buffers->sides[half];
        for (int index = 0; index < data->view_count; index++) {
            const struct view *view = &data->views[index];
            if (view->bytes && (!view_on_device(view) || view->mixed ||
                                (buffers->context && buffers->context != view->memory.context)))
                return false;
            buffers->context = view->bytes ? view->memory.context : buffers->context;
        }
    }
    for (enum half half = 0; half < HALVES && !buffers->context; half++) {
        const struct side *side = buffers->sides[half].side;
        struct memory memory;
        if (side->syntax && memory_query(side->blocks.buffer, &memory) == 0 &&
            memory.kind != MEMORY_HOST)
            buffers->context = memory.context;
    }
    return buffers->context != NULL;
}

static bool take_listing(struct listed_buffers *buffers, const struct collective *c)
{
    int sends = edge_count(c, SENDING), receives = edge_count(c, RECEIVING);
    size_t views =
        (size_t)first_placement(buffers, RECEIVING) + buffers->sides[RECEIVING].view_count;
    size_t bytes = sizeof(struct listing) + ((size_t)sends + receives) * sizeof(struct edge) +
                   views * sizeof(struct listed_placement);
    if (bytes > SHARED_LARGEST_RECORD || !shared_take(bytes, &buffers->block))
        return false;
    struct listing *listing = listing_of(buffers);
    listing->signature[0] = c->pattern;
    listing->signature[1] = c->root;
    listing->signature[2] = buffers->reduction.operation;
    listing->signature[3] = buffers->reduction.element;
    listing->edge_counts[SENDING] = sends;
    listing->edge_counts[RECEIVING] = receives;
    listing->has_layouts = false;
    listing->name_count = 0;
    return true;
}

bool listing_open(struct listed_buffers *buffers, const struct collective *c, struct call *call,
                  bool keep)
{
    buffers->reduction = REDUCTION_COPY;
    buffers->context = NULL;
    if ((collective_reduces(c) &&
         !reduction_find(c->op, c->send.type->handle, &buffers->reduction)) ||
        collective_is_mispaired(c) ||
        side_data_open(&buffers->sides[SENDING], c, &c->send, call) != 0 ||
        side_data_open(&buffers->sides[RECEIVING], c, &c->recv, call) != 0 ||
        !find_context(buffers) || !take_listing(buffers, c))
        return false;

    /* Both are named even if the first fails, so that their uses are counted alike. */
    buffers->mappable = settings.staging[call->family] == POLICY_AUTO && settings.ipc != IPC_OFF;
    if (buffers->mappable) {
        bool sending = name_half(buffers, SENDING, keep);
        buffers->mappable = name_half(buffers, RECEIVING, keep) && sending;
    }
    write_edges(buffers, SENDING);
    write_edges(buffers, RECEIVING);
    return true;
}

static bool will_be_mapped(const struct side_data *data)
{
    for (int index = 0; index < data->view_count; index++) {
        const struct view *view = &data->views[index];
        if (view->bytes && (view->scattered || !export_would_be_in_place(
                                                   &view->memory, EXPORT_TO_KEEP, EXPORT_ANY_PEER)))
            return false;
    }
    return true;
}

int listing_count_lasting_relays(const struct listed_buffers *buffers)
{
    int count = 0;
    for (enum half half = 0; half < HALVES; half++) {
        const struct side_data *data = &buffers->sides[half];
        count += listing_has_relay(buffers, half) &&
                 (needs_copy(data->c, half) || !will_be_mapped(data));
    }
    return count;
}

void listing_close(struct listed_buffers *buffers)
{
    for (enum half half = 0; half < HALVES; half++) {
        side_data_close(&buffers->sides[half]);
        export_close(&buffers->relays[half]);
    }
    shared_give(&buffers->block);
}
