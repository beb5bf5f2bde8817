/* The GPUMPI_* settings, read once before the host MPI starts and constant once gpumpi has. */
#ifndef GPUMPI_CORE_SETTINGS_H
#define GPUMPI_CORE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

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
    SYNC_DEVICE,
    SYNC_NARROW,
    SYNC_UNSET /* for a thread or a communicator: as GPUMPI_SYNC says */
};

enum ipc_mode {
    IPC_USER,
    IPC_OWN,
    IPC_OFF
};

enum kernel_use {
    KERNELS_ON,
    KERNELS_OFF
};

enum nccl_use {
    NCCL_OFF,
    NCCL_ON
};

enum host_cuda {
    HOST_CUDA_DETECT,
    HOST_CUDA_YES,
    HOST_CUDA_NO
};

enum {
    SETTINGS_MAX_VALUE = 1000
};

struct report_setting {
    enum {
        REPORT_NONE,
        REPORT_TABLE,
        REPORT_JOB_FILE,
        REPORT_RANK_FILES
    } form;
    char file[SETTINGS_MAX_VALUE + 1];
};

struct settings {
    enum policy staging[FAMILY_COUNT];
    enum sync_mode sync;
    enum ipc_mode ipc;
    enum kernel_use kernels;
    enum nccl_use nccl;
    size_t chunk_size;
    size_t pinned_limit;
    size_t device_limit;
    size_t ipc_limit;
    double startup_timeout, finalize_timeout;
    double watchdog; /* 0 when off */
    enum host_cuda host_cuda;
    struct report_setting report;
};

extern struct settings settings;

/* Reads the site file, then the environment. A bad value stops the process, naming the variable and
 * what it accepts. */
void settings_load(void);

/* Warns of each name that looks like a setting and is none. One rank of a job calls it. */
void settings_warn_of_unknown(void);

/* Prints each setting with its value, default and meaning. */
void settings_print(FILE *out);

/* Writes the settings that all ranks must share as "NAME=value" lines, in a canonical spelling. */
void settings_describe_shared(char *text, size_t capacity);

/* Reads a value as GPUMPI_SYNC would, and may change the text. Returns false if it is not one. */
bool settings_parse_sync(char *text, enum sync_mode *mode);
const char *settings_sync_word(enum sync_mode mode);

/* Whether the family may use protocols of gpumpi's own, which need gpumpi on every rank. */
static inline bool family_cooperates(enum family family)
{
    return settings.staging[family] == POLICY_AUTO || settings.staging[family] == POLICY_PIPELINE;
}

#endif
