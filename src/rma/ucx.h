/* A fault of MPICH over UCX before 1.16 (seen with 1.13.1, 1.14.1 and 1.15.0): a fence or a flush
 * of all targets can return while a large Put still reads its buffer, or a Get still fills it. The
 * requests of Rput and Rget are reliable there, and that MPICH allows them in any epoch.
 */
#ifndef GPUMPI_RMA_UCX_H
#define GPUMPI_RMA_UCX_H

#include <stdbool.h>

bool ucx_flushes_too_early(void);

#endif
