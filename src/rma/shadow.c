/* A shadow's copies, and the way from the device to the public one. */
#include "rma/shadow.h"

#include <string.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/sizes.h"

enum {
    FILL_BYTES = 64 << 10,
    LINE_BYTES = 256 /* the unit in which unchanged data is skipped */
};

static char *map_copy(size_t bytes)
{
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return copy == MAP_FAILED ? NULL : copy;
}

/* Memory that gpumpi maps starts as zeroes, which take no room until they are written. */
static void copy_if_different(char *to, const char *contents, size_t bytes)
{
    if (memcmp(to, contents, bytes) != 0)
        memcpy(to, contents, bytes);
}

static void fill(void *user, size_t offset, const char *contents, size_t bytes)
{
    struct shadow *shadow = user;
    copy_if_different(shadow->merged + offset, contents, bytes);
}

void shadow_fill_public(struct shadow *shadow, size_t offset, size_t bytes)
{
    for (size_t end = offset + bytes; offset < end; offset += FILL_BYTES)
        copy_if_different(shadow->public_copy + offset, shadow->merged + offset,
                          smaller(end - offset, FILL_BYTES));
}

int shadow_no_memory(size_t bytes)
{
    return fail(MPI_ERR_NO_MEM,
                "size: no host memory for two copies of a window of %zu bytes; expose less, or "
                "use memory from cudaMalloc on one node",
                bytes);
}

int shadow_open(struct shadow *shadow, const struct view *device, char *public_copy)
{
    *shadow = (struct shadow){
        .public_copy = public_copy, .merged = map_copy(device->bytes), .bytes = device->bytes};
    if (!shadow->merged)
        return shadow_no_memory(device->bytes);
    TRY(changes_open(&shadow->changes, device));
    return changes_download(&shadow->changes, fill, shadow);
}

void shadow_close(struct shadow *shadow)
{
    if (shadow->merged)
        munmap(shadow->merged, shadow->bytes);
    changes_close(&shadow->changes);
    *shadow = (struct shadow){0};
}

static void publish_line(char *public_copy, char *merged, const char *local, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if (local[i] != merged[i] && public_copy[i] == merged[i])
            public_copy[i] = merged[i] = local[i];
    }
}

static void publish(void *user, size_t offset, const char *local, size_t bytes)
{
    struct shadow *shadow = user;
    for (size_t done = 0; done < bytes; done += LINE_BYTES) {
        size_t line = smaller(bytes - done, LINE_BYTES);
        char *merged = shadow->merged + offset + done;
        if (memcmp(local + done, merged, line) != 0)
            publish_line(shadow->public_copy + offset + done, merged, local + done, line);
    }
    atomic_thread_fence(memory_order_seq_cst);
}

int shadow_publish(struct shadow *shadow)
{
    return changes_download(&shadow->changes, publish, shadow);
}

int shadow_publish_range(struct shadow *shadow, size_t offset, size_t bytes)
{
    return changes_download_range(&shadow->changes, offset, bytes, publish, shadow);
}
