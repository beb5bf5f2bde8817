#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/backtrace.h"
#include "core/job.h"
#include "core/quirks.h"

/* Small, because a library opened with dlopen gets little static thread storage. */
static _Thread_local char description[400];

/* One write a line, so that the lines of different ranks do not interleave. */
static void print_line(const char *format, va_list arguments)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, arguments);
    if (job.rank < 0)
        fprintf(stderr, "gpumpi: %s\n", line);
    else
        fprintf(stderr, "gpumpi: rank %d: %s\n", job.rank, line);
}

void error_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

int error_of_host(int result, const char *what)
{
    if (result == MPI_SUCCESS)
        return 0;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    int class = MPI_ERR_OTHER;
    host.Error_class(result, &class);
    host.Error_string(result, text, &length);
    return fail(class, "%s: %.200s", what, text);
}

void error_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

/* A launcher that hears of an abort may kill the job before it has forwarded the last lines. */
static void let_output_out(void)
{
    usleep(50 * 1000);
}

void error_stop(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    let_output_out();
    if (job.rank >= 0)
        host.Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

void error_print(const struct origin *origin, int error)
{
    if (error < 0)
        error_warn("%s: %s", origin->call, description);
}

static bool world_exists(void)
{
    int initialized = 0;
    host.Initialized(&initialized);
    return initialized;
}

static _Noreturn void abort_job(int code)
{
    host.Abort(world_exists() ? MPI_COMM_WORLD : job.self, code);
    _exit(EXIT_FAILURE);
}

/* Returns whether `handler`, which it frees, will end the job. */
static bool prepare_if_fatal(int query_result, MPI_Errhandler *handler, int code)
{
    if (query_result != MPI_SUCCESS)
        return false;
    bool fatal = *handler == MPI_ERRORS_ARE_FATAL;
#ifdef MPI_ERRORS_ABORT
    fatal = fatal || *handler == MPI_ERRORS_ABORT;
#endif
    host.Errhandler_free(handler);
    if (!fatal)
        return false;
    backtrace_print();
    let_output_out();
    if (quirks.fatal_handler_only_exits)
        abort_job(code);
    return true;
}

static void deliver_to_file(MPI_File file, int code)
{
    MPI_Errhandler handler;
    bool fatal = prepare_if_fatal(host.File_get_errhandler(file, &handler), &handler, code);
    if (file != MPI_FILE_NULL || !quirks.cannot_call_null_file_handler)
        host.File_call_errhandler(file, code);
    else if (fatal)
        abort_job(code);
}

bool error_is_fatal_on(MPI_Comm comm)
{
    MPI_Errhandler handler;
    if (comm == MPI_COMM_NULL || host.Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
        return false;
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
    host.Errhandler_free(&handler);
    return fatal;
}

/* Where the host MPI raises an error that belongs to no object. */
static MPI_Comm default_comm(void)
{
    if (!world_exists()) {
        backtrace_print();
        let_output_out();
        _exit(EXIT_FAILURE);
    }
    bool to_world =
        quirks.objectless_errors_go_to_world ||
        (quirks.objectless_errors_fall_back_to_world && error_is_fatal_on(MPI_COMM_SELF));
    return to_world ? MPI_COMM_WORLD : MPI_COMM_SELF;
}

int error_deliver(const struct origin *origin, int error)
{
    if (error >= 0)
        return error;
    int code = -error;
    MPI_Errhandler handler;
    if (origin->kind == ORIGIN_FILE) {
        deliver_to_file(origin->file, code);
    } else if (origin->kind == ORIGIN_WIN && origin->win != MPI_WIN_NULL) {
        prepare_if_fatal(host.Win_get_errhandler(origin->win, &handler), &handler, code);
        host.Win_call_errhandler(origin->win, code);
#ifdef HOST_HAS_Session_init
    } else if (origin->kind == ORIGIN_SESSION && origin->session != MPI_SESSION_NULL) {
        prepare_if_fatal(host.Session_get_errhandler(origin->session, &handler), &handler, code);
        host.Session_call_errhandler(origin->session, code);
#endif
    } else {
        bool named = origin->kind == ORIGIN_COMM && origin->comm != MPI_COMM_NULL;
        MPI_Comm comm = named ? origin->comm : default_comm();
        prepare_if_fatal(host.Comm_get_errhandler(comm, &handler), &handler, code);
        host.Comm_call_errhandler(comm, code);
    }
    return code;
}
