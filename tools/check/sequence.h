/* Known data for the checks and the timings. Element i of a sequence of ints is
 * base + slope * (i % PERIOD), so sums of sequences are sequences.
 */
#ifndef GPUMPI_TOOLS_SEQUENCE_H
#define GPUMPI_TOOLS_SEQUENCE_H

#include "../../bench/support/buffer.h"

/* Zeroed, and to be given to free(). Ends the process if there is no memory. */
int *host_ints(size_t count);

/* These have a slope of 1. */
void write_sequence(struct buffer buffer, int base);
bool holds_sequence(struct buffer buffer, int base);

/* Between the elements at multiples of `stride` there must be zeros. */
bool holds_strided(struct buffer buffer, int base, int slope, size_t stride);

/* The sum of the sequences with the bases 1 to `ranks`. */
bool holds_sum(struct buffer buffer, int ranks);

#endif
