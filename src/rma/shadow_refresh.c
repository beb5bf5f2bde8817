/* The way from a shadow's public copy to the device. */
#include "rma/shadow.h"

#include <string.h>

#include "core/error.h"
#include "core/sizes.h"
#include "rma/patch_args.h"
#include "staging/image.h"

enum {
    PIECE_BYTES = 1 << 20,
    LINE_BYTES = 256, /* the unit in which unchanged data is skipped */
    /* Up to this many runs of changed bytes in a piece, copies are cheaper than a kernel. */
    MOST_COPIES = 16,
    SPARSE_PITCH = 16 << 10 /* Rows further apart are taken one by one. */
};

DEFINE_KERNEL(patch_kernel, "src/rma/patch.fatbin", "gpumpi_patch");

/* Uploads share one bounce buffer, and one wait each time that it is full. */
struct refresh {
    struct shadow *shadow;
    struct stream *stream;
    struct image bounce;
    size_t used;
};

/* A piece of the window at `offset`: a snapshot of the public copy, and bytes that differ from it
 * just where the device is to be written. Both are padded alike to whole words. */
struct patch {
    size_t offset, bytes;
    struct spot after;
    char *before;
};

static size_t whole_words(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static size_t next_update(const struct shadow *shadow, size_t offset, size_t end)
{
    for (; offset < end; offset += LINE_BYTES) {
        size_t line = smaller(end - offset, LINE_BYTES);
        if (memcmp(shadow->public_copy + offset, shadow->merged + offset, line) != 0)
            return offset;
    }
    return end;
}

/* Finds the next run of changed bytes at or after `*end`. */
static bool next_run(const struct patch *patch, size_t *first, size_t *end)
{
    const char *before = patch->before;
    const char *after = patch->after.at;
    size_t at = *end;
    while (patch->bytes - at >= LINE_BYTES && memcmp(before + at, after + at, LINE_BYTES) == 0)
        at += LINE_BYTES;
    while (at < patch->bytes && before[at] == after[at])
        at++;
    *first = at;
    while (at < patch->bytes && before[at] != after[at])
        at++;
    *end = at;
    return *first < *end;
}

static bool has_many_runs(const struct patch *patch)
{
    int runs = 0;
    for (size_t first, end = 0; runs <= MOST_COPIES && next_run(patch, &first, &end);)
        runs++;
    return runs > MOST_COPIES;
}

static int upload_differences(const struct refresh *refresh, const struct patch *patch)
{
    const struct view *device = refresh->shadow->changes.device;
    if (patch->after.place == PLACE_PINNED && has_many_runs(patch) &&
        kernel_is_usable(device->memory.context, &patch_kernel)) {
        struct patch_args args = {device->base + patch->offset, (const uint64_t *)patch->before,
                                  (const uint64_t *)patch->after.at,
                                  whole_words(patch->bytes) / sizeof(uint64_t)};
        return stream_launch(refresh->stream, &patch_kernel, args.words, &args);
    }
    for (size_t first, end = 0; next_run(patch, &first, &end);)
        TRY(view_write(device, patch->offset + first, end - first, spot_plus(patch->after, first),
                       refresh->stream));
    return 0;
}

/* Bytes that an origin has overwritten are written even if their value is the old one. */
static void force_rows(const struct patch *patch, const struct note *note)
{
    size_t end = patch->offset + patch->bytes;
    size_t row = (patch->offset - note->first) / note->pitch;
    for (size_t at = note->first + row * note->pitch; at < end; at += note->pitch)
        for (size_t i = larger(at, patch->offset); i < smaller(at + note->bytes, end); i++)
            patch->before[i - patch->offset] = (char)~patch->after.at[i - patch->offset];
}

static int upload(const struct refresh *refresh, const struct patch *patch, const struct note *note)
{
    const struct shadow *shadow = refresh->shadow;
    if (note->overwritten && note->rows == 1)
        return view_write(shadow->changes.device, patch->offset, patch->bytes, patch->after,
                          refresh->stream);
    memcpy(patch->before, shadow->merged + patch->offset, patch->bytes);
    memcpy(patch->before + patch->bytes, patch->after.at + patch->bytes,
           whole_words(patch->bytes) - patch->bytes);
    if (note->overwritten)
        force_rows(patch, note);
    return upload_differences(refresh, patch);
}

static int refresh_piece(struct refresh *refresh, const struct note *note, size_t offset,
                         size_t bytes)
{
    struct shadow *shadow = refresh->shadow;
    size_t room = whole_words(bytes);
    if (refresh->used + 2 * room > refresh->bounce.bytes) {
        TRY(stream_wait(refresh->stream));
        refresh->used = 0;
    }
    struct spot after = spot_plus(refresh->bounce.block.spot, refresh->used);
    struct patch patch = {offset, bytes, after, after.at + room};
    refresh->used += 2 * room;
    memcpy(after.at, shadow->public_copy + offset, bytes);
    changes_forget(&shadow->changes, offset, bytes);
    TRY(upload(refresh, &patch, note));
    memcpy(shadow->merged + offset, after.at, bytes);
    return 0;
}

static int refresh_span(struct refresh *refresh, const struct note *note)
{
    const struct shadow *shadow = refresh->shadow;
    size_t end = smaller(note_end(note), shadow->bytes);
    for (size_t offset = note->first; offset < end; offset += PIECE_BYTES) {
        if (!note->overwritten)
            offset = next_update(shadow, offset, end);
        if (offset < end)
            TRY(refresh_piece(refresh, note, offset, smaller(end - offset, PIECE_BYTES)));
    }
    return 0;
}

static int refresh_note(struct refresh *refresh, const struct note *note)
{
    if (note->rows == 1 || note->pitch <= SPARSE_PITCH)
        return refresh_span(refresh, note);
    struct note row = {note->first, note->bytes, 1, 0, note->overwritten};
    for (size_t done = 0; done < note->rows && row.first < refresh->shadow->bytes; done++) {
        TRY(refresh_span(refresh, &row));
        row.first += note->pitch;
    }
    return 0;
}

bool shadow_has_update(const struct shadow *shadow, const struct note *note)
{
    size_t end = smaller(note_end(note), shadow->bytes);
    atomic_thread_fence(memory_order_seq_cst);
    return note->first < end &&
           (note->overwritten || note->rows > 1 || next_update(shadow, note->first, end) < end);
}

int shadow_refresh(struct shadow *shadow, const struct note *notes, size_t count)
{
    struct context *context = shadow->changes.device->memory.context;
    struct refresh refresh = {.shadow = shadow, .stream = &context->streams[STREAM_UP]};
    TRY(image_take(&refresh.bounce, context, 2 * whole_words(smaller(shadow->bytes, PIECE_BYTES))));
    int error = 0;
    for (size_t index = 0; index < count && !error; index++)
        error = refresh_note(&refresh, &notes[index]);
    error = error_first(error, stream_wait(refresh.stream));
    image_give(&refresh.bounce);
    return error;
}
