#include "supervisor/child_output.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "runtime/log/log.h"

#define LOG_MODULE "supervisor"
#define ERROR_PREFIX "sotto: "
#define READ_STEP_BYTES 16384
/* The most that a pipe holds. Past that, something that left the child's group is still writing. */
#define FINISH_MAX_BYTES (1024 * 1024)

struct stream {
    struct child_output *output;
    void (*on_line)(struct child_output *output, struct buf *line);
    int fd; /* -1 once it has ended */
    struct io io;
    struct buf line;
};

struct child_output {
    const char *name;
    struct stream out, err;
    char last_error[512];
};

static void on_stdout_line(UNUSED struct child_output *output, struct buf *line)
{
    if (line->length > 0)
        log_relay(buf_text(line), line->length);
}

static void on_stderr_line(struct child_output *output, struct buf *line)
{
    const char *text = buf_text(line);

    if (text_starts_with(text, ERROR_PREFIX))
        text += strlen(ERROR_PREFIX);
    if (!text[strspn(text, " \t\r")])
        return;
    log_error(TAGS(), "%s: %s", output->name, text);
    text_copy(output->last_error, sizeof output->last_error, text);
}

static void stream_close(struct stream *stream)
{
    io_stop(&stream->io);
    fd_release(&stream->fd);
}

static void stream_split(struct stream *stream, const char *bytes, size_t length)
{
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t piece = (size_t)((newline ? newline : end) - at);

        buf_append(&stream->line, at, MIN(piece, LOG_LINE_MAX_BYTES - stream->line.length));
        if (!newline)
            return;
        stream->on_line(stream->output, &stream->line);
        buf_clear(&stream->line);
        at = newline + 1;
    }
}

/* Returns whether there was anything to read. */
static bool stream_read(struct stream *stream)
{
    char bytes[READ_STEP_BYTES];

    if (stream->fd < 0)
        return false;

    ssize_t count = read(stream->fd, bytes, sizeof bytes);
    if (count > 0)
        stream_split(stream, bytes, (size_t)count);
    else if (count == 0 || errno != EAGAIN)
        stream_close(stream);
    return count > 0;
}

static void on_readable(void *arg)
{
    stream_read(arg);
}

/* Returns the child's end, which blocks, as programs expect of their output; or -1. */
static int stream_open(struct stream *stream, struct loop *loop)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    stream->fd = ends[0];
    fd_set_nonblocking(stream->fd);
    io_init(&stream->io, loop, stream->fd, on_readable, stream);
    io_want(&stream->io, true, false);
    return ends[1];
}

int child_output_new(struct loop *loop, const char *name, int *stdout_fd, int *stderr_fd,
                     struct child_output **out, struct error *err)
{
    AUTO(child_output_release) struct child_output *output = NEW(struct child_output);

    output->name = name;
    output->out = (struct stream){ output, on_stdout_line, .fd = -1 };
    output->err = (struct stream){ output, on_stderr_line, .fd = -1 };

    AUTO(fd_release) int out_end = stream_open(&output->out, loop);
    AUTO(fd_release) int err_end = out_end < 0 ? -1 : stream_open(&output->err, loop);
    if (err_end < 0)
        return error_errno(err, "create a pipe");
    *stdout_fd = fd_move(&out_end);
    *stderr_fd = fd_move(&err_end);
    *out = MOVE(output);
    return 0;
}

void child_output_free(struct child_output *output)
{
    if (!output)
        return;
    stream_close(&output->out);
    stream_close(&output->err);
    buf_release(&output->out.line);
    buf_release(&output->err.line);
    free(output);
}

void child_output_follow(struct child_output *output, int64_t timeout_ms)
{
    int64_t end_ms = clock_monotonic_ms() + timeout_ms;

    while (output->out.fd >= 0 || output->err.fd >= 0) {
        struct pollfd pipes[] = { { output->out.fd, POLLIN }, { output->err.fd, POLLIN } };
        int64_t left_ms = end_ms - clock_monotonic_ms();

        if (left_ms <= 0)
            return;
        poll(pipes, ARRAY_SIZE(pipes), (int)left_ms);
        stream_read(&output->out);
        stream_read(&output->err);
    }
}

static void stream_drain(struct stream *stream)
{
    for (int steps = FINISH_MAX_BYTES / READ_STEP_BYTES; steps > 0 && stream_read(stream);)
        steps--;
    stream_close(stream);
}

void child_output_finish(struct child_output *output)
{
    stream_drain(&output->out);
    stream_drain(&output->err);
    on_stderr_line(output, &output->err.line);
    buf_clear(&output->err.line);
}

const char *child_output_last_error(const struct child_output *output)
{
    return output->last_error;
}
