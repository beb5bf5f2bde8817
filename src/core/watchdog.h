/* GPUMPI_WATCHDOG: says what an MPI call is waiting for once it has lasted too long, and again each
 * time that wait has doubled. A thread keeps the time, since the call may be inside the host MPI.
 */
#ifndef GPUMPI_CORE_WATCHDOG_H
#define GPUMPI_CORE_WATCHDOG_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/host.h"

enum {
    WATCHDOG_MOST_LISTED = 16
};

/* What a wrapper knows of its call. All but `call` may be left zero. */
struct subject {
    const char *call;
    const char *peer_role; /* "source", "dest" and so on, if `peer` is set */
    int peer;
    bool has_tag;
    int tag;
    bool has_data;
    MPI_Count count;
    MPI_Datatype type;
    const MPI_Request *started; /* where the call puts a new request */
    const MPI_Request *awaited; /* in host memory */
    int awaited_count;
    bool only_tests; /* It returns whether or not those have completed. */
};

/* The caller sets `subject`, and zeroes the rest. */
struct watch {
    struct subject subject;
    MPI_Count bytes;
    double start, patience;
    pthread_t thread;
    bool overdue;
    struct watch *next;
};

void watchdog_start(void);
void watchdog_enter(struct watch *watch);
void watchdog_leave(struct watch *watch);

/* Set while the watchdog wants a thread that is polling in gpumpi to call watchdog_answer. Only a
 * thread that is in an overdue call answers, so a progress thread cannot speak for a blocked one.
 */
extern atomic_bool watchdog_asks;
void watchdog_answer(void) __attribute__((cold));

/* Names the function that prints each transfer in flight and its state, with error_warn. */
void watchdog_list_transfers_with(void (*list)(void));

#endif
