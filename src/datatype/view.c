/* Works out what memory a buffer argument lies in. */
#include "datatype/view.h"

#include "core/error.h"
#include "datatype/record.h"
#include "datatype/stretch.h"

enum {
    PAGE = 4096, /* divides the size of every page and mapping */
    MANY_COPIES = 64
};

/* The span of `count` of the type, from the host MPI's bounds. False if it overflows. */
static bool outer_span(const struct datatype *type, MPI_Count count, struct span *span)
{
    ptrdiff_t last = 0;
    ptrdiff_t length = 0;
    return !__builtin_mul_overflow(count - 1, type->extent, &last) &&
           !__builtin_add_overflow(type->true_lower_bound, last < 0 ? last : 0, &span->low) &&
           !__builtin_add_overflow(type->true_lower_bound + type->true_extent, last > 0 ? last : 0,
                                   &span->high) &&
           !__builtin_sub_overflow(span->high, span->low, &length);
}

static bool probes_are_host(const void *buffer, const struct layout *layout)
{
    for (size_t i = 0; i < layout->probe_count; i++)
        if (!memory_is_host(displace(buffer, layout->probes[i])))
            return false;
    return true;
}

/* False after an error too, which view_open then meets again and reports. */
static bool is_host(const void *buffer, MPI_Count count, struct datatype *type)
{
    const struct layout *layout = NULL;
    struct span span;
    if (type->size == 0)
        return true;
    if (outer_span(type, count, &span) &&
        memory_is_plainly_host(displace(buffer, span.low), (size_t)(span.high - span.low)))
        return true;
    return datatype_layout(type, &layout) == 0 && probes_are_host(buffer, layout);
}

bool view_would_be_host(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    struct datatype *record = NULL;
    if (count <= 0)
        return true;
    if (predefined_find(type))
        return memory_is_host(buffer);
    if (datatype_get(type, &record) != 0)
        return false;
    bool verdict = !record || is_host(buffer, count, record);
    datatype_release(record);
    return verdict;
}

static char *allocation_end(const struct memory *memory)
{
    return memory->allocation.base + memory->allocation.bytes;
}

/* A buffer made with the virtual memory calls may go on in the next mapping. Returns the end of the
 * buffer that `memory` starts, looking no further than `wanted`. */
static const char *buffer_end(const struct memory *memory, const char *wanted)
{
    if (memory->allocation.bytes == 0)
        return wanted;
    const char *end = allocation_end(memory);
    struct memory next;
    while (end < wanted && memory->kind == MEMORY_DEVICE && !memory->exportable &&
           (uintptr_t)end % PAGE == 0 && memory_query(end, &next) == 0 &&
           next.kind == MEMORY_DEVICE && !next.exportable && allocation_end(&next) > end)
        end = allocation_end(&next);
    return end;
}

static int overrun(const char *name, const struct memory *memory, const char *first,
                   const char *end)
{
    return fail(MPI_ERR_BUFFER,
                "%s: the data at %p to %p runs past its device allocation of %zu bytes at %p; "
                "check the count, the datatype and the size of the allocation",
                name, (const void *)first, (const void *)end, memory->allocation.bytes,
                (void *)memory->allocation.base);
}

static bool stretch_knows(const struct stretch *stretch, const char *address)
{
    if (stretch->memory.kind == MEMORY_HOST)
        return stretch->first && (uintptr_t)address / PAGE == (uintptr_t)stretch->first / PAGE;
    return address >= stretch->memory.allocation.base && address < allocation_end(&stretch->memory);
}

/* Blocks in allocations that happen to adjoin have merged into one run. Ends the stretch where the
 * next allocation begins. */
static int split_run(const struct view *view, const char *name, struct stretch *stretch,
                     size_t run_bytes)
{
    const char *end = allocation_end(&stretch->memory);
    struct memory next;
    TRY(memory_query(end, &next));
    if (!view_layout(view)->addressed || end <= stretch->first || next.kind == MEMORY_HOST ||
        next.allocation.base != end)
        return overrun(name, &stretch->memory, stretch->first, stretch->first + run_bytes);
    stretch->bytes = (size_t)(end - stretch->first);
    stretch->splits_run = true;
    return 0;
}

int stretch_at(const struct view *view, const char *name, size_t offset, struct stretch *stretch)
{
    const struct layout *layout = view_layout(view);
    struct piece piece = view_piece(view);
    struct cursor cursor = cursor_at(layout, piece, offset, view->bytes - offset);
    struct rows run = {0};
    cursor_next(&cursor, &run);
    char *first = displace(view->base, run.displacement);
    if (!stretch_knows(stretch, first))
        TRY(memory_query(first, &stretch->memory));
    stretch->first = first;
    stretch->bytes = run.bytes;
    stretch->splits_run = false;
    const struct memory *memory = &stretch->memory;
    if (memory->kind != MEMORY_HOST && memory->allocation.bytes) {
        struct span allocation = {run.displacement - (first - memory->allocation.base),
                                  run.displacement +
                                      (buffer_end(memory, first + run.bytes) - first)};
        stretch->bytes = piece_reach(layout, piece, offset, allocation);
        if (stretch->bytes == 0)
            return split_run(view, name, stretch, run.bytes);
    }
    return 0;
}

/* Many copies of several runs are elements of parallel arrays, and the first and last copies meet
 * every allocation. Returns where to go on from packed byte `offset`. */
static size_t skip_inner_copies(const struct view *view, size_t offset)
{
    struct piece piece = view_piece(view);
    if (piece.node == NO_NODE)
        return offset;
    const struct layout_node *node = &view_layout(view)->nodes[piece.node];
    size_t last = piece.bytes - node->size;
    bool arrays = node->runs > 1 && piece.bytes / node->size > MANY_COPIES;
    return arrays && offset >= node->size && offset < last ? last : offset;
}

/* Visits every allocation of a view that is built from addresses. */
static int survey(struct view *view, const char *name)
{
    struct stretch stretch = {0};
    uintptr_t readable_page = UINTPTR_MAX;
    view->memory = stretch.memory;
    view->scattered = true;
    for (size_t offset = 0; offset < view->bytes;
         offset = skip_inner_copies(view, offset + stretch.bytes)) {
        TRY(stretch_at(view, name, offset, &stretch));
        if (stretch.memory.kind != MEMORY_HOST) {
            if (!view_on_device(view))
                view->memory = stretch.memory;
            view->mixed |= stretch.memory.context != view->memory.context || stretch.splits_run;
            continue;
        }
        view->mixed = true;
        if ((uintptr_t)stretch.first / PAGE != readable_page &&
            memory_cpu_would_fault(stretch.first))
            return fail(MPI_ERR_BUFFER,
                        "%s: the block at %p is in no allocation, though others are on the device; "
                        "check the count, the datatype and the size of the allocation",
                        name, (void *)stretch.first);
        readable_page = (uintptr_t)stretch.first / PAGE;
    }
    return 0;
}

static int classify_contiguous(struct view *view, const char *name)
{
    const char *end = view->contiguous + view->bytes;
    TRY(memory_query(view->contiguous, &view->memory));
    if (view_on_device(view) && buffer_end(&view->memory, end) < end)
        return overrun(name, &view->memory, view->contiguous, end);
    return 0;
}

/* Whether the span lies in the view's allocation. */
static bool fits(const struct view *view, struct span span)
{
    const char *end = displace(view->base, span.high);
    return displace(view->base, span.low) >= view->memory.allocation.base &&
           buffer_end(&view->memory, end) >= end;
}

static int classify_derived(struct view *view, const char *name, const struct layout *layout)
{
    struct piece piece = layout_piece(layout, view->bytes);
    struct span span = piece_span(layout, piece);
    struct span one = piece_span(layout, layout->one);
    if (piece.node == NO_NODE) {
        view->contiguous = displace(view->base, span.low);
        int error = classify_contiguous(view, name);
        if (error != -MPI_ERR_BUFFER || !layout->addressed || fits(view, one))
            return error;
        /* Allocations that happen to adjoin. */
        view->contiguous = NULL;
    }
    TRY(memory_query(displace(view->base, one.low), &view->memory));
    if (!view_on_device(view))
        return layout->probe_count == 1 || probes_are_host(view->base, layout) ? 0
                                                                               : survey(view, name);
    if (view->memory.allocation.bytes == 0)
        return layout->addressed ? survey(view, name) : 0;
    if (fits(view, span))
        return 0;
    if (layout->addressed && !fits(view, one))
        return survey(view, name);
    return overrun(name, &view->memory, displace(view->base, span.low),
                   displace(view->base, span.high));
}

static int classify(struct view *view, const char *name)
{
    struct datatype *type = view->type;
    const struct layout *layout = NULL;
    struct span span;
    ptrdiff_t bytes = 0;
    if (view->count == 0 || type->size == 0) {
        view->contiguous = view->base;
        return 0;
    }
    if (__builtin_mul_overflow(view->count, type->size, &bytes) ||
        !outer_span(type, view->count, &span))
        return fail(MPI_ERR_COUNT, "%s: %lld of its datatype exceed the address space", name,
                    (long long)view->count);
    view->bytes = (size_t)bytes;
    if (type->predefined && (MPI_Count)type->size == type->true_extent &&
        span.high - span.low == bytes) {
        view->contiguous = view->base;
        return classify_contiguous(view, name);
    }
    TRY(datatype_layout(type, &layout));
    return classify_derived(view, name, layout);
}

/* Takes over a reference to the type. */
static int open_holding(struct view *view, const char *name, const void *buffer, MPI_Count count,
                        struct datatype *type)
{
    *view = (struct view){.base = (char *)buffer, .count = count, .type = type};
    int error = type ? classify(view, name) : 0;
    if (error)
        view_close(view);
    return error;
}

int view_open(struct view *view, const char *name, const void *buffer, MPI_Count count,
              MPI_Datatype type)
{
    struct datatype *record = NULL;
    int error = count < 0 ? 0 : datatype_get(type, &record);
    int opened = open_holding(view, name, buffer, count, record);
    return error ? error : opened;
}

int view_open_as(struct view *view, const char *name, const void *buffer, MPI_Count count,
                 struct datatype *type)
{
    if (count < 0)
        type = NULL;
    if (type)
        datatype_hold(type);
    return open_holding(view, name, buffer, count, type);
}

void view_close(struct view *view)
{
    datatype_release(view->type);
    *view = (struct view){0};
}

static int mark_each_context(const struct view *view, struct mark *mark)
{
    struct stretch stretch = {0};
    const struct context *marked = NULL;
    for (size_t offset = 0; offset < view->bytes; offset += stretch.bytes) {
        struct mark own;
        TRY(stretch_at(view, "buffer", offset, &stretch));
        if (stretch.memory.kind == MEMORY_HOST || stretch.memory.context == marked)
            continue;
        TRY(mark_user_work(stretch.memory.context, &own));
        mark_join(mark, &own);
        marked = stretch.memory.context;
    }
    return 0;
}

int view_mark_user_work(const struct view *view, struct mark *mark)
{
    *mark = (struct mark){0};
    if (!view->mixed)
        return view_on_device(view) ? mark_user_work(view->memory.context, mark) : 0;
    int error = mark_each_context(view, mark);
    if (error)
        mark_drop(mark);
    return error;
}

int view_await_user_work(const struct view *view)
{
    struct mark mark;
    TRY(view_mark_user_work(view, &mark));
    return mark_wait(&mark);
}

int view_await_user_work_once(const struct view *view, const struct context **awaited)
{
    if (!view_on_device(view) || (!view->mixed && view->memory.context == *awaited))
        return 0;
    *awaited = view->memory.context;
    return view_await_user_work(view);
}
