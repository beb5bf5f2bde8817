#include "rma/notes.h"

#include <stdlib.h>

#include "pipeline/progress.h"

struct note_message {
    MPI_Request request;
    struct note notes[NOTES_AT_ONCE];
};

/* gpumpi's own objects have no handler to run. */
static int own_error(int result)
{
    return error_of_host(result, "win: the ranks could not tell each other what they wrote");
}

int notes_new(bool has_shadow, MPI_Aint least_unit, MPI_Aint most_unit, struct notes **notes)
{
    *notes = calloc(1, sizeof **notes);
    if (!*notes)
        return fail_no_memory();
    (*notes)->journal = (struct journal){.least_unit = least_unit, .most_unit = most_unit};
    (*notes)->comm = MPI_COMM_NULL;
    return mailbox_new(has_shadow, &(*notes)->mailbox);
}

/* A duplicate would run the copy callbacks of the program's attributes. */
int notes_connect(struct notes *notes, MPI_Comm comm)
{
    MPI_Group group;
    TRY(host.Comm_group(comm, &group));
    int error = host.Comm_create(comm, group, &notes->comm);
    host.Group_free(&group);
    TRY(error);
    host.Comm_set_errhandler(notes->comm, MPI_ERRORS_RETURN);
    return own_error(mailbox_connect(notes->mailbox, notes->comm));
}

void notes_free(struct notes *notes)
{
    if (!notes)
        return;
    mailbox_free(notes->mailbox);
    if (notes->comm != MPI_COMM_NULL)
        host.Comm_free(&notes->comm);
    journal_close(&notes->journal);
    free(notes->messages);
    free(notes);
}

static int post_page(struct notes *notes, const struct journal_page *page, MPI_Win win)
{
    bool wanted = true;
    if (win != MPI_WIN_NULL)
        TRY(host.Win_flush(page->target, win));
    TRY(own_error(mailbox_post(notes->mailbox, page->target, page->notes, page->count, &wanted)));
    if (!wanted)
        journal_exempt(&notes->journal, page->target);
    return 0;
}

int notes_post(struct notes *notes, int target, MPI_Win win)
{
    for (unsigned turns = 0; atomic_exchange(&notes->posting, true);)
        progress_turn(&turns);
    struct journal_pages taken = {0};
    journal_take(&notes->journal, target, &taken);
    int error = 0;
    for (struct journal_page *page; (page = LIST_FIRST(&taken));) {
        if (!error)
            error = BLOCKING(post_page(notes, page, win));
        journal_return(&notes->journal, page, !error);
    }
    notes->posting = false;
    return error;
}

int notes_barrier(struct notes *notes)
{
    return own_error(BLOCKING(host.Barrier(notes->comm)));
}

int notes_expect(struct notes *notes, const struct epoch_group *origins)
{
    if (origins->count > notes->message_capacity) {
        struct note_message *messages =
            reallocarray(notes->messages, (size_t)origins->count, sizeof *messages);
        if (!messages)
            return fail_no_memory();
        notes->messages = messages;
        notes->message_capacity = origins->count;
    }
    for (; notes->message_count < origins->count; notes->message_count++) {
        struct note_message *message = &notes->messages[notes->message_count];
        TRY(own_error(host.Irecv(message->notes, sizeof message->notes, MPI_BYTE,
                                 origins->ranks[notes->message_count], 0, notes->comm,
                                 &message->request)));
    }
    return 0;
}

/* Each waits at most for the target's MPI_Win_post, as MPI_Win_complete may. */
int notes_send(struct notes *notes, const struct epoch_group *targets)
{
    int error = 0;
    for (int index = 0; index < targets->count; index++) {
        struct journal_pages taken = {0};
        journal_take(&notes->journal, targets->ranks[index], &taken);
        struct journal_page *page = LIST_FIRST(&taken);
        int bytes = page ? (int)(page->count * sizeof *page->notes) : 0;
        int result = BLOCKING(host.Send(page ? page->notes : NULL, bytes, MPI_BYTE,
                                        targets->ranks[index], 0, notes->comm));
        error = error_first(error, result);
        if (page)
            journal_return(&notes->journal, page, true);
    }
    return own_error(error);
}

static int receive_one(struct note_message *message, struct exposure *exposure)
{
    MPI_Status status;
    int bytes = 0;
    TRY(own_error(progress_wait(&message->request, &status)));
    TRY(host.Get_count(&status, MPI_BYTE, &bytes));
    return exposure_apply(exposure, message->notes, (size_t)bytes / sizeof(struct note));
}

int notes_receive(struct notes *notes, struct exposure *exposure)
{
    int error = 0;
    while (notes->message_count)
        error = error_first(error, receive_one(&notes->messages[--notes->message_count], exposure));
    return error;
}
