/* Where in a Python script an MPI call was made. gpumpi does not link Python: it looks for the
 * interpreter's stable interface in the running process.
 */
#ifndef GPUMPI_CORE_PYTHON_SITE_H
#define GPUMPI_CORE_PYTHON_SITE_H

#include <stdbool.h>
#include <stddef.h>

void python_site_start(void);

/* Writes "function (file:line)" for this thread's innermost frame outside installed packages, or
 * else its innermost one. `caller` is the return address from MPI into the program. Returns false
 * if Python did not make the call. Hold no lock, since this may wait for the interpreter's. */
bool python_site_name(void *caller, char *name, size_t capacity);

#endif
