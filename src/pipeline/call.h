/* Stages the arguments of one MPI call whole. A wrapper goes through three steps:
 *
 *     struct call call = {origin, family, form, request};
 *     describe_something(&call, BUFFER_ARG(buf, count, type), ...);
 *     return call_end(&call, call_begin(&call) ? host.Something(buf, count, type, ...) : 0);
 *
 * The description says what the call reads and writes on this rank. Its arguments point at the
 * wrapper's own parameters, so staging swaps in host images and the host MPI gets those. One
 * description thus serves the blocking, nonblocking and large-count forms. Collectives use a call
 * only to hold their images.
 *
 * Describing a host-only call allocates nothing. After an error the other steps do nothing.
 */
#ifndef GPUMPI_PIPELINE_CALL_H
#define GPUMPI_PIPELINE_CALL_H

#include "core/error.h"
#include "core/settings.h"
#include "datatype/view.h"

enum call_form {
    CALL_LOCAL,    /* finished on return, without waiting for a peer */
    CALL_BLOCKING, /* finished on return; drains first */
    CALL_NONBLOCKING,
    CALL_PERSISTENT
};

struct call {
    struct origin origin;
    enum family family;
    enum call_form form;
    MPI_Request *request;  /* the output parameter of a nonblocking or persistent form */
    int error;             /* the first one met */
    bool served;           /* The description did the whole call, so the host MPI is not called. */
    struct images *staged; /* the images; NULL until there is one */
    /* For an operation that a later call finishes: on success call_end leaves the images here, not
     * yet stored. The later call's description puts them in its `staged`. */
    struct images **keep;
    bool blocked; /* private: between progress_block and progress_unblock */
};

/* A parameter that points to integers or handles, each `width` bytes wide. */
struct array_arg {
    const char *name;
    void **pointer;
    size_t width;
};

struct buffer_arg {
    const char *name;
    void **pointer;
    MPI_Count count;
    MPI_Datatype *type;
};

#define ARRAY_ARG(array) ((struct array_arg){#array, (void **)&(array), sizeof *(array)})
#define BUFFER_ARG(buffer, count, type)                                                            \
    ((struct buffer_arg){#buffer, (void **)&(buffer), (count), &(type)})

enum access {
    ACCESS_NONE = 0,
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_UPDATE = ACCESS_READ | ACCESS_WRITE
};

/* Stages a device buffer as a packed image, replacing its pointer and its type. */
void call_buffer(struct call *call, struct buffer_arg buffer, enum access access);

/* Stages a device array of `length` entries, whatever the policy for data. The host copy of an
 * array that is read is valid at once, and lasts as long as the operation. */
void call_array(struct call *call, struct array_arg array, size_t length, enum access access);

/* Entry `index` of an integer array that is in host memory or has been staged. */
static inline MPI_Count array_at(struct array_arg array, size_t index)
{
    if (array.width == sizeof(int))
        return ((const int *)*array.pointer)[index];
    return ((const MPI_Count *)*array.pointer)[index];
}

/* For descriptions that lay out images themselves: host memory that lasts as long as the operation,
 * pinned if possible when `context` is not NULL. Its address is NULL after an error. */
struct spot call_scratch(struct call *call, struct context *context, size_t bytes);

/* Takes over a datatype made for an image in scratch memory, and frees it after the operation. */
void call_keep_type(struct call *call, MPI_Datatype type);

/* Ties a view, which the call takes over, to its packed image in scratch memory. The image is
 * filled before each start if the view is read, and stored after each success if it is written.
 * One that is both is stored after a failure too, which changes only what the host MPI wrote. */
void call_bind(struct call *call, struct view *view, struct spot image, enum access access);

/* The same for an image in the view's own layout, gaps included, whose base address is `base`. */
void call_bind_shaped(struct call *call, struct view *view, char *base, enum access access);

/* Fills the images and drains if the form blocks. Returns whether to call the host MPI. */
bool call_begin(struct call *call);

/* Stores the images, or leaves that to the request's completion. Raises any error of gpumpi's and
 * returns the code for the program. */
int call_end(struct call *call, int host_result);

#endif
