/* What MPI_Sendrecv needs of receives. */
#ifndef GPUMPI_P2P_RECEIVE_H
#define GPUMPI_P2P_RECEIVE_H

#include "p2p/truncation.h"

/* A receive into host memory that the host MPI does, and that an offer may land in. */
struct host_receive {
    MPI_Datatype type; /* to give the host MPI: the program's, or its layout in bytes */
    /* Private. */
    struct datatype *record;
    size_t capacity;
    struct small_buffer small;
};

/* Whether a blocking host call may do this receive. */
bool receive_may_block(const struct p2p_args *args);

/* Call these two before such a call. */
void receive_prepare(struct host_receive *receive, const struct p2p_args *args);
void receive_save(struct host_receive *receive, const struct p2p_args *args);

/* Call after it. Fetches the payload if an offer has come, delivers the status, raises any error of
 * gpumpi's, and returns the code for the program. */
int receive_conclude(const struct origin *origin, struct host_receive *receive,
                     const struct p2p_args *args, int host_result, const MPI_Status *arrived,
                     MPI_Status *status);

/* A blocking receive from MPI_PROC_NULL. MPICH 4.0 gives the right status only in this form. */
int receive_from_nobody(const struct p2p_args *args, MPI_Status *status);

#endif
