#include "runtime/net/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/tls/tls_error.h"

/* A whole TLS record always fits in what is left, so OpenSSL never holds back decrypted bytes. */
#define READ_TURN_BYTES (64 * 1024)
#define TLS_RECORD_BYTES (16 * 1024)

enum outcome {
    MOVED,
    BLOCKED,
    ENDED,
    BROKEN
};

struct stream {
    int fd;
    SSL *tls;
    const struct stream_events *events;
    void *arg;
    struct io io;
    struct soon turn;
    struct buf input, output;
    struct error *failure; /* why writing or reading broke */
    bool handshaking, tls_wants_write;
    bool paused, input_ended, finishing, output_broken, closed;
    bool in_turn, freed;
};

static enum outcome broken(struct stream *stream, const struct error *err)
{
    if (!stream->failure) {
        stream->failure = NEW(struct error);
        *stream->failure = *err;
        stream->failure->code = ERROR_UNAVAILABLE;
    }
    return BROKEN;
}

static enum outcome plain_outcome(struct stream *stream, ssize_t count, size_t *moved)
{
    struct error err;

    if (count >= 0) {
        *moved = (size_t)count;
        return count ? MOVED : ENDED;
    }
    if (errno == EAGAIN || errno == EINTR)
        return BLOCKED;
    error_errno(&err, "connection lost");
    return broken(stream, &err);
}

static enum outcome tls_outcome(struct stream *stream, int result)
{
    int reason = SSL_get_error(stream->tls, result);
    struct error err;

    if (reason == SSL_ERROR_NONE)
        return MOVED;
    if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE) {
        stream->tls_wants_write |= reason == SSL_ERROR_WANT_WRITE;
        return BLOCKED;
    }
    if (reason == SSL_ERROR_ZERO_RETURN && !stream->handshaking)
        return ENDED;
    if (reason == SSL_ERROR_SSL)
        tls_error(&err, stream->handshaking ? "TLS handshake" : "TLS");
    else if (errno != 0)
        error_errno(&err, "connection lost");
    else
        error_set(&err, ERROR_UNAVAILABLE, "the other side closed the connection");
    return broken(stream, &err);
}

static void tls_prepare(void)
{
    ERR_clear_error();
    errno = 0;
}

static enum outcome receive(struct stream *stream, uint8_t *to, size_t room, size_t *moved)
{
    if (!stream->tls)
        return plain_outcome(stream, read(stream->fd, to, room), moved);
    tls_prepare();
    return tls_outcome(stream, SSL_read_ex(stream->tls, to, room, moved));
}

static enum outcome transmit(struct stream *stream, size_t *moved)
{
    const uint8_t *bytes = buf_data(&stream->output);
    size_t length = stream->output.length;

    if (!stream->tls)
        return plain_outcome(stream, write(stream->fd, bytes, length), moved);
    tls_prepare();
    return tls_outcome(stream, SSL_write_ex(stream->tls, bytes, length, moved));
}

/* A failed write is reported only once the input has been read out: it may hold the reason. */
void stream_flush(struct stream *stream)
{
    while (stream->output.length && !stream->handshaking && !stream->output_broken) {
        size_t moved = 0;
        enum outcome outcome = transmit(stream, &moved);

        if (outcome == BLOCKED)
            return;
        stream->output_broken = outcome != MOVED;
        buf_consume(&stream->output, moved);
    }
    if (stream->output_broken)
        buf_clear(&stream->output);
    buf_trim(&stream->output);
    if (stream->finishing && !stream->handshaking && !stream->output_broken) {
        if (stream->tls)
            SSL_shutdown(stream->tls);
        shutdown(stream->fd, SHUT_WR);
        stream->finishing = false;
    }
}

static bool is_live(const struct stream *stream)
{
    return !stream->freed && !stream->closed;
}

static void close_now(struct stream *stream)
{
    static const struct error ended = { ERROR_UNAVAILABLE, "the other side closed the connection" };

    stream->closed = stream->output_broken = true;
    stream->events->on_close(stream->arg, stream->failure ? stream->failure : &ended);
}

static void turn_handshake(struct stream *stream)
{
    tls_prepare();
    enum outcome outcome = tls_outcome(stream, SSL_do_handshake(stream->tls));

    if (outcome == MOVED) {
        stream->handshaking = false;
        if (stream->events->on_secure)
            stream->events->on_secure(stream->arg);
    } else if (outcome != BLOCKED) {
        close_now(stream);
    }
}

static void turn_read(struct stream *stream)
{
    uint8_t bytes[READ_TURN_BYTES];
    enum outcome outcome;
    size_t total = 0;

    do {
        size_t moved = 0;

        outcome = receive(stream, bytes + total, sizeof bytes - total, &moved);
        total += moved;
    } while (stream->tls && outcome == MOVED && sizeof bytes - total >= TLS_RECORD_BYTES);

    if (total) {
        buf_append(&stream->input, bytes, total);
        stream->events->on_input(stream->arg);
    }
    if (!is_live(stream) || outcome == MOVED || outcome == BLOCKED)
        return;
    stream->input_ended = true;
    if (outcome == ENDED && stream->events->on_end)
        stream->events->on_end(stream->arg);
    else
        close_now(stream);
}

static void turn_write(struct stream *stream)
{
    bool had_output = stream->output.length > 0;

    stream_flush(stream);
    if (stream->output_broken && stream->input_ended)
        close_now(stream);
    else if (had_output && !stream->output.length && stream->events->on_drain)
        stream->events->on_drain(stream->arg);
}

static bool wants_input(const struct stream *stream)
{
    return is_live(stream) && !stream->paused && !stream->input_ended;
}

static void turn(struct stream *stream, bool may_be_readable)
{
    stream->in_turn = true;
    stream->tls_wants_write = false;
    if (is_live(stream) && stream->handshaking)
        turn_handshake(stream);
    if (may_be_readable && wants_input(stream) && !stream->handshaking)
        turn_read(stream);
    if (is_live(stream) && !stream->handshaking)
        turn_write(stream);
    stream->in_turn = false;

    if (stream->freed) {
        stream_free(stream);
        return;
    }
    bool has_output = stream->output.length && !stream->handshaking && !stream->turn.scheduled;
    buf_trim(&stream->input);
    io_want(&stream->io, wants_input(stream) || (is_live(stream) && stream->handshaking),
            is_live(stream) && (has_output || stream->tls_wants_write));
}

static void on_ready(void *arg)
{
    turn(arg, true);
}

static void on_turn(void *arg)
{
    turn(arg, false);
}

struct stream *stream_new(struct loop *loop, int fd, SSL *tls, const struct stream_events *events,
                          void *arg)
{
    struct stream *stream = NEW(struct stream);

    *stream = (struct stream){ .fd = fd, .tls = tls, .events = events, .arg = arg };
    fd_set_nonblocking(fd);
    if (tls) {
        SSL_set_fd(tls, fd);
        SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
        /* Otherwise a read would not return for as long as key updates kept coming. */
        SSL_clear_mode(tls, SSL_MODE_AUTO_RETRY);
        /* Every protocol on a stream marks its own end, so a bare close hides nothing. */
        SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
        stream->handshaking = true;
    }
    io_init(&stream->io, loop, fd, on_ready, stream);
    soon_init(&stream->turn, loop, on_turn, stream);
    soon_schedule(&stream->turn);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    io_stop(&stream->io);
    soon_stop(&stream->turn);
    stream->freed = true;
    if (stream->in_turn)
        return;
    SSL_free(stream->tls);
    close(stream->fd);
    buf_release(&stream->input);
    buf_release(&stream->output);
    free(stream->failure);
    free(stream);
}

struct buf *stream_input(struct stream *stream)
{
    return &stream->input;
}

void stream_pause(struct stream *stream, bool paused)
{
    if (stream->paused != paused)
        soon_schedule(&stream->turn);
    stream->paused = paused;
}

struct buf *stream_output(struct stream *stream)
{
    soon_schedule(&stream->turn);
    return &stream->output;
}

void stream_write(struct stream *stream, const void *bytes, size_t length)
{
    buf_append(stream_output(stream), bytes, length);
}

size_t stream_unsent(const struct stream *stream)
{
    return stream->output.length;
}

bool stream_is_broken(const struct stream *stream)
{
    return stream->output_broken;
}

void stream_finish(struct stream *stream)
{
    stream->finishing = true;
    soon_schedule(&stream->turn);
}

SSL *stream_tls(const struct stream *stream)
{
    return stream->tls;
}
