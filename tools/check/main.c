/* The MPI program behind gpumpi-check. Rank 0 prints lines that start with "gpumpi-check:".
 *
 *   --list              a line for each check: family, name, and 1 if it is always staged
 *   CHECK KIND ...      "ready", then "ok" or "wrong data" for each pair in turn
 *   time-MEASURE BYTES  in place of such a pair: the same, then ",ROUTE,NANOSECONDS"
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"
#include "speed.h"

#define TIME "time-"

static const struct check *find_check(const char *name)
{
    for (const struct check *check = checks; check->name; check++)
        if (strcmp(check->name, name) == 0)
            return check;
    errx(2, "no check is named '%s'", name);
}

static enum kind find_kind(const char *name)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (strcmp(kind_names[kind], name) == 0)
            return kind;
    errx(2, "no kind of memory is named '%s'", name);
}

/* A small and a large size, since MPIs switch protocols between them. */
static bool passes(const struct check *check, struct trial trial)
{
    int right = true;
    const int counts[] = {2, check->most_ints};
    for (size_t i = 0; i < 2; i++) {
        trial.count = counts[i];
        right &= check->run(&trial);
        MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        buffer_recycle_all();
    }
    return right;
}

static void answer(struct trial trial, const char *name, const char *argument)
{
    bool right;
    char details[64] = "";
    if (strncmp(name, TIME, strlen(TIME)) == 0) {
        struct timing timing = speed_measure(name + strlen(TIME), strtoull(argument, NULL, 10));
        right = timing.right;
        snprintf(details, sizeof details, ",%s,%.0f", timing.route, timing.seconds * 1e9);
    } else {
        trial.kind = find_kind(argument);
        right = passes(find_check(name), trial);
    }
    if (trial.rank == 0)
        printf("gpumpi-check: %s%s\n", right ? "ok" : "wrong data", details);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const struct check *check = checks; check->name; check++)
            printf("%s %s %d\n", check->family, check->name, check->always_staged);
        return 0;
    }
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    cuda_select_device();
    MPI_Init(NULL, NULL);
    struct trial trial = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.ranks);
    if (trial.ranks < 2)
        errx(2, "the checks need 2 ranks or more, from the launcher of gpumpi's own host MPI");
    trial.left = (trial.rank + trial.ranks - 1) % trial.ranks;
    trial.right = (trial.rank + 1) % trial.ranks;

    if (trial.rank == 0)
        puts("gpumpi-check: ready");
    for (int i = 1; i + 1 < argc; i += 2)
        answer(trial, argv[i], argv[i + 1]);
    MPI_Finalize();
    return 0;
}
