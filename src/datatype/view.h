/* A view is one buffer argument (address, count and datatype) seen as a run of packed bytes, any
 * range of which can be read or written, wherever the memory is. Gaps are never touched.
 */
#ifndef GPUMPI_DATATYPE_VIEW_H
#define GPUMPI_DATATYPE_VIEW_H

#include "datatype/datatype.h"
#include "device/stream.h"
#include "ptrquery/memory.h"

/* May be moved by assignment. A zeroed view is closed. */
struct view {
    char *base;
    MPI_Count count;
    struct datatype *type;
    size_t bytes;         /* count times the type's size */
    char *contiguous;     /* the first byte, if the packed bytes lie in memory as they are */
    struct memory memory; /* of the first block that is not in host memory, if there is one */
    bool scattered;       /* The blocks lie in several allocations, perhaps of different kinds. */
    bool mixed;           /* One context cannot move them all at once: some are on the host, say. */
    const struct view *whole; /* Set by view_part, with where in its packed bytes this begins. */
    size_t start;
};

/* Whether the host MPI may be given the argument as it is: all its bytes are in host memory, or it
 * has none, or it is invalid (a negative count, a null type) and the host MPI will say so. This is
 * the whole cost of a host-only call, and takes no lock for a predefined type. */
bool view_would_be_host(const void *buffer, MPI_Count count, MPI_Datatype type);

/* Classifies the argument and takes a reference to its type. `name` is the parameter's, for
 * messages. Data that runs past its device allocation is MPI_ERR_BUFFER. An invalid argument gives
 * an empty host view whose `type` is NULL. */
int view_open(struct view *view, const char *name, const void *buffer, MPI_Count count,
              MPI_Datatype type);

/* The same for a type record that the caller holds. */
int view_open_as(struct view *view, const char *name, const void *buffer, MPI_Count count,
                 struct datatype *type);

void view_close(struct view *view);

/* Packed bytes [offset, offset + bytes) of a view, only for the functions that copy. The result
 * takes no reference to the type, and `whole` must stay open and where it is while they are used.
 */
static inline struct view view_part(const struct view *whole, size_t offset, size_t bytes)
{
    struct view part = *whole;
    part.whole = whole;
    part.start = offset;
    part.bytes = bytes;
    part.contiguous = whole->contiguous ? whole->contiguous + offset : NULL;
    return part;
}

static inline bool view_on_device(const struct view *view)
{
    return view->memory.kind != MEMORY_HOST;
}

/* Copy packed bytes [offset, offset + bytes) of the view to or from a contiguous spot of any place.
 * The work is queued on `stream`, or done on return where the CPU has to take part. The stream
 * belongs to the view's context, or for a host view to the spot's; it may be NULL if both are in
 * host memory. The caller orders these after the program's own work. */
int view_read(const struct view *view, size_t offset, size_t bytes, struct spot to,
              struct stream *stream);
int view_write(const struct view *view, size_t offset, size_t bytes, struct spot from,
               struct stream *stream);

/* view_write from a spot that holds the bytes already, rather than after queued work. */
int view_write_ready(const struct view *view, size_t offset, size_t bytes, struct spot from,
                     struct stream *stream);

/* view_read and view_write on a stream of their choice, and finished on return. A device spot needs
 * a device view. */
int view_fetch(const struct view *view, size_t offset, size_t bytes, struct spot to);
int view_store(const struct view *view, size_t offset, size_t bytes, struct spot from);

/* Waits for the program's work on every context that the view touches, as GPUMPI_SYNC says. */
int view_await_user_work(const struct view *view);

/* Marks the end of that work instead. */
int view_mark_user_work(const struct view *view, struct mark *mark);

/* view_await_user_work for each of a call's views in turn. `*awaited` starts as NULL, and spares a
 * second wait for one context. */
int view_await_user_work_once(const struct view *view, const struct context **awaited);

#endif
