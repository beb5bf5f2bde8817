#ifndef GPUMPI_TESTS_RMA_REFUSING_HOST_H
#define GPUMPI_TESTS_RMA_REFUSING_HOST_H

enum refusal {
    REFUSE_NOTHING,
    REFUSE_ATTACH,
    REFUSE_LOCK_ALL,
    REFUSALS
};

/* Has the host MPI fail every such call from now on. */
__attribute__((visibility("default"))) void host_refuse(enum refusal calls);

/* How many dynamic windows the host MPI has made, less the windows that it has freed. */
__attribute__((visibility("default"))) int host_open_windows(void);

#endif
