/* The parameter of the kernel that makes many copies, shared by its C caller and its CUDA source.
 */
#ifndef GPUMPI_COLL_COPY_ARGS_H
#define GPUMPI_COLL_COPY_ARGS_H

#include <stddef.h>

enum {
    COPY_LIST_LENGTH = 64,
    COPY_ITEM_BYTES = 16 /* what a thread moves in one step */
};

struct listed_copy {
    char *to;
    const char *from;
    size_t bytes;
};

struct copy_args {
    size_t count;
    size_t longest; /* in items */
    struct listed_copy copies[COPY_LIST_LENGTH];
};

#endif
