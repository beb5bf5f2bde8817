#include "backing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "settings.h"

static int file = -1;
static off_t file_end;
static size_t in_use[MAX_DEVICES];

size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) / page * page;
}

/* Sets the life sign, and spoils the start of the range, since hardware does not promise zeros. */
static bool write_garbage(const struct backing *backing)
{
    char garbage[1 + 4096];
    memset(garbage, 0xcd, sizeof garbage);
    return pwrite(file, garbage, sizeof garbage, backing_life_sign(backing)) == sizeof garbage;
}

CUresult backing_take(int device, size_t bytes, struct backing *backing)
{
    if (bytes > settings.memory || whole_pages(bytes) > settings.memory - in_use[device])
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (file < 0)
        file = memfd_create("gpumpi-sim", MFD_CLOEXEC);
    *backing = (struct backing){file_end + getpagesize(), whole_pages(bytes), device};
    file_end = backing->offset + (off_t)backing->bytes;
    if (file < 0 || ftruncate(file, file_end) != 0 || !write_garbage(backing))
        return CUDA_ERROR_OUT_OF_MEMORY;
    in_use[device] += backing->bytes;
    return CUDA_SUCCESS;
}

void backing_give(const struct backing *backing)
{
    off_t page = getpagesize();
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, backing->offset - page,
              (off_t)backing->bytes + page);
    in_use[backing->device] -= backing->bytes;
}

size_t backing_in_use(int device)
{
    return in_use[device];
}

int backing_file(void)
{
    return file;
}
