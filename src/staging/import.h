/* Other ranks' device memory, mapped here by the names that staging/export.h gave it.
 *
 * A mapping covers a whole allocation, and is kept until its owner has freed the memory or
 * GPUMPI_IPC_LIMIT needs the room. Closing one waits for every stream, so that is done only while
 * the context is idle. Failure to map is never an error: the owner is told, and offers another
 * route when it is next asked. Thread-safe.
 */
#ifndef GPUMPI_STAGING_IMPORT_H
#define GPUMPI_STAGING_IMPORT_H

#include "device/ipc.h"

struct import;

/* Returns the named address as `context` sees it, or NULL. It stays mapped until import_release.
 * This process's own names resolve without a mapping, but only in the context that made them. */
char *import_open(struct context *context, const struct ipc_name *name, struct import **import);

/* The same, even past GPUMPI_IPC_LIMIT or a refusal, for a peer with no other way to deliver. */
char *import_open_regardless(struct context *context, const struct ipc_name *name,
                             struct import **import);

/* Whether import_open would find another process's name mapped already. */
bool import_is_open(const struct context *context, const struct ipc_name *name);

/* Call once the GPU has finished with the address. The mapping is kept. NULL is allowed. */
void import_release(struct import *import);

/* import_release for memory that its owner is likely to free next, such as a window's. The mapping
 * is closed now, unless it is still in use or the context is busy. */
void import_release_and_close(struct import *import);

/* Closes the mappings of memory that has been freed, in each context that is idle or soon is. */
void import_close_freed(enum patience patience);

/* For MPI_Finalize: closes all that are not in use. */
void import_close_all(void);

#endif
