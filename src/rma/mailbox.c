#include "rma/mailbox.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/sizes.h"

/* Each word of a slot holds 32 bits of its note, under the number of the ring's lap, and is written
 * by MPI_MAX. So a half-written slot shows, and a slow origin cannot spoil a later note. */
enum {
    SLOTS = 1024,
    SLOT_WORDS = sizeof(struct note) / sizeof(uint32_t),
    LAP_SHIFT = 32
};

#define NO_SHADOW (INT64_MIN / 2)

struct mailbox_ring {
    int64_t slots[SLOTS][SLOT_WORDS];
    /* The rest is not exposed. */
    uint32_t lap_taken[SLOTS];
    struct note taken[SLOTS + 1];
};

struct mailbox {
    MPI_Win win;
    bool has_shadow;
    int64_t awaited; /* the first ticket whose note has not been taken */
    /* The window starts here. */
    int64_t tickets;
    struct mailbox_ring ring[];
};

int mailbox_new(bool has_shadow, struct mailbox **mailbox)
{
    *mailbox = calloc(1, sizeof **mailbox + (has_shadow ? sizeof(struct mailbox_ring) : 0));
    if (!*mailbox)
        return fail_no_memory();
    (*mailbox)->win = MPI_WIN_NULL;
    (*mailbox)->has_shadow = has_shadow;
    (*mailbox)->tickets = has_shadow ? 0 : NO_SHADOW;
    return 0;
}

int mailbox_connect(struct mailbox *mailbox, MPI_Comm comm)
{
    size_t bytes = sizeof(int64_t) * (mailbox->has_shadow ? 1 + SLOTS * SLOT_WORDS : 1);
    TRY(host.Win_create(&mailbox->tickets, (MPI_Aint)bytes, sizeof(int64_t), MPI_INFO_NULL, comm,
                        &mailbox->win));
    host.Win_set_errhandler(mailbox->win, MPI_ERRORS_RETURN);
    return host.Win_lock_all(MPI_MODE_NOCHECK, mailbox->win);
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox && mailbox->win != MPI_WIN_NULL) {
        host.Win_unlock_all(mailbox->win);
        host.Win_free(&mailbox->win);
    }
    free(mailbox);
}

static int64_t lap_of(int64_t ticket)
{
    return ticket / SLOTS + 1;
}

static void encode(const struct note *note, int64_t ticket, int64_t words[SLOT_WORDS])
{
    uint32_t parts[SLOT_WORDS];
    memcpy(parts, note, sizeof parts);
    for (int word = 0; word < SLOT_WORDS; word++)
        words[word] = lap_of(ticket) << LAP_SHIFT | parts[word];
}

int mailbox_post(struct mailbox *mailbox, int target, const struct note *notes, size_t count,
                 bool *wanted)
{
    int64_t drawn = (int64_t)count, ticket = 0;
    TRY(host.Fetch_and_op(&drawn, &ticket, MPI_INT64_T, target, 0, MPI_SUM, mailbox->win));
    TRY(host.Win_flush(target, mailbox->win));
    *wanted = ticket >= 0;
    if (!*wanted)
        return 0;

    int64_t words[NOTES_AT_ONCE][SLOT_WORDS];
    for (size_t index = 0; index < count; index++)
        encode(&notes[index], ticket + (int64_t)index, words[index]);
    int error = 0;
    for (size_t done = 0, run = 0; done < count && !error; done += run) {
        size_t slot = ((size_t)ticket + done) % SLOTS;
        run = smaller(count - done, SLOTS - slot);
        int length = (int)run * SLOT_WORDS;
        error = host.Accumulate(words[done], length, MPI_INT64_T, target,
                                (MPI_Aint)(1 + slot * SLOT_WORDS), length, MPI_INT64_T, MPI_MAX,
                                mailbox->win);
    }
    return error_first(error, host.Win_flush(target, mailbox->win));
}

enum slot_state {
    SLOT_READY,
    SLOT_NOT_YET,
    SLOT_OVERWRITTEN
};

static enum slot_state decode(const volatile int64_t *words, int64_t ticket, struct note *note)
{
    uint32_t parts[SLOT_WORDS];
    enum slot_state state = SLOT_READY;
    for (int word = 0; word < SLOT_WORDS; word++) {
        int64_t value = words[word];
        if (value >> LAP_SHIFT > lap_of(ticket))
            return SLOT_OVERWRITTEN;
        if (value >> LAP_SHIFT < lap_of(ticket))
            state = SLOT_NOT_YET;
        parts[word] = (uint32_t)value;
    }
    memcpy(note, parts, sizeof parts);
    return state;
}

size_t mailbox_collect(struct mailbox *mailbox, const struct note **notes)
{
    struct mailbox_ring *ring = mailbox->ring;
    host.Win_sync(mailbox->win);
    int64_t end = *(volatile int64_t *)&mailbox->tickets;
    atomic_thread_fence(memory_order_acquire);
    bool lost = end - mailbox->awaited > SLOTS;
    if (lost)
        mailbox->awaited = end - SLOTS;

    size_t count = 0;
    for (int64_t ticket = mailbox->awaited; ticket < end; ticket++) {
        uint32_t *lap_taken = &ring->lap_taken[ticket % SLOTS];
        if (*lap_taken != lap_of(ticket)) {
            enum slot_state state =
                decode(ring->slots[ticket % SLOTS], ticket, &ring->taken[count]);
            if (state == SLOT_NOT_YET)
                continue;
            count += state == SLOT_READY;
            lost |= state == SLOT_OVERWRITTEN;
            *lap_taken = (uint32_t)lap_of(ticket);
        }
        if (ticket == mailbox->awaited)
            mailbox->awaited++;
    }
    if (lost)
        ring->taken[count++] = NOTE_OF_EVERYTHING;
    *notes = ring->taken;
    return count;
}
