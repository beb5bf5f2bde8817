#include "rma/epoch_group.h"

#include <stdlib.h>

#include "core/error.h"

static int translate(struct epoch_group *list, MPI_Group group, int members, MPI_Group of_window)
{
    for (int member = 0; member < members; member++) {
        int *rank = &list->ranks[list->count];
        TRY(host.Group_translate_ranks(group, 1, &member, of_window, rank));
        list->count += *rank != MPI_UNDEFINED;
    }
    return 0;
}

int epoch_group_fill(struct epoch_group *list, MPI_Group group, MPI_Win win)
{
    int members = 0;
    MPI_Group of_window;
    list->count = 0;
    TRY(host.Group_size(group, &members));
    if (members > list->capacity) {
        int *ranks = reallocarray(list->ranks, (size_t)members, sizeof *ranks);
        if (!ranks)
            return fail_no_memory();
        list->ranks = ranks;
        list->capacity = members;
    }
    TRY(host.Win_get_group(win, &of_window));
    int error = translate(list, group, members, of_window);
    host.Group_free(&of_window);
    return error;
}
