/* The GPUMPI_* settings, read once before the host MPI starts and constant afterwards. */
#ifndef GPUMPI_CORE_SETTINGS_H
#define GPUMPI_CORE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

enum family {
    FAMILY_P2P,
    FAMILY_COLL,
    FAMILY_REDUCE,
    FAMILY_RMA,
    FAMILY_IO,
    FAMILY_OTHER, /* Pack, constructors and the like: follows the first word of GPUMPI_STAGING */
    FAMILY_COUNT
};

enum policy {
    POLICY_AUTO,
    POLICY_PIPELINE,
    POLICY_WHOLE,
    POLICY_PASSTHROUGH,
    POLICY_FORBID,
    POLICY_OFF
};

enum sync_mode {
    SYNC_DEFAULT,
    SYNC_NONE,
    SYNC_DEVICE
};

enum ipc_mode {
    IPC_USER,
    IPC_OWN,
    IPC_OFF
};

struct settings {
    enum policy staging[FAMILY_COUNT];
    enum sync_mode sync;
    enum ipc_mode ipc;
    size_t chunk_size;
    size_t pinned_limit;
    size_t device_limit;
    size_t ipc_limit;
    double startup_timeout;
};

extern struct settings settings;

/* Reads the environment. A bad value stops the process, naming the variable and what it accepts. */
void settings_load(void);

/* Writes the settings that all ranks must share as "NAME=value" lines, in a canonical spelling. */
void settings_describe_shared(char *text, size_t capacity);

/* Whether the family may use protocols of gpumpi's own, which need gpumpi on every rank. */
static inline bool family_cooperates(enum family family)
{
    return settings.staging[family] == POLICY_AUTO || settings.staging[family] == POLICY_PIPELINE;
}

#endif
