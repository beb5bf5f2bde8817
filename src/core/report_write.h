/* Writes the tally as GPUMPI_REPORT asks: a table on standard error, or JSON. */
#ifndef GPUMPI_CORE_REPORT_WRITE_H
#define GPUMPI_CORE_REPORT_WRITE_H

/* Stops the job now if the report's file cannot be written, so that no run is wasted. */
void report_write_at_finalize(void);

#endif
