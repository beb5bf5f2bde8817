/* What MPI_Sendrecv needs of receives. */
#ifndef GPUMPI_P2P_RECEIVE_H
#define GPUMPI_P2P_RECEIVE_H

#include "p2p/p2p.h"

/* Whether a blocking host call may do this receive into host memory. */
bool receive_may_block(const struct p2p_args *args);

/* Finishes a blocking receive that the host MPI has done, which may have brought an offer. Delivers
 * the status, raises any error of gpumpi's, and returns the code for the program. */
int receive_conclude(const struct origin *origin, const struct p2p_args *args, int host_result,
                     const MPI_Status *arrived, MPI_Status *status);

/* A blocking receive from MPI_PROC_NULL. MPICH 4.0 gives the right status only in this form. */
int receive_from_nobody(const struct p2p_args *args, MPI_Status *status);

#endif
