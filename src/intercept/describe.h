/* The library's part of gpumpi-info. These are exported, but no part of gpumpi.h. */
#ifndef GPUMPI_INTERCEPT_DESCRIBE_H
#define GPUMPI_INTERCEPT_DESCRIBE_H

#include <stdbool.h>
#include <stdio.h>

/* Prints the build, the host MPI, the driver and the settings. Needs no MPI_Init. */
void gpumpi_describe(FILE *out);

/* Whether the policy lets point-to-point calls take device memory. */
bool gpumpi_moves_messages(void);

#endif
