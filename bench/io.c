/* One rank writes and reads a file in $TMPDIR. On tmpfs that shows what staging adds. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/bench.h"

struct access {
    MPI_File file;
    struct buffer buffer;
};

static void write_file(void *state)
{
    struct access *access = state;
    buffer_before_send(access->buffer);
    MPI_File_write_at(access->file, 0, access->buffer.mpi, (int)access->buffer.bytes, MPI_BYTE,
                      MPI_STATUS_IGNORE);
}

static void read_file(void *state)
{
    struct access *access = state;
    MPI_File_read_at(access->file, 0, access->buffer.mpi, (int)access->buffer.bytes, MPI_BYTE,
                     MPI_STATUS_IGNORE);
    buffer_after_receive(access->buffer);
}

static bool time_access(struct point *point, void (*step)(void *))
{
    char path[4096];
    const char *folder = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/bench-io.%d", folder ? folder : "/dev/shm", getpid());
    struct access access = {.buffer = buffer_get(point->kind, point->bytes)};
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR,
                  MPI_INFO_NULL, &access.file);
    unlink(path); /* so that a run which crashes leaves nothing behind */
    buffer_fill(access.buffer, 1);
    write_file(&access);

    bench_time(point, step, &access, 1);

    buffer_clear(access.buffer);
    read_file(&access);
    MPI_File_close(&access.file);
    return buffer_holds(access.buffer, 1);
}

static bool file_write(struct point *point)
{
    return time_access(point, write_file);
}

static bool file_read(struct point *point)
{
    return time_access(point, read_file);
}

#define FILE_SIZES .ranks = 1, .smallest = MIB, .largest = 1024 * MIB, .growth = 32

static const struct measure measures[] = {
    {"file-write", "File_write_at over an existing file", FILE_SIZES, .run = file_write},
    {"file-read", "File_read_at", FILE_SIZES, .run = file_read},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
