/* On a shared GPU, a message of medium size is quicker as a device copy than through the ring only
 * if the copy meets no process switch. That depends on which ranks run kernels, and the driver does
 * not tell. So device copies are tried, and timed against what the ring would have taken. Once they
 * have lost too much, the trial pauses, for longer each time. Hold the job lock.
 */
#ifndef GPUMPI_P2P_TRIAL_H
#define GPUMPI_P2P_TRIAL_H

#include "topology/peer.h"

/* Whether the next medium message to the peer is to go as a device copy. */
bool trial_admits(const struct peer *peer);

/* This rank has just seen the end of a device copy that it could have made from `since` on. */
void trial_note_copy(size_t bytes, double since);

/* A message that was admitted has had to go another way. */
void trial_note_failure(void);

#endif
