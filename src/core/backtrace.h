/* Call stacks, by libunwind. */
#ifndef GPUMPI_CORE_BACKTRACE_H
#define GPUMPI_CORE_BACKTRACE_H

/* Writes the calling thread's stack to standard error, a frame a line. */
void backtrace_print(void);

#endif
