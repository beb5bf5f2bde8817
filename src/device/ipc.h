/* CUDA IPC itself. staging/export.h and staging/import.h decide what is mapped, and for how long.
 * Thread-safe.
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

#endif
