/* gpumpi's own interface. A program needs none of it to run under gpumpi. */
#ifndef GPUMPI_H
#define GPUMPI_H

#ifdef __cplusplus
extern "C" {
#endif

/* Reads one of this process's counters. Returns 0, or -1 if there is none of that name.
 *
 *   transfers.ROUTE, bytes.ROUTE   ROUTE is whole, ring, ipc, relay, messages or passthrough
 *   fallbacks.REASON               REASON is spill, pinned_limit, pin_refused, device_memory,
 *                                  shared_memory, ipc_refused or no_kernels
 *   held.MEMORY, peak.MEMORY       in bytes; MEMORY is pinned, device or mapped
 */
int gpumpi_counter(const char *name, unsigned long long *value);

#ifdef __cplusplus
}
#endif

#endif
