#include "rma/shadow.h"

#include <string.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/sizes.h"
#include "rma/patch_args.h"
#include "staging/pool.h"

enum {
    PIECE_BYTES = 1 << 20,
    LINE_BYTES = 256, /* the unit in which unchanged data is skipped */
    /* Up to this many runs of changed bytes in a piece, copies are cheaper than a kernel. */
    MOST_COPIES = 16
};

DEFINE_KERNEL(patch_kernel, "src/rma/patch.fatbin", "gpumpi_patch");

static char *map_copy(size_t bytes)
{
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return copy == MAP_FAILED ? NULL : copy;
}

/* Both copies start as zeroes, so the first merge fills them, and zeroes take no memory. */
int shadow_open(struct shadow *shadow, const struct view *device)
{
    *shadow = (struct shadow){map_copy(device->bytes), map_copy(device->bytes), device->bytes};
    if (!shadow->public_copy || !shadow->merged)
        return fail(MPI_ERR_NO_MEM,
                    "size: no host memory for two copies of a window of %zu bytes; expose less, "
                    "or use memory from cudaMalloc on one node",
                    device->bytes);
    return shadow_publish(shadow, device, 0, device->bytes);
}

void shadow_close(struct shadow *shadow)
{
    if (shadow->public_copy)
        munmap(shadow->public_copy, shadow->bytes);
    if (shadow->merged)
        munmap(shadow->merged, shadow->bytes);
    *shadow = (struct shadow){0};
}

static void publish_line(char *public_copy, char *merged, const char *local, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if (local[i] != merged[i] && public_copy[i] == merged[i])
            public_copy[i] = merged[i] = local[i];
    }
}

static void publish_piece(struct shadow *shadow, size_t offset, const char *local, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += LINE_BYTES) {
        size_t line = smaller(bytes - done, LINE_BYTES);
        char *merged = shadow->merged + offset + done;
        if (memcmp(local + done, merged, line) != 0)
            publish_line(shadow->public_copy + offset + done, merged, local + done, line);
    }
}

int shadow_publish(struct shadow *shadow, const struct view *device, size_t offset, size_t bytes)
{
    struct block block;
    size_t room = smaller(bytes, PIECE_BYTES);
    TRY(pool_take(device->memory.context, room, &block));
    int error = 0;
    for (size_t done = 0; done < bytes && !error; done += room) {
        size_t piece = smaller(bytes - done, room);
        error = view_fetch(device, offset + done, piece, block.spot);
        if (!error)
            publish_piece(shadow, offset + done, block.spot.at, piece);
    }
    pool_give(&block, room);
    atomic_thread_fence(memory_order_seq_cst);
    return error;
}

static size_t next_update(const struct shadow *shadow, size_t offset)
{
    for (; offset < shadow->bytes; offset += LINE_BYTES) {
        size_t line = smaller(shadow->bytes - offset, LINE_BYTES);
        if (memcmp(shadow->public_copy + offset, shadow->merged + offset, line) != 0)
            return offset;
    }
    return shadow->bytes;
}

size_t shadow_find_update(const struct shadow *shadow)
{
    atomic_thread_fence(memory_order_seq_cst);
    return next_update(shadow, 0);
}

/* A piece of the window at `offset`: its merged contents, and a snapshot of the public copy. */
struct update {
    size_t offset, bytes;
    const char *before;
    struct spot after;
};

/* Finds the next run of changed bytes at or after `*end`. */
static bool next_run(const struct update *update, size_t *first, size_t *end)
{
    const char *before = update->before;
    const char *after = update->after.at;
    size_t at = *end;
    while (update->bytes - at >= LINE_BYTES && memcmp(before + at, after + at, LINE_BYTES) == 0)
        at += LINE_BYTES;
    while (at < update->bytes && before[at] == after[at])
        at++;
    *first = at;
    while (at < update->bytes && before[at] != after[at])
        at++;
    *end = at;
    return *first < *end;
}

static bool has_many_runs(const struct update *update)
{
    int runs = 0;
    for (size_t first, end = 0; runs <= MOST_COPIES && next_run(update, &first, &end);)
        runs++;
    return runs > MOST_COPIES;
}

static int upload_runs(const struct update *update, const struct view *device,
                       struct stream *stream)
{
    for (size_t first, end = 0; next_run(update, &first, &end);)
        TRY(view_write(device, update->offset + first, end - first, spot_plus(update->after, first),
                       stream));
    return 0;
}

static size_t whole_words(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

/* The kernel gets the old contents too, after the snapshot in the same block. Both are padded alike
 * to whole words. */
static int upload_by_kernel(const struct update *update, const struct view *device,
                            struct stream *stream)
{
    size_t padded = whole_words(update->bytes);
    char *before = update->after.at + padded;
    memcpy(before, update->before, update->bytes);
    memcpy(before + update->bytes, update->after.at + update->bytes, padded - update->bytes);
    struct patch_args args = {device->base + update->offset, (const uint64_t *)before,
                              (const uint64_t *)update->after.at, padded / sizeof(uint64_t)};
    return stream_launch(stream, &patch_kernel, args.words, &args);
}

static int upload(const struct update *update, const struct view *device)
{
    struct context *context = device->memory.context;
    struct stream *stream = &context->streams[STREAM_UP];
    bool by_kernel = update->after.place == PLACE_PINNED && has_many_runs(update) &&
                     kernel_is_usable(context, &patch_kernel);
    int error = (by_kernel ? upload_by_kernel : upload_runs)(update, device, stream);
    return error_first(error, stream_wait(stream));
}

int shadow_refresh(struct shadow *shadow, const struct view *device, size_t offset)
{
    struct block block;
    size_t room = whole_words(smaller(shadow->bytes, PIECE_BYTES));
    TRY(pool_take(device->memory.context, 2 * room, &block));
    int error = 0;
    while (offset < shadow->bytes) {
        struct update update = {offset, smaller(shadow->bytes - offset, room),
                                shadow->merged + offset, block.spot};
        memcpy(update.after.at, shadow->public_copy + offset, update.bytes);
        error = upload(&update, device);
        if (error)
            break;
        memcpy(shadow->merged + offset, update.after.at, update.bytes);
        offset = next_update(shadow, offset + update.bytes);
    }
    pool_give(&block, 2 * room);
    return error;
}
