/* CUDA IPC: names for allocations, and a bounded cache of peers' allocations mapped here.
 * Thread-safe. Failure is never an error: the caller takes a route through host memory.
 */
#ifndef GPUMPI_DEVICE_IPC_H
#define GPUMPI_DEVICE_IPC_H

#include <stddef.h>
#include <stdint.h>

#include "device/context.h"

struct ipc_handle {
    char bytes[64];
};

/* What another process on the node needs to reach an address. Plain bytes: send or share them. */
struct ipc_name {
    struct ipc_handle handle;
    struct gpu_id gpu;
    uint64_t process; /* unique to the exporter */
    uint64_t context_id;
    uint64_t allocation_id;
    uint64_t allocation_bytes;
    char *base; /* in the exporter's address space */
    uint64_t offset;
    uint64_t status; /* the shared_name of its struct export_status */
};

bool ipc_get_handle(struct context *context, const struct allocation *allocation,
                    struct ipc_handle *handle);

enum ipc_result {
    IPC_MAPPED,
    IPC_NOT_NOW, /* for lack of room, or while a freed allocation is mapped at the same address */
    IPC_REFUSED
};

enum ipc_result ipc_map(struct context *context, const struct ipc_handle *handle, char **at);

/* Waits for the whole context. Does nothing if that is gone. */
void ipc_unmap(struct context *context, const char *at);

/* Names `address`, which lies in `allocation`. */
bool ipc_export(struct context *context, const struct allocation *allocation, const char *address,
                struct ipc_name *name);

struct ipc_mapping;

/* Returns the named address as `context` sees it, or NULL. It stays mapped until ipc_release.
 * This process's own names resolve without a mapping, but only in the context that made them. */
char *ipc_open(struct context *context, const struct ipc_name *name, struct ipc_mapping **mapping);

/* The same, even past GPUMPI_IPC_LIMIT, for a peer that has no other way to deliver. */
char *ipc_open_regardless(struct context *context, const struct ipc_name *name,
                          struct ipc_mapping **mapping);

/* Call once the GPU has finished with the address. The mapping stays cached. NULL is allowed. */
void ipc_release(struct ipc_mapping *mapping);

/* Unmaps everything that is cached and not in use. */
void ipc_close_idle(void);

#endif
