/* Tells the report why a large message has missed the best route. Each function is called where
 * that route is taken, and says nothing if no better one exists for such a message.
 */
#ifndef GPUMPI_P2P_DETOUR_H
#define GPUMPI_P2P_DETOUR_H

#include "p2p/sender.h"

void detour_through_relay(const struct sender *sender);
void detour_through_ring(const struct sender *sender, bool to_host, bool spilled);

/* For a send or a receive. `otherwise` is the reason if no setting is. */
void detour_whole(const struct origin *origin, const struct view *view, size_t bytes,
                  enum detour otherwise);

#endif
