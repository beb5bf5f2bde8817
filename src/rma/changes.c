#include "rma/changes.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/job.h"
#include "core/sizes.h"
#include "rma/digest_args.h"
#include "staging/image.h"

enum {
    LEAST_PAGE_BYTES = 64 << 10,
    MOST_PAGES = 32 << 10, /* which have 16 MiB of digests */
    /* Up to this size a download costs less than the process switch that a kernel can meet. */
    MOST_DOWNLOADED_WHOLE = 1 << 20,
    BATCH_BYTES = 4 << 20
};

DEFINE_KERNEL(digest_kernel, "src/rma/digest.fatbin", "gpumpi_digest");

int changes_open(struct changes *changes, const struct view *device)
{
    *changes = (struct changes){.device = device,
                                .page_bytes = LEAST_PAGE_BYTES,
                                .skew = (uintptr_t)device->base % DIGEST_WORD_BYTES};
    size_t end = changes->skew + device->bytes;
    while (end > changes->page_bytes * MOST_PAGES)
        changes->page_bytes *= 2;
    changes->pages = (end - 1) / changes->page_bytes + 1;
    changes->stale = malloc(changes->pages);
    if (!changes->stale)
        return fail_no_memory();
    memset(changes->stale, true, changes->pages);
    return 0;
}

void changes_close(struct changes *changes)
{
    heap_give(&changes->digests);
    free(changes->stale);
    *changes = (struct changes){0};
}

void changes_forget(struct changes *changes, size_t offset, size_t bytes)
{
    size_t first = (changes->skew + offset) / changes->page_bytes;
    size_t last = (changes->skew + offset + bytes - 1) / changes->page_bytes;
    memset(changes->stale + first, true, last - first + 1);
}

int changes_download_range(struct changes *changes, size_t offset, size_t bytes,
                           changes_visitor *visit, void *user)
{
    struct image image;
    changes_forget(changes, offset, bytes);
    TRY(image_take(&image, changes->device->memory.context, smaller(bytes, MOST_DOWNLOADED_WHOLE)));
    int error = 0;
    for (size_t done = 0; done < bytes && !error; done += image.bytes) {
        struct image_part part = {changes->device, offset + done,
                                  smaller(bytes - done, image.bytes), 0};
        error = image_copy(&image, IMAGE_DOWNLOAD, part);
        if (!error)
            visit(user, part.offset, image_at(&image), part.bytes);
    }
    image_give(&image);
    return error;
}

static struct digest_args arguments_for(const struct changes *changes, size_t pages)
{
    return (struct digest_args){.base = changes->device->base - changes->skew,
                                .first = changes->skew,
                                .end = changes->skew + changes->device->bytes,
                                .page_bytes = changes->page_bytes,
                                .pages = pages,
                                .seed = job.token[0],
                                .digests = (struct digest *)changes->digests.at};
}

static int run_kernel(const struct changes *changes, const struct digest_args *args)
{
    struct stream *stream = &changes->device->memory.context->streams[STREAM_DOWN];
    int error = stream_launch(stream, &digest_kernel, args->pages * DIGESTS_PER_PAGE, args);
    return error_first(error, stream_wait(stream));
}

static int mark_changed_pages(struct changes *changes, unsigned char *pinned)
{
    if (!memchr(changes->stale, false, changes->pages))
        return 0;
    struct digest_args args = arguments_for(changes, changes->pages);
    args.changed = memcpy(pinned, changes->stale, changes->pages);
    TRY(run_kernel(changes, &args));
    memcpy(changes->stale, pinned, changes->pages);
    return 0;
}

static size_t pages_per_batch(const struct changes *changes)
{
    return smaller(changes->pages, larger(BATCH_BYTES / changes->page_bytes, 1));
}

/* The digests are those of the snapshot, whatever the program writes meanwhile. */
static int download_batch(struct changes *changes, const uint32_t *list, size_t count,
                          char *snapshot, changes_visitor *visit, void *user)
{
    struct digest_args args = arguments_for(changes, count);
    args.list = list;
    args.snapshot = snapshot;
    TRY(run_kernel(changes, &args));
    for (size_t slot = 0; slot < count; slot++) {
        size_t start = list[slot] * changes->page_bytes;
        size_t first = larger(start, args.first);
        visit(user, first - changes->skew, snapshot + slot * changes->page_bytes + (first - start),
              smaller(start + changes->page_bytes, args.end) - first);
        changes->stale[list[slot]] = false;
    }
    return 0;
}

static int download_stale_pages(struct changes *changes, uint32_t *list, changes_visitor *visit,
                                void *user)
{
    size_t room = pages_per_batch(changes);
    struct block snapshot;
    if (!memchr(changes->stale, true, changes->pages))
        return 0;
    if (!pool_take_pinned(changes->device->memory.context, room * changes->page_bytes, &snapshot))
        return changes_download_range(changes, 0, changes->device->bytes, visit, user);
    int error = 0;
    for (size_t page = 0; page < changes->pages && !error;) {
        size_t count = 0;
        for (; page < changes->pages && count < room; page++)
            if (changes->stale[page])
                list[count++] = (uint32_t)page;
        error = download_batch(changes, list, count, snapshot.spot.at, visit, user);
    }
    pool_give(&snapshot, 0);
    return error;
}

static bool can_use_digests(struct changes *changes)
{
    struct context *context = changes->device->memory.context;
    size_t bytes = changes->pages * DIGESTS_PER_PAGE * sizeof(struct digest);
    return changes->device->bytes > MOST_DOWNLOADED_WHOLE &&
           kernel_is_usable(context, &digest_kernel) &&
           (changes->digests.at || heap_take(context, bytes, &changes->digests));
}

int changes_download(struct changes *changes, changes_visitor *visit, void *user)
{
    struct block scratch; /* first a flag for each page, then the list of a batch */
    size_t bytes = larger(changes->pages, pages_per_batch(changes) * sizeof(uint32_t));
    if (!can_use_digests(changes) ||
        !pool_take_pinned(changes->device->memory.context, bytes, &scratch))
        return changes_download_range(changes, 0, changes->device->bytes, visit, user);
    int error = mark_changed_pages(changes, (unsigned char *)scratch.spot.at);
    if (!error)
        error = download_stale_pages(changes, (uint32_t *)scratch.spot.at, visit, user);
    pool_give(&scratch, 0);
    return error;
}
