#include "harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MESSAGES_PER_CASE = 10
};

int test_rank, test_ranks;

static const char *case_name = "start-up";
static atomic_int failures;
static _Atomic(const char *) skip_reason;
static _Thread_local char context[256];
static char mpi_version[64];
static int *node_of_rank;

void test_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

bool test_fail(const char *file, int line, const char *format, ...)
{
    if (failures++ >= MESSAGES_PER_CASE)
        return false;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d: %s [%s]: expectation failed: %s\n", file, line, test_rank,
            case_name, context, message);
    return false;
}

bool test_expect(const char *file, int line, const char *text, bool holds)
{
    return holds || test_fail(file, line, "%s", text);
}

bool test_expect_equal(const char *file, int line, const char *text, long long actual,
                       long long expected)
{
    return actual == expected ||
           test_fail(file, line, "%s is %lld, not %lld", text, actual, expected);
}

bool test_expect_status(const char *file, int line, const MPI_Status *status, int source, int tag,
                        size_t bytes)
{
    MPI_Count count = 0;
    MPI_Get_elements_x(status, MPI_BYTE, &count);
    if (status->MPI_SOURCE == source && status->MPI_TAG == tag && count == (MPI_Count)bytes)
        return true;
    return test_fail(file, line, "status has source %d, tag %d and %lld bytes, not %d, %d and %zu",
                     status->MPI_SOURCE, status->MPI_TAG, (long long)count, source, tag, bytes);
}

static _Noreturn void end_job(void)
{
    int initialized = 0;
    MPI_Initialized(&initialized);
    if (initialized)
        MPI_Abort(MPI_COMM_WORLD, 1);
    _exit(1);
}

void test_require_zero(const char *file, int line, const char *text, int result)
{
    if (result == 0)
        return;
    failures = 0; /* This message must not be among the suppressed. */
    test_fail(file, line, "%s returned %d", text, result);
    end_job();
}

#define REQUIRE(condition) test_require_zero(__FILE__, __LINE__, "!(" #condition ")", !(condition))

int test_error_class(int code)
{
    int error_class = MPI_SUCCESS;
    MPI_Error_class(code, &error_class);
    return error_class;
}

void *test_alloc(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    if (!memory) {
        FAIL("no memory for %zu bytes", size);
        end_job();
    }
    return memory;
}

void test_sleep(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void test_skip(const char *reason)
{
    skip_reason = reason;
}

static bool driver_is(const char *name)
{
    const char *driver = getenv("TEST_DRIVER");
    return driver && strcmp(driver, name) == 0;
}

bool test_is_bare(void)
{
    return driver_is("bare");
}

bool test_is_simulated(void)
{
    return driver_is("sim");
}

bool test_skip_if_bare(void)
{
    if (test_is_bare())
        test_skip("needs gpumpi and CUDA");
    return test_is_bare();
}

bool test_mpi_is(const char *prefix)
{
    return strncmp(mpi_version, prefix, strlen(prefix)) == 0;
}

bool test_shares_node(int rank)
{
    return node_of_rank[rank] == node_of_rank[test_rank];
}

unsigned long long test_counter(const char *name)
{
    int (*read_counter)(const char *, unsigned long long *) = dlsym(RTLD_DEFAULT, "gpumpi_counter");
    unsigned long long value = 0;
    REQUIRE(read_counter && read_counter(name, &value) == 0);
    return value;
}

/* Shortens "MPICH Version:\t4.0.2\n..." and "Open MPI v4.1.4, package..." to name and number. */
static void learn_mpi_version(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(text, &length);
    const char *number = text + strcspn(text, "0123456789");
    int name_length = strncmp(text, "Open MPI", 8) == 0 ? 8 : (int)strcspn(text, " ");
    snprintf(mpi_version, sizeof mpi_version, "%.*s %.*s", name_length, text,
             (int)strspn(number, "0123456789."), number);
}

/* Also checks the launcher's work: TEST_NODES has a letter for the node of each rank. */
static void learn_nodes(void)
{
    MPI_Comm node;
    int first = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Allreduce(&test_rank, &first, 1, MPI_INT, MPI_MIN, node);
    MPI_Comm_free(&node);
    node_of_rank = test_alloc(test_ranks * sizeof(int));
    MPI_Allgather(&first, 1, MPI_INT, node_of_rank, 1, MPI_INT, MPI_COMM_WORLD);

    const char *nodes = getenv("TEST_NODES");
    if (!nodes)
        return;
    REQUIRE((int)strlen(nodes) == test_ranks);
    for (int rank = 0; rank < test_ranks; rank++)
        REQUIRE(test_shares_node(rank) == (nodes[rank] == nodes[test_rank]));
}

static bool matches(const char *pattern, const struct test_case *test)
{
    return test->by_name ? strcmp(pattern, test->name) == 0 : fnmatch(pattern, test->name, 0) == 0;
}

static bool is_selected(const struct test_case *test, int argc, char **argv)
{
    bool any_included = false;
    bool included = false;
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-') {
            any_included = true;
            included = included || matches(argv[i], test);
        } else if (matches(argv[i] + 1, test)) {
            return false;
        }
    }
    return any_included ? included : !test->by_name;
}

static bool names_a_case(const char *argument, const struct test_case *cases, int count)
{
    for (int i = 0; i < count; i++)
        if (matches(argument + (argument[0] == '-'), &cases[i]))
            return true;
    return FAIL("no case is named '%s'", argument);
}

/* Returns whether the case failed on any rank. */
static bool run_case(const struct test_case *test)
{
    case_name = test->name;
    context[0] = '\0';
    failures = 0;
    skip_reason = NULL;
    if (test_rank == 0)
        printf("case started %s\n", test->name);
    test->run();

    const char *reason = skip_reason;
    int mine[2] = {failures > 0, reason != NULL};
    int all[2];
    MPI_Allreduce(mine, all, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (test_rank == 0 && all[1] && !all[0])
        printf("case skipped %s: %s (%s)\n", test->name, reason ? reason : "by another rank",
               mpi_version);
    else if (test_rank == 0)
        printf("case %s %s\n", all[0] ? "failed" : "passed", test->name);
    return all[0];
}

int test_main(int argc, char **argv, int thread_level, const struct test_case *cases, int count)
{
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    int initialized = 0;
    int provided = 0;
    MPI_Initialized(&initialized);
    if (!initialized)
        MPI_Init_thread(&argc, &argv, thread_level, &provided);
    MPI_Query_thread(&provided);
    REQUIRE(provided >= thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test_ranks);
    learn_mpi_version();
    learn_nodes();
    for (int i = 1; i < argc; i++)
        REQUIRE(names_a_case(argv[i], cases, count));

    bool failed = false;
    int cases_run = 0;
    for (int i = 0; i < count; i++) {
        if (is_selected(&cases[i], argc, argv)) {
            failed |= run_case(&cases[i]);
            cases_run++;
        }
    }
    REQUIRE(cases_run > 0);

    case_name = "MPI_Finalize";
    failures = 0;
    MPI_Finalize();
    free(node_of_rank);
    return failed || failures > 0;
}
