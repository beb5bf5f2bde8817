/* Stand-ins for the large-count functions on a host from before MPI 4, so that HOST_LARGE needs no
 * test. Each calls the int form. Functions with arrays of counts get none.
 */
#ifndef GPUMPI_CORE_HOST_NARROW_H
#define GPUMPI_CORE_HOST_NARROW_H

/* Puts them in the host's table, where it lacks the real ones. */
void host_narrow_lacking(void);

#endif
