/* One round of a receive that gpumpi drives, into memory of any kind. Each function starts the
 * round for a request, which completes later; call them without the lock.
 */
#ifndef GPUMPI_P2P_INBOUND_H
#define GPUMPI_P2P_INBOUND_H

#include "p2p/p2p_request.h"
#include "p2p/unexpected.h"

/* Matches an unexpected message, or else posts a receive in the host MPI. */
int inbound_start(struct p2p_request *p2p);

/* Receives a matched message. `record` is what unexpected_redeem gave for it, and is taken over. */
int inbound_start_matched(struct p2p_request *p2p, MPI_Message *message, struct unexpected *record);

/* Takes over the host's receive into the request's own buffer, and frees it in the end. */
int inbound_adopt(struct p2p_request *p2p, MPI_Request request);

/* Carries on from the host's completed receive into the request's own buffer. */
int inbound_resume(struct p2p_request *p2p, const MPI_Status *status);

/* For the round under way, if any, when the program frees its request. Hold the lock. */
void inbound_note_freed(const struct p2p_request *p2p);

/* Lets the sender finish, for an offer of which a truncated receive got the first `bytes`. */
void inbound_decline(const struct offer *offer, size_t bytes);

/* Whether an offer has ever landed in a host buffer here. From then on, large host receives are
 * driven too, so that their senders need not spill while this rank waits for something else. */
extern atomic_bool inbound_hosts_get_offers;

#endif
