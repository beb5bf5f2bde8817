#include "datatype/probe.h"

#include "datatype/grow.h"

enum {
    /* The driver takes address space in units of 2 MiB, so no device memory lies between two bytes
     * of host memory that are closer than this. */
    HOST_GAP = 1 << 20,
    /* A type this small is the fields of one C struct. */
    ONE_OBJECT = 4096
};

struct search {
    struct layout *layout;
    size_t probe_capacity;
    struct piece *pending;
    size_t pending_count, pending_capacity;
};

static int add_probe(struct search *search, ptrdiff_t displacement)
{
    struct layout *layout = search->layout;
    TRY(grow((void *)&layout->probes, &search->probe_capacity, layout->probe_count,
             sizeof displacement));
    layout->probes[layout->probe_count++] = displacement;
    return 0;
}

static int add_entries(struct search *search, const struct layout_node *node, ptrdiff_t origin)
{
    for (size_t i = 0; i < node->entry_count; i++) {
        struct piece piece = search->layout->entries[node->first_entry + i].piece;
        piece.displacement += origin;
        TRY(grow((void *)&search->pending, &search->pending_capacity, search->pending_count,
                 sizeof piece));
        search->pending[search->pending_count++] = piece;
    }
    return 0;
}

/* Any two blocks of one length look evenly spaced, so the last copy may be in another allocation.
 * Three or more that do are taken to be an array. */
static int examine(struct search *search, struct piece piece)
{
    struct span span = piece_span(search->layout, piece);
    if (piece.node == NO_NODE)
        return add_probe(search, span.low);
    if (span.high - span.low < HOST_GAP) {
        TRY(add_probe(search, span.low));
        return add_probe(search, span.high - 1);
    }
    const struct layout_node *node = &search->layout->nodes[piece.node];
    TRY(add_entries(search, node, piece.displacement));
    if (piece.bytes == 2 * node->size)
        TRY(add_entries(search, node, piece.displacement + node->stride));
    return 0;
}

static int compare(const void *a, const void *b)
{
    ptrdiff_t left = *(const ptrdiff_t *)a;
    ptrdiff_t right = *(const ptrdiff_t *)b;
    return (left > right) - (left < right);
}

static void thin_out(struct layout *layout)
{
    ptrdiff_t *probes = layout->probes;
    size_t kept = 1;
    qsort(probes, layout->probe_count, sizeof *probes, compare);
    for (size_t i = 1; i < layout->probe_count; i++)
        if (i + 1 == layout->probe_count || probes[i + 1] - probes[kept - 1] >= HOST_GAP)
            probes[kept++] = probes[i];
    layout->probe_count = kept;
}

int probes_choose(struct layout *layout)
{
    struct search search = {.layout = layout};
    struct span span = piece_span(layout, layout->one);
    /* A type that descends past the start of its allocation is known by its first byte. */
    if (layout->one.displacement != span.low)
        TRY(add_probe(&search, layout->one.displacement));
    if (!layout->addressed || span.high - span.low < ONE_OBJECT)
        return add_probe(&search, span.low);
    int error = examine(&search, layout->one);
    while (!error && search.pending_count)
        error = examine(&search, search.pending[--search.pending_count]);
    if (!error)
        thin_out(layout);
    free(search.pending);
    return error;
}
