/* Preloaded to withhold resources from gpumpi, and from nothing else in the process.
 *
 *   TEST_FAIL_ALLOCATION=N  its Nth request for memory or a shared file fails; with N+, all later
 *   TEST_SHM=full           /dev/shm has no room
 *   TEST_SHM=filling        it has room only for the start of each file
 *   TEST_SHM=by_name        each process has a network namespace of its own
 *   TEST_SHM=private        and a /dev/shm of its own too
 *   TEST_SHM=fatal          a process is killed as soon as it has made a file there
 *   TEST_SHM=/FOLDER        this folder stands in for /dev/shm
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static uintptr_t code_begin, code_end;

static int find_code(struct dl_phdr_info *file, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; strstr(file->dlpi_name, "libgpumpi_wrap") && i < file->dlpi_phnum; i++) {
        if (file->dlpi_phdr[i].p_type == PT_LOAD && file->dlpi_phdr[i].p_flags & PF_X) {
            code_begin = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;
            code_end = code_begin + file->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    dl_iterate_phdr(find_code, NULL);
}

static bool is_gpumpi(const void *caller)
{
    return (uintptr_t)caller >= code_begin && (uintptr_t)caller < code_end;
}

static bool refuses(const char *function, const void *caller)
{
    static atomic_long requests;
    const char *setting = is_gpumpi(caller) ? getenv("TEST_FAIL_ALLOCATION") : NULL;
    if (!setting)
        return false;
    char *rest;
    long first = strtol(setting, &rest, 10);
    long request = ++requests;
    if (request == first)
        dprintf(STDERR_FILENO, "failing %s at libgpumpi_wrap's code + %#zx\n", function,
                (size_t)((uintptr_t)caller - code_begin));
    if (request < first || (request > first && *rest != '+'))
        return false;
    errno = ENOMEM;
    return true;
}

static bool shm_is(const char *state, const void *caller)
{
    const char *setting = is_gpumpi(caller) ? getenv("TEST_SHM") : NULL;
    return setting && strcmp(setting, state) == 0;
}

static void *next(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = dlsym(RTLD_NEXT, name);
    return *cache;
}

#define CALLER __builtin_return_address(0)
#define NEXT(name) ((__typeof__(&(name)))next(&real, #name))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and whole lists.
#define MAY_REFUSE(type, name, parameters, arguments, refusal)                                     \
    type name parameters                                                                           \
    {                                                                                              \
        static void *_Atomic real;                                                                 \
        return refuses(#name, CALLER) ? (refusal) : NEXT(name) arguments;                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

/* clang-format off */
MAY_REFUSE(void *, malloc, (size_t size), (size), NULL)
MAY_REFUSE(void *, calloc, (size_t nmemb, size_t size), (nmemb, size), NULL)
MAY_REFUSE(void *, realloc, (void *ptr, size_t size), (ptr, size), NULL)
MAY_REFUSE(void *, reallocarray, (void *ptr, size_t nmemb, size_t size), (ptr, nmemb, size), NULL)
MAY_REFUSE(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
MAY_REFUSE(void *, mmap, (void *addr, size_t len, int prot, int flags, int fd, off_t offset),
           (addr, len, prot, flags, fd, offset), MAP_FAILED)
MAY_REFUSE(int, ftruncate, (int fd, off_t length), (fd, length), -1)
MAY_REFUSE(int, socket, (int domain, int type, int protocol), (domain, type, protocol), -1)
MAY_REFUSE(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags),
           (fd, message, flags), -1)
/* clang-format on */

int posix_fallocate(int fd, off_t offset, off_t len)
{
    static void *_Atomic real;
    if (refuses("posix_fallocate", CALLER) || shm_is("full", CALLER) ||
        (shm_is("filling", CALLER) && offset > 0))
        return ENOSPC;
    return NEXT(posix_fallocate)(fd, offset, len);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    static void *_Atomic real;
    if (!shm_is("by_name", CALLER) && !shm_is("private", CALLER))
        return NEXT(connect)(fd, addr, len);
    errno = ECONNREFUSED;
    return -1;
}

static const char *shm_folder(void)
{
    const char *setting = getenv("TEST_SHM");
    return setting && setting[0] == '/' ? setting : "/dev/shm";
}

static void note_creation(const char *path, mode_t mode, const void *caller)
{
    dprintf(STDERR_FILENO, "created %s with mode %o\n", path, (unsigned)mode);
    if (shm_is("fatal", caller))
        (void)raise(SIGKILL);
}

/* A file without a name is called by its inode, as in /proc. */
int open(const char *file, int oflag, ...)
{
    static void *_Atomic real;
    bool is_nameless = (oflag & O_TMPFILE) == O_TMPFILE;
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = is_nameless || oflag & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!is_gpumpi(CALLER) || !is_nameless)
        return NEXT(open)(file, oflag, mode);
    int made = refuses("open", CALLER) ? -1 : NEXT(open)(shm_folder(), oflag, mode);
    struct stat facts;
    char path[PATH_MAX];
    if (made >= 0 && fstat(made, &facts) == 0) {
        (void)snprintf(path, sizeof path, "%s/#%lu", shm_folder(), (unsigned long)facts.st_ino);
        note_creation(path, mode, CALLER);
    }
    return made;
}

/* Where the C library would look for the file, unless TEST_SHM says otherwise. */
static void locate(const char *name, char path[PATH_MAX], const void *caller)
{
    const char *folder = shm_folder();
    if (shm_is("private", caller))
        (void)snprintf(path, PATH_MAX, "%s%s.%d", folder, name, (int)getpid());
    else
        (void)snprintf(path, PATH_MAX, "%s%s", folder, name);
}

int shm_open(const char *name, int oflag, mode_t mode)
{
    static void *_Atomic real;
    char path[PATH_MAX];
    if (!is_gpumpi(CALLER))
        return NEXT(shm_open)(name, oflag, mode);
    if (refuses("shm_open", CALLER))
        return -1;
    locate(name, path, CALLER);
    int file = open(path, oflag | O_CLOEXEC, mode);
    if (file >= 0 && oflag & O_CREAT)
        note_creation(path, mode, CALLER);
    return file;
}

int shm_unlink(const char *name)
{
    static void *_Atomic real;
    char path[PATH_MAX];
    if (!is_gpumpi(CALLER))
        return NEXT(shm_unlink)(name);
    locate(name, path, CALLER);
    return unlink(path);
}
