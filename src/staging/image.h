/* An image is host memory that stands in for a view, so that the host MPI can be given it:
 *
 *     TRY(image_take(&image, view.memory.context, view.bytes));
 *     image_defer(&image, IMAGE_DOWNLOAD, image_all_of(&view), &user_work);
 *     ... image_advance(&image) until image_is_idle(&image) ...
 *     host.Isend(image_at(&image), ...);
 *     ... image_give(&image);
 *
 * One image may hold several views, or be larger than its view. An image belongs to one operation,
 * and needs no lock of its own. No function here waits for a peer or polls the engine.
 */
#ifndef GPUMPI_STAGING_IMAGE_H
#define GPUMPI_STAGING_IMAGE_H

#include "datatype/view.h"
#include "staging/pool.h"

enum image_direction {
    IMAGE_DOWNLOAD, /* from the view, wherever that is, into the image */
    IMAGE_UPLOAD
};

/* Packed bytes [offset, offset + bytes) of a view, which lie at byte `at` of the image. */
struct image_part {
    const struct view *view;
    size_t offset, bytes, at;
};

static inline struct image_part image_all_of(const struct view *view)
{
    return (struct image_part){view, 0, view->bytes, 0};
}

/* A zeroed image is empty and idle. It may be moved by assignment. */
struct image {
    struct block block;
    size_t bytes;
    size_t used; /* How much may have been written. It starts as `bytes`; the owner may lower it. */
    /* The owner may set this where many ranks copy at once, as in a collective. The CPU then copies
     * small managed buffers; for one message its page faults cost more than they save. And an event
     * reports the end, since a word takes the GPU 4 us longer when several processes write one. */
    bool is_one_of_many;
    /* Private. */
    struct context *context;
    enum {
        IMAGE_IDLE,
        IMAGE_DEFERRED, /* `deferred` waits for `mark`, the program's work */
        IMAGE_QUEUED,   /* Copies are on `stream`. */
        IMAGE_MARKED    /* They end at `mark`. */
    } phase;
    struct stream *stream;
    struct mark mark;
    struct image_part deferred;
    enum image_direction direction;
};

/* Pinned for `context` if that is not NULL and there is room, else pageable. */
int image_take(struct image *image, struct context *context, size_t bytes);

/* Waits for any copy that is under way, drops one that is deferred, and leaves the image empty. */
void image_give(struct image *image);

static inline bool image_exists(const struct image *image)
{
    return image->block.spot.at != NULL;
}

static inline char *image_at(const struct image *image)
{
    return image->block.spot.at;
}

/* Checks again that an image kept from an earlier call is pinned, as at each start of a persistent
 * request: the context that pinned it may have been reset. */
void image_recheck(struct image *image);

/* Moves the first `bytes` of an idle, pageable image to pinned memory, if there is room. A small
 * upload from pageable memory is synchronous, and on a shared GPU costs a process switch. */
void image_repin(struct image *image, struct context *context, size_t bytes);

/* Queues a copy behind the image's earlier ones. The caller has waited for the program's work, and
 * the bytes of an upload are in the image already. */
int image_queue(struct image *image, enum image_direction direction, struct image_part part);

/* The same for an idle image, but left to image_advance, once `user_work` has passed. It takes over
 * the mark. The view stays open, and where it is, until the image is idle. */
void image_defer(struct image *image, enum image_direction direction, struct image_part part,
                 struct mark *user_work);

/* Does what it can without waiting. After an error the image is idle. */
int image_advance(struct image *image);

static inline bool image_is_idle(const struct image *image)
{
    return image->phase == IMAGE_IDLE;
}

/* Waits until the image is idle, which it is after an error too. */
int image_wait(struct image *image);

/* image_queue, then image_wait. */
int image_copy(struct image *image, enum image_direction direction, struct image_part part);

#endif
