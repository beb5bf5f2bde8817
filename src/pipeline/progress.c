#include "pipeline/progress.h"

struct progress progress;
_Thread_local bool progress_host_is_off_limits, progress_host_is_at_rest;

/* A probe makes the host advance everything, unless it is on a communicator of one rank. */
void progress_host(void)
{
    int found;
    if (job.agreed)
        host.Iprobe(job.rank, 0, job.world, &found, MPI_STATUS_IGNORE);
}

int progress_wait(MPI_Request *request, MPI_Status *status)
{
    for (unsigned turns = 0; !progress_is_idle(); progress_turn(&turns)) {
        int done = 0;
        int result = host.Test(request, &done, status);
        if (done || result != MPI_SUCCESS) {
            progress_settle();
            return result;
        }
    }
    return BLOCKING(host.Wait(request, status));
}

int progress_await(struct mark *mark)
{
    int error = mark_poll(mark);
    for (unsigned turns = 0; !mark_passed(mark); error = mark_poll(mark))
        progress_turn(&turns);
    return error;
}
