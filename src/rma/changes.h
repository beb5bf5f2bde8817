/* Finds the parts of some device memory that have changed since they were last downloaded.
 *
 * The GPU keeps 128-bit digests of each page, and compares them with the memory in one kernel. Only
 * the pages that differ cross to the host. Small memory is downloaded whole, as is any while there
 * is no kernel or no room for the digests. The caller does the locking, and waits for the program's
 * work first.
 */
#ifndef GPUMPI_RMA_CHANGES_H
#define GPUMPI_RMA_CHANGES_H

#include "datatype/view.h"
#include "device/heap.h"

struct changes {
    const struct view *device; /* of bytes */
    size_t page_bytes, pages;
    size_t skew; /* Pages count from this many bytes before the memory. */
    struct heap_block digests;
    unsigned char *stale; /* for each page: its digests say nothing */
};

/* Is given bytes of the memory, from `offset` on, as they are now. */
typedef void changes_visitor(void *user, size_t offset, const char *contents, size_t bytes);

/* At first everything counts as changed. The view must stay where it is. */
int changes_open(struct changes *changes, const struct view *device);

/* A zeroed record is allowed. */
void changes_close(struct changes *changes);

/* Visits at least what has changed. */
int changes_download(struct changes *changes, changes_visitor *visit, void *user);

/* Visits one range, changed or not. */
int changes_download_range(struct changes *changes, size_t offset, size_t bytes,
                           changes_visitor *visit, void *user);

/* Call when gpumpi itself writes a range. The program may put the old contents back. */
void changes_forget(struct changes *changes, size_t offset, size_t bytes);

#endif
