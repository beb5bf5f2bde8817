/* The descriptor travels over a Unix socket in the abstract namespace, which ends with its process.
 * Unlike /proc/PID/fd, that also serves other PID namespaces and processes that are not dumpable.
 * No socket call waits: barriers put them in order.
 */
#include "topology/node_descriptor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/job.h"

/* One byte, with one descriptor attached. */
struct envelope {
    struct msghdr message;
    struct iovec part;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr *blank_message(struct envelope *envelope)
{
    *envelope = (struct envelope){.message = {.msg_iov = &envelope->part,
                                              .msg_iovlen = 1,
                                              .msg_control = envelope->control,
                                              .msg_controllen = sizeof envelope->control},
                                  .part = {&envelope->byte, 1}};
    return &envelope->message;
}

static int discard(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* An abstract socket has no permissions, so each end checks the other. */
static bool is_same_user(int connection)
{
    struct ucred other;
    socklen_t bytes = sizeof other;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &bytes) == 0 &&
           other.uid == geteuid();
}

/* Sets `address` only on success. It is random, so that two jobs on a node cannot meet. */
static int listen_anywhere(struct sockaddr_un *address)
{
    uint64_t random[2];
    struct sockaddr_un chosen = {.sun_family = AF_UNIX};
    if (getentropy(random, sizeof random) != 0)
        return -1;
    snprintf(chosen.sun_path + 1, sizeof chosen.sun_path - 1, "gpumpi-%016" PRIx64 "%016" PRIx64,
             random[0], random[1]);
    int listener = new_socket();
    if (listener < 0 || bind(listener, (struct sockaddr *)&chosen, sizeof chosen) != 0 ||
        listen(listener, job.node_size) != 0)
        return discard(listener);
    *address = chosen;
    return listener;
}

static int connect_to(const struct sockaddr_un *address)
{
    int connection = new_socket();
    if (connection < 0 ||
        connect(connection, (const struct sockaddr *)address, sizeof *address) != 0 ||
        !is_same_user(connection))
        return discard(connection);
    return connection;
}

static void send_to_peers(int listener, int descriptor)
{
    struct envelope envelope;
    struct msghdr *message = blank_message(&envelope);
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    for (int peer = 1; peer < job.node_size; peer++) {
        int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection >= 0 && is_same_user(connection))
            sendmsg(connection, message, MSG_NOSIGNAL);
        discard(connection);
    }
}

static int receive_from(int connection)
{
    int descriptor = -1;
    struct envelope envelope;
    struct msghdr *message = blank_message(&envelope);
    const struct cmsghdr *header =
        recvmsg(connection, message, MSG_CMSG_CLOEXEC) == 1 ? CMSG_FIRSTHDR(message) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}

int node_share_descriptor(int descriptor)
{
    if (job.node_size == 1)
        return descriptor;
    struct sockaddr_un address = {.sun_family = AF_UNSPEC};
    int listener = descriptor >= 0 ? listen_anywhere(&address) : -1;
    host.Bcast(&address, sizeof address, MPI_BYTE, 0, job.node);
    if (address.sun_family != AF_UNIX)
        return discard(descriptor);

    int connection = listener < 0 ? connect_to(&address) : -1;
    host.Barrier(job.node);
    if (listener >= 0)
        send_to_peers(listener, descriptor);
    host.Barrier(job.node);
    if (connection >= 0)
        descriptor = receive_from(connection);
    discard(listener);
    discard(connection);

    int everywhere = descriptor >= 0;
    host.Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, job.node);
    return everywhere ? descriptor : discard(descriptor);
}
