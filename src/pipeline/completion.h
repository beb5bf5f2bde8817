/* MPI's calls on requests, for any mix of the host's own requests and those in the side table.
 * Each takes the arguments of the MPI function it is named after, and raises its own errors.
 */
#ifndef GPUMPI_PIPELINE_COMPLETION_H
#define GPUMPI_PIPELINE_COMPLETION_H

#include "core/host.h"

int completion_wait(MPI_Request *handle, MPI_Status *status);
int completion_test(MPI_Request *handle, int *flag, MPI_Status *status);
int completion_waitall(int count, MPI_Request *handles, MPI_Status *statuses);
int completion_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses);
int completion_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status);
int completion_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status);
int completion_waitsome(int count, MPI_Request *handles, int *done, int *indices,
                        MPI_Status *statuses);
int completion_testsome(int count, MPI_Request *handles, int *done, int *indices,
                        MPI_Status *statuses);

int completion_get_status(MPI_Request handle, int *flag, MPI_Status *status);
int completion_get_status_all(int count, const MPI_Request *handles, int *flag,
                              MPI_Status *statuses);
int completion_get_status_any(int count, const MPI_Request *handles, int *index, int *flag,
                              MPI_Status *status);
int completion_get_status_some(int count, const MPI_Request *handles, int *done, int *indices,
                               MPI_Status *statuses);

int completion_start(MPI_Request *handle);
int completion_startall(int count, MPI_Request *handles);
int completion_cancel(MPI_Request *handle);
int completion_free(MPI_Request *handle);

#endif
