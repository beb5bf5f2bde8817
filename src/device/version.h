/* What to tell a user about CUDA. Versions are CUDA's numbers, such as 12050 for 12.5. */
#ifndef GPUMPI_DEVICE_VERSION_H
#define GPUMPI_DEVICE_VERSION_H

#include <stdbool.h>

/* Of the toolkit that gpumpi was built with. */
int version_of_toolkit(void);

/* Loads the driver if need be, and gives its version and file. False if the machine has none. */
bool version_of_driver(int *version, const char **file);

#endif
