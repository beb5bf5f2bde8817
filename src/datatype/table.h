/* Copies of a layout's nodes and entries in device memory, one for each context that packs it.
 * Thread-safe.
 */
#ifndef GPUMPI_DATATYPE_TABLE_H
#define GPUMPI_DATATYPE_TABLE_H

#include "datatype/layout.h"
#include "device/stream.h"

struct table;

struct table_address {
    const struct layout_node *nodes; /* NULL if there is no device memory to be had */
    const struct entry *entries;
};

/* Finds or makes the copy for work that is about to be queued on `stream`. `tables` is the list in
 * the layout's type record. The stream waits for the upload, and the caller does not. */
int table_get(struct table **tables, const struct layout *layout, struct stream *stream,
              struct table_address *address);

/* Marks the end of the upload of the context's copy, if one is under way. */
int table_mark_upload(struct table **tables, const struct context *context, struct mark *mark);

/* Empties the list without waiting. Its memory is reused once the work queued so far has ended. */
void tables_retire(struct table **tables);

/* Waits for the retired tables and frees them. */
void tables_finish(void);

#endif
