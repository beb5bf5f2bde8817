#include "p2p/detour.h"

#include "core/backend.h"
#include "core/settings.h"
#include "staging/export.h"

/* Up to this, the ring may have been chosen for costing less than a relay. */
#define LARGEST_RING_BY_CHOICE ((size_t)4 << 20)

/* A datatype with gaps has to be packed, so for it the relay is the best route. */
void detour_through_relay(const struct sender *sender)
{
    const struct view *view = sender->view;
    if (view->contiguous && !view->scattered)
        report_detour(sender->origin, export_relay_reason(&view->memory), view->bytes);
}

void detour_through_ring(const struct sender *sender, bool to_host, bool spilled)
{
    const struct view *view = sender->view;
    enum detour reason = DETOUR_NO_RESOURCES;
    if (!view_on_device(view))
        return;
    if (settings.staging[FAMILY_P2P] != POLICY_AUTO)
        reason = DETOUR_POLICY;
    else if (settings.ipc == IPC_OFF)
        reason = DETOUR_IPC_OFF;
    else if (spilled)
        reason = DETOUR_LATE_PEER;
    else if (to_host)
        reason = DETOUR_HOST_PEER;
    else if (!export_can_reach(sender->peer->node_rank))
        reason = DETOUR_UNMAPPED;
    else if (view->bytes <= LARGEST_RING_BY_CHOICE)
        return;
    report_detour(sender->origin, reason, view->bytes);
}

void detour_whole(const struct origin *origin, const struct view *view, size_t bytes,
                  enum detour otherwise)
{
    enum detour by_setting = backend_takes("MPI_Send") ? DETOUR_NOT_PASSED : DETOUR_POLICY;
    enum detour reason = offers_in_use ? otherwise : by_setting;
    if (view_on_device(view) && reason != DETOUR_STAGED_WHOLE)
        report_detour(origin, reason, bytes);
}
