/* A note is what an origin tells the owner of a shadowed window about bytes that it has updated. */
#ifndef GPUMPI_RMA_NOTE_H
#define GPUMPI_RMA_NOTE_H

#include <stdint.h>

/* `rows` runs of `bytes` each, `pitch` apart, from byte `first` of the window on. They may reach
 * past its end. If there are several, the pitch is above their length. */
struct note {
    uint64_t first, bytes, rows, pitch;
    uint64_t overwritten; /* Every byte was written. If not, only a comparison tells which were. */
};

#define NOTE_OF_EVERYTHING ((struct note){.bytes = INT64_MAX, .rows = 1})

enum {
    NOTES_AT_ONCE = 256 /* from one origin to one target; more are merged into one */
};

static inline uint64_t note_end(const struct note *note)
{
    return note->first + (note->rows - 1) * note->pitch + note->bytes;
}

#endif
