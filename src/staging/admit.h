/* Applies GPUMPI_STAGING to one data buffer. */
#ifndef GPUMPI_STAGING_ADMIT_H
#define GPUMPI_STAGING_ADMIT_H

#include "core/error.h"
#include "core/settings.h"
#include "datatype/view.h"

/* Sets `*stage` if gpumpi must move the view's bytes itself; otherwise the host MPI gets the
 * program's pointer. Under `forbid`, a device view is an error that names the parameter. */
int admit(const struct origin *origin, enum family family, const char *name,
          const struct view *view, bool *stage);

/* Where `auto` passes a buffer through, its context is made current for the host MPI. This gives
 * the thread its own back; call it at the end of the program's call, if upkeep_may_be_due. */
void admit_end_call(void);

#endif
