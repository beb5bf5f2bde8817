/* The simulated driver's GPUMPI_SIM_* variables, read at its first call. A bad value ends the
 * process with the variable's name and the accepted values. sim/README.md shows their use.
 */
#ifndef GPUMPI_SIM_SETTINGS_H
#define GPUMPI_SIM_SETTINGS_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_DEVICES = 16,
    MAX_FAILURES = 32,
    MAX_CALL_NAME = 64
};

enum gpu_identity {
    GPU_SHARED,  /* every process sees the same GPUs */
    GPU_PEER,    /* each has its own, and can open the others' IPC handles */
    GPU_ISOLATED /* each has its own, and cannot */
};

enum ordinary_memory {
    ORDINARY_HOST,
    ORDINARY_DEVICE,
    ORDINARY_MANAGED
};

/* Uses `first` to `last` of a call fail. The name "any" counts all calls together. */
struct failure {
    char call[MAX_CALL_NAME];
    uint64_t first, last;
    uint64_t uses;
};

struct sim_settings {
    int devices;                           /* DEVICES */
    size_t memory;                         /* MEMORY: bytes of each device */
    int version;                           /* VERSION: of CUDA, as the driver gives it */
    uint64_t seed;                         /* SEED */
    uint64_t delay;                        /* DELAY: most microseconds that work is held back */
    enum gpu_identity gpu;                 /* GPU */
    enum ordinary_memory ordinary;         /* ORDINARY: what other memory is reported as */
    struct failure failures[MAX_FAILURES]; /* FAIL */
    int failure_count;
    const char *fail_from; /* FAIL_FROM: part of the name of the file whose calls count, or NULL */
};

extern struct sim_settings settings;

void settings_read(void);

/* Reads ORDINARY alone, for use before the first call. */
enum ordinary_memory settings_read_ordinary(void);

#endif
