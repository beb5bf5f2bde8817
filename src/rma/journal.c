#include "rma/journal.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/sizes.h"
#include "datatype/footprint.h"

static uintptr_t key_of(int target)
{
    return (uintptr_t)target + 1;
}

static int open_page(struct journal *journal, int target, struct journal_page **page)
{
    *page = map_get(&journal->by_target, key_of(target));
    if (*page)
        return 0;
    TRY(map_reserve(&journal->by_target));
    *page = LIST_FIRST(&journal->spare);
    if (*page)
        LIST_REMOVE(*page, link);
    else if (!(*page = calloc(1, sizeof **page)))
        return fail_no_memory();
    (*page)->target = target;
    (*page)->count = 0;
    LIST_INSERT_HEAD(&journal->open, *page, link);
    return map_put(&journal->by_target, key_of(target), *page);
}

static struct note hull_of(const struct note *a, const struct note *b)
{
    size_t first = smaller(a->first, b->first);
    return (struct note){first, larger(note_end(a), note_end(b)) - first, 1, 0, false};
}

/* Makes `last` stand for both, if it can without saying less. */
static bool absorbs(struct note *last, const struct note *next)
{
    if (next->rows > 1 || last->overwritten != next->overwritten)
        return false;
    if (last->rows == 1 && next->first <= note_end(last) && last->first <= note_end(next)) {
        *last = hull_of(last, next);
        last->overwritten = next->overwritten;
        return true;
    }
    if (next->bytes != last->bytes || next->first <= note_end(last))
        return false;
    if (last->rows == 1)
        last->pitch = next->first - last->first;
    bool continues = next->first == last->first + last->rows * last->pitch;
    last->rows += continues;
    return continues;
}

static int add(struct journal_page *page, struct note note)
{
    if (page->count && absorbs(&page->notes[page->count - 1], &note))
        return 0;
    if (page->count == NOTES_AT_ONCE) {
        while (page->count)
            note = hull_of(&note, &page->notes[--page->count]);
    } else if (page->count == page->capacity) {
        size_t capacity = page->capacity ? 2 * page->capacity : 4;
        struct note *notes = reallocarray(page->notes, capacity, sizeof *notes);
        if (!notes)
            return fail_no_memory();
        page->notes = notes;
        page->capacity = capacity;
    }
    page->notes[page->count++] = note;
    return 0;
}

static struct note note_of_rows(MPI_Aint offset, struct rows rows, bool overwritten)
{
    size_t pitch = (size_t)labs(rows.pitch);
    size_t first = (size_t)(offset + rows.displacement);
    if (rows.pitch < 0)
        first -= (rows.count - 1) * pitch;
    if (rows.count > 1 && pitch > rows.bytes)
        return (struct note){first, rows.bytes, rows.count, pitch, overwritten};
    return (struct note){first, (rows.count - 1) * pitch + rows.bytes, 1, 0, overwritten};
}

/* Where the targets' units differ, this rank knows only between which bounds the data lies. */
static int add_access(const struct journal *journal, struct journal_page *page,
                      MPI_Aint displacement, struct footprint *footprint, bool overwritten)
{
    MPI_Aint low, high, first, end;
    if (__builtin_mul_overflow(displacement, journal->least_unit, &low) ||
        __builtin_mul_overflow(displacement, journal->most_unit, &high) ||
        __builtin_add_overflow(low, footprint->span.low, &first) ||
        __builtin_add_overflow(high, footprint->span.high, &end) || first < 0 || low > high)
        return add(page, NOTE_OF_EVERYTHING);
    struct rows rows;
    for (int added = 0; low == high && added < NOTES_AT_ONCE; added++) {
        if (!cursor_next(&footprint->cursor, &rows))
            return 0;
        TRY(add(page, note_of_rows(low, rows, overwritten)));
    }
    return add(page, (struct note){(size_t)first, (size_t)(end - first), 1, 0, false});
}

/* Hosts accept a source that is shorter than the target. */
static bool overwrites(const struct rma_access *access, const struct datatype *target_type)
{
    const struct rma_buffer *source = &access->buffers[RMA_SOURCE];
    MPI_Count size = 0;
    bool replaces = access->verb == RMA_PUT ||
                    (access->verb != RMA_COMPARE_AND_SWAP && access->op == MPI_REPLACE);
    return replaces && host.Type_size_x(source->type, &size) == MPI_SUCCESS &&
           size * source->count == (MPI_Count)target_type->size * access->target.count;
}

static int record_as(struct journal *journal, const struct rma_access *access,
                     struct datatype *type)
{
    const struct rma_target *target = &access->target;
    struct footprint footprint;
    struct journal_page *page;
    if (map_get(&journal->indifferent, key_of(target->rank)))
        return 0;
    TRY(footprint_find(type, target->count, &footprint));
    TRY(open_page(journal, target->rank, &page));
    return add_access(journal, page, target->displacement, &footprint, overwrites(access, type));
}

int journal_record(struct journal *journal, const struct rma_access *access)
{
    struct datatype *type;
    TRY(datatype_get(access->target.type, &type));
    job_lock();
    bool has_data = type && type->size && access->target.count > 0;
    int error = has_data ? record_as(journal, access, type) : 0;
    job_unlock();
    datatype_release(type);
    return error;
}

void journal_take(struct journal *journal, int target, struct journal_pages *taken)
{
    job_lock();
    for (;;) {
        struct journal_page *page = target == EVERY_TARGET
                                        ? LIST_FIRST(&journal->open)
                                        : map_get(&journal->by_target, key_of(target));
        if (!page)
            break;
        map_remove(&journal->by_target, key_of(page->target));
        LIST_REMOVE(page, link);
        LIST_INSERT_HEAD(taken, page, link);
    }
    job_unlock();
}

/* What has been noted meanwhile is merged in, which needs no memory. */
static void reopen(struct journal *journal, struct journal_page *page)
{
    struct journal_page *newer = map_get(&journal->by_target, key_of(page->target));
    if (newer) {
        for (size_t index = 0; page->count && index < newer->count; index++)
            page->notes[0] = hull_of(&page->notes[0], &newer->notes[index]);
        LIST_REMOVE(newer, link);
        LIST_INSERT_HEAD(&journal->spare, newer, link);
    }
    LIST_INSERT_HEAD(&journal->open, page, link);
    (void)map_put(&journal->by_target, key_of(page->target), page);
}

void journal_return(struct journal *journal, struct journal_page *page, bool delivered)
{
    job_lock();
    LIST_REMOVE(page, link);
    if (delivered)
        LIST_INSERT_HEAD(&journal->spare, page, link);
    else
        reopen(journal, page);
    job_unlock();
}

/* Without room in the map, the target is just sent notes that it ignores. */
void journal_exempt(struct journal *journal, int target)
{
    job_lock();
    (void)map_put(&journal->indifferent, key_of(target), journal);
    job_unlock();
}

static void free_pages(struct journal_pages *pages)
{
    for (struct journal_page *page = LIST_FIRST(pages), *next; page; page = next) {
        next = LIST_NEXT(page, link);
        free(page->notes);
        free(page);
    }
}

void journal_close(struct journal *journal)
{
    free_pages(&journal->open);
    free_pages(&journal->spare);
    map_clear(&journal->by_target, NULL);
    map_clear(&journal->indifferent, NULL);
}
