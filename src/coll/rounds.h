/* How ranks that have no vote agree to move an irregular call in chunks. They do so for a
 * persistent call, and for a blocking one whose size they all know.
 */
#ifndef GPUMPI_COLL_ROUNDS_H
#define GPUMPI_COLL_ROUNDS_H

#include "pipeline/plan.h"

/* The call goes on in chunks, or is staged whole. */
extern const struct step rounds_steps[];

#endif
