#include "tests/support/wire.h"

#include <signal.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "tests/support/test.h"

#define READ_BYTES 65536

void wire_pair(int fds[2])
{
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds), 0);
}

bool wire_read(int fd, struct buf *out)
{
    ssize_t count;

    while ((count = recv(fd, buf_reserve(out, READ_BYTES), READ_BYTES, MSG_DONTWAIT)) > 0)
        buf_commit(out, (size_t)count);
    return count < 0 && errno == EAGAIN;
}

struct identity *wire_identity(const char *parent, const char *name)
{
    AUTO(memory_release) char *folder = xasprintf("%s/%s", parent, name);
    struct identity *identity = NULL;
    struct error err;

    assert_ok(fs_make_folders(folder, 0700, &err));
    assert_ok(identity_load(folder, name, &identity, &err));
    return identity;
}

static uint8_t pattern_at(uint64_t offset)
{
    uint64_t mixed = offset * 0x9e3779b97f4a7c15U;

    return (uint8_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U >> 56);
}

void pattern_append(struct buf *out, size_t offset, size_t length)
{
    uint8_t *bytes = buf_reserve(out, length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern_at(offset + i);
    buf_commit(out, length);
}

bool pattern_matches(const uint8_t *bytes, size_t offset, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != pattern_at(offset + i))
            return false;
    return true;
}
