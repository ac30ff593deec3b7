#include "supervisor/sandbox/message.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "runtime/base/fs.h"
#include "runtime/base/text.h"

/* The whole of a packet whose body is in its last descriptor. */
#define IN_FILE "+"
#define FILE_MAX_BYTES (256 * 1024 * 1024)
#define CONTROL_BYTES CMSG_SPACE((MESSAGE_MAX_FDS + 1) * sizeof(int))

void message_release(struct message *message)
{
    json_release(&message->body);
    while (message->fd_count > 0)
        fd_release(&message->fds[--message->fd_count]);
}

bool message_is(const struct message *message, const char *kind)
{
    return text_equal(json_get_text(message->body, "is"), kind);
}

int message_add_fd(struct message *message, int fd)
{
    if (fd < 0)
        return -1;
    assert(message->fd_count < MESSAGE_MAX_FDS);
    message->fds[message->fd_count] = fd;
    return (int)message->fd_count++;
}

int message_take_fd(struct message *message, const json_t *position)
{
    json_int_t index = json_is_integer(position) ? json_integer_value(position) : -1;

    return index >= 0 && index < (json_int_t)message->fd_count ? fd_move(&message->fds[index]) : -1;
}

json_t *message_end(const struct error *err)
{
    return json_pack("{ss ss* so*}", "is", "end", "code", err ? error_code_name(err->code) : NULL,
                     "error", json_text(err ? err->message : NULL));
}

int message_check(const json_t *body, struct error *err)
{
    const char *text = json_get_text(body, "error");

    return text ? error_set(err, error_code_parse(json_get_text(body, "code")), "%s", text) : 0;
}

int message_socket_pair(int *near_fd, int *far_fd, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "create a socket pair");
    *near_fd = ends[0];
    *far_fd = ends[1];
    return 0;
}

typedef void recode_fn(struct buf *out, const uint8_t *text);

/* Each byte becomes the character of its number. */
static void widen(struct buf *out, const uint8_t *text)
{
    for (; *text; text++)
        if (*text < 0x80)
            buf_append(out, text, 1);
        else
            buf_append(out, (uint8_t[]){ 0xc0 | *text >> 6, *text & 0xbf }, 2);
}

static void narrow(struct buf *out, const uint8_t *text)
{
    for (; *text; text += *text < 0x80 ? 1 : 2)
        buf_append(out, *text < 0x80 ? text : &(uint8_t){ *text << 6 | (text[1] & 0x3f) }, 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): our messages are a few levels deep. */
static json_t *recoded(json_t *value, recode_fn *recode)
{
    AUTO(buf_wipe) struct buf text = { 0 };
    const char *key;
    json_t *member;

    if (json_is_string(value)) {
        recode(&text, (const uint8_t *)json_string_value(value));
        return json_string_nocheck(buf_text(&text));
    }

    json_t *copy = json_copy(value);
    JSON_FOREACH(item, value)
        json_array_set_new(copy, item_index, recoded(item, recode));
    json_object_clear(copy);
    json_object_foreach(value, key, member) {
        buf_clear(&text);
        recode(&text, (const uint8_t *)key);
        json_object_set_new_nocheck(copy, buf_text(&text), recoded(member, recode));
    }
    return copy;
}

/* A body that JSON cannot hold travels widened, as the one item of an array. */
static json_t *for_the_wire(json_t *body)
{
    return json_dumpb(body, NULL, 0, JSON_COMPACT) > 0 ? json_incref(body)
                                                       : json_pack("[o]", recoded(body, widen));
}

static int send_packet(int fd, struct iovec bytes, const int *fds, size_t fd_count, int flags)
{
    alignas(struct cmsghdr) char control[CONTROL_BYTES] = { 0 };
    struct msghdr packet = { .msg_iov = &bytes, .msg_iovlen = 1 };
    ssize_t sent;

    if (fd_count > 0) {
        struct cmsghdr *rights = (void *)control;

        packet.msg_control = control;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        *rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_count * sizeof *fds),
                                    .cmsg_level = SOL_SOCKET,
                                    .cmsg_type = SCM_RIGHTS };
        memcpy(CMSG_DATA(rights), fds, fd_count * sizeof *fds);
    }
    do
        sent = sendmsg(fd, &packet, flags | MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent < 0 && errno != EPIPE && errno != ECONNRESET ? -1 : 0;
}

int message_send(int fd, const struct message *message, int flags, struct error *err)
{
    AUTO(json_release) json_t *body = for_the_wire(message->body);
    AUTO(buf_wipe) struct buf text = { 0 };
    AUTO(fd_release) int file = -1;
    int fds[MESSAGE_MAX_FDS + 1];
    size_t fd_count = message->fd_count;

    memcpy(fds, message->fds, sizeof message->fds);
    json_append(&text, body);

    struct iovec bytes = { buf_data(&text), text.length };
    if (text.length > MESSAGE_INLINE_MAX_BYTES) {
        fds[fd_count++] = file = memfd_create("message", MFD_CLOEXEC);
        if (file < 0 || fd_write_all(file, bytes.iov_base, bytes.iov_len) < 0 ||
            lseek(file, 0, SEEK_SET) < 0)
            return error_errno(err, "write a message");
        bytes = (struct iovec){ IN_FILE, strlen(IN_FILE) };
    }
    if (send_packet(fd, bytes, fds, fd_count, flags) == 0)
        return 0;
    if (errno == EAGAIN)
        return error_set(err, ERROR_UNAVAILABLE, "the socket is full");
    return error_errno(err, "send a message");
}

/* Returns the last descriptor if `has_file`, else -1. Closes any for which there is no room. */
static int collect_fds(struct msghdr *packet, bool has_file, struct message *message)
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    size_t count = rights && rights->cmsg_type == SCM_RIGHTS
                       ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)
                       : 0;

    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
        if (has_file && i == count - 1)
            return fd;
        if (i < MESSAGE_MAX_FDS)
            message_add_fd(message, fd);
        else
            close(fd);
    }
    return -1;
}

int message_receive(int fd, bool is_trusted, struct message *out, struct error *err)
{
    char text[MESSAGE_INLINE_MAX_BYTES];
    alignas(struct cmsghdr) char control[CONTROL_BYTES];
    struct msghdr packet = { .msg_iov = &(struct iovec){ text, sizeof text },
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control };
    AUTO(message_release) struct message message = { 0 };
    AUTO(buf_release) struct buf body = { 0 };
    ssize_t length;

    /* A reset says that the other end left something unread. Its last words still follow. */
    do
        length = recvmsg(fd, &packet, MSG_CMSG_CLOEXEC);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length < 0)
        return error_errno(err, "receive a message");

    AUTO(fd_release)
    int file = collect_fds(&packet, is_trusted && length == 1 && *text == *IN_FILE, &message);
    if (length == 0)
        return 0;
    message.has_lost_fds = packet.msg_flags & MSG_CTRUNC;
    if ((packet.msg_flags & MSG_TRUNC) || (is_trusted && message.has_lost_fds))
        return error_set(err, ERROR_FAILED, "a message was too long, or descriptors have run out");
    if (file < 0)
        buf_append(&body, text, (size_t)length);
    if ((file >= 0 && fd_read_rest(file, "its file", FILE_MAX_BYTES, &body, err) < 0) ||
        json_parse(buf_data(&body), body.length, &message.body, err) < 0)
        return error_set(err, ERROR_FAILED, "read a message: %s", err->message);
    if (is_trusted && json_is_array(message.body)) {
        AUTO(json_release) json_t *wide = message.body;

        message.body = recoded(json_array_get(wide, 0), narrow);
    }
    *out = message;
    message = (struct message){ 0 };
    return 1;
}
