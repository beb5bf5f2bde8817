/* A dissemination barrier made of point-to-point messages with a deadline. A collective would be
 * matched, without complaint, by the first collective of a rank that runs without gpumpi.
 */
#include "core/rollcall.h"

#include <stdio.h>
#include <string.h>

#include "config.h"
#include "core/error.h"
#include "core/job.h"
#include "core/settings.h"

enum {
    ROLLCALL_TAG = 32749,
    ANSWER_BYTES = 512 + SETTINGS_MAX_VALUE
};

#define GREETING "gpumpi version "

static _Noreturn void stop_for_absence(int peer)
{
    error_stop("rank %d did not answer the roll call (waited up to %g s): it, or a rank it waits "
               "for, runs without gpumpi or with another GPUMPI_STAGING. Run every rank under "
               "gpumpi with the same settings, or set GPUMPI_STAGING=whole to mix with plain "
               "ranks; GPUMPI_STARTUP_TIMEOUT sets the wait",
               peer, settings.startup_timeout);
}

static void compare_answers(const char *mine, const char *theirs, int peer)
{
    if (strncmp(theirs, GREETING, strlen(GREETING)) != 0)
        stop_for_absence(peer);
    while (*mine) {
        int my_length = (int)strcspn(mine, "\n");
        int their_length = (int)strcspn(theirs, "\n");
        if (strncmp(mine, theirs, (size_t)my_length + 1) != 0)
            error_stop("this rank has %.*s but rank %d has %.*s; give every rank the same",
                       my_length, mine, peer, their_length, theirs);
        mine += my_length + 1;
        theirs += my_length + 1;
    }
}

void rollcall_run(void)
{
    char mine[ANSWER_BYTES] = GREETING PACKAGE_VERSION "\n";
    settings_describe_shared(mine + strlen(mine), sizeof mine - strlen(mine));
    double deadline = job_clock() + settings.startup_timeout;

    for (long distance = 1; distance < job.size; distance *= 2) {
        int to = (int)((job.rank + distance) % job.size);
        int from = (int)((job.rank - distance + job.size) % job.size);
        char theirs[ANSWER_BYTES + 1] = "";
        MPI_Request requests[2];
        MPI_Status statuses[2];
        host.Irecv(theirs, ANSWER_BYTES, MPI_CHAR, from, ROLLCALL_TAG, MPI_COMM_WORLD, requests);
        host.Isend(mine, ANSWER_BYTES, MPI_CHAR, to, ROLLCALL_TAG, MPI_COMM_WORLD, requests + 1);
        int answered = 0;
        for (unsigned turns = 0; !answered; job_relax(&turns)) {
            host.Testall(2, requests, &answered, statuses);
            if (!answered && job_clock() > deadline)
                stop_for_absence(from);
        }
        compare_answers(mine, theirs, from);
    }
}
