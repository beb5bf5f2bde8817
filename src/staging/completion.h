/* MPI's calls on requests, for any mix of the host's own requests and those in the side table.
 * Each takes the arguments of the MPI function it is named after, and raises its own errors.
 */
#ifndef GPUMPI_STAGING_COMPLETION_H
#define GPUMPI_STAGING_COMPLETION_H

#include "core/host.h"

int completion_wait(MPI_Request *request, MPI_Status *status);
int completion_test(MPI_Request *request, int *flag, MPI_Status *status);
int completion_waitall(int count, MPI_Request *requests, MPI_Status *statuses);
int completion_testall(int count, MPI_Request *requests, int *flag, MPI_Status *statuses);
int completion_waitany(int count, MPI_Request *requests, int *index, MPI_Status *status);
int completion_testany(int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status);
int completion_waitsome(int count, MPI_Request *requests, int *done, int *indices,
                        MPI_Status *statuses);
int completion_testsome(int count, MPI_Request *requests, int *done, int *indices,
                        MPI_Status *statuses);

int completion_get_status(MPI_Request request, int *flag, MPI_Status *status);
int completion_get_status_all(int count, const MPI_Request *requests, int *flag,
                              MPI_Status *statuses);
int completion_get_status_any(int count, const MPI_Request *requests, int *index, int *flag,
                              MPI_Status *status);
int completion_get_status_some(int count, const MPI_Request *requests, int *done, int *indices,
                               MPI_Status *statuses);

int completion_start(MPI_Request *request);
int completion_startall(int count, MPI_Request *requests);
int completion_cancel(MPI_Request *request);
int completion_free(MPI_Request *request);

#endif
