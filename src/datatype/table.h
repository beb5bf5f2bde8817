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
 * the layout's type record. */
int table_get(struct table **tables, const struct layout *layout, struct stream *stream,
              struct table_address *address);

/* Empties the list without waiting. Its memory is reused once the work queued so far has ended. */
void tables_retire(struct table **tables);

/* Waits for the retired tables and frees them. */
void tables_finish(void);

#endif
