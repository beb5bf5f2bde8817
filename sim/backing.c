#include "backing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "settings.h"

struct stranded {
    struct backing backing;
    struct stranded *next;
};

static struct stranded *stranded;
static int file = -1;
static off_t file_end;
static size_t in_use[MAX_DEVICES];

size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) / page * page;
}

/* A byte beside the range that is nonzero until it is given back. Those who hold the range lock it.
 */
static off_t backing_life_sign(const struct backing *backing)
{
    return backing->offset - 1;
}

static struct flock lock_of(const struct backing *backing, short type)
{
    return (struct flock){.l_type = type, .l_start = backing_life_sign(backing), .l_len = 1};
}

bool backing_hold(int opened, const struct backing *backing)
{
    struct flock lock = lock_of(backing, F_RDLCK);
    char alive = 0;
    return fcntl(opened, F_OFD_SETLK, &lock) == 0 &&
           pread(opened, &alive, 1, backing_life_sign(backing)) == 1 && alive;
}

static bool is_held(const struct backing *backing)
{
    struct flock lock = lock_of(backing, F_WRLCK);
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void release(const struct backing *backing)
{
    off_t page = getpagesize();
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, backing->offset - page,
              (off_t)backing->bytes + page);
    in_use[backing->device] -= backing->bytes;
}

static void release_stranded(void)
{
    for (struct stranded **link = &stranded, *each; (each = *link);) {
        if (is_held(&each->backing)) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        release(&each->backing);
        free(each);
    }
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
    if (bytes > settings.memory || whole_pages(bytes) > settings.memory - backing_in_use(device))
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
    bool ended = pwrite(file, "", 1, backing_life_sign(backing)) == 1;
    struct stranded *note = ended && is_held(backing) ? malloc(sizeof *note) : NULL;
    if (!note) {
        release(backing);
        return;
    }
    *note = (struct stranded){*backing, stranded};
    stranded = note;
}

size_t backing_in_use(int device)
{
    release_stranded();
    return in_use[device];
}

int backing_file(void)
{
    return file;
}
