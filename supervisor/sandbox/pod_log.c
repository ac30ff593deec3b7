#include "supervisor/sandbox/pod_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

struct pod_log {
    int file_fd;
    int pipe[2];
    struct io io;
    int64_t room, left_out;
    struct buf tail;
};

/* A write that fails, as on a full disk, must not hold up the programs. */
static void copy(struct pod_log *log, size_t length)
{
    ssize_t count = read(log->pipe[0], buf_reserve(&log->tail, length), length);

    if (count <= 0)
        return;
    buf_commit(&log->tail, (size_t)count);

    size_t fitting = (size_t)MIN(count, log->room);
    (void)fd_write_all(log->file_fd, buf_data(&log->tail), fitting);
    buf_consume(&log->tail, fitting);
    log->room -= (int64_t)fitting;

    size_t excess = log->tail.length - MIN(log->tail.length, POD_LOG_TAIL_BYTES);
    buf_consume(&log->tail, excess);
    log->left_out += (int64_t)excess;
}

void pod_log_catch_up(struct pod_log *log)
{
    int waiting;

    if (ioctl(log->pipe[0], FIONREAD, &waiting) == 0 && waiting > 0)
        copy(log, (size_t)waiting);
}

static void on_readable(void *arg)
{
    pod_log_catch_up(arg);
}

int pod_log_new(struct loop *loop, int file_fd, int64_t max_bytes, struct pod_log **out,
                struct error *err)
{
    AUTO(memory_release) struct pod_log *log = NEW(struct pod_log);
    struct stat status;

    if (fstat(file_fd, &status) < 0 || pipe2(log->pipe, O_CLOEXEC) < 0)
        return error_errno(err, "open its log");
    log->file_fd = file_fd;
    log->room = MAX(max_bytes - status.st_size, 0);
    fd_set_nonblocking(log->pipe[0]);
    io_init(&log->io, loop, log->pipe[0], on_readable, log);
    io_want(&log->io, true, false);
    *out = MOVE(log);
    return 0;
}

int pod_log_input(const struct pod_log *log)
{
    return log->pipe[1];
}

void pod_log_finish(struct pod_log *log)
{
    if (!log)
        return;
    pod_log_catch_up(log);
    if (log->left_out > 0)
        dprintf(log->file_fd,
                "\nsotto: %" PRId64 " bytes were left out here, because the log reached "
                "taskLogMaxSizeMB; the last %d KiB follow\n",
                log->left_out, POD_LOG_TAIL_BYTES / 1024);
    (void)fd_write_all(log->file_fd, buf_data(&log->tail), log->tail.length);
    io_stop(&log->io);
    close(log->pipe[0]);
    close(log->pipe[1]);
    buf_release(&log->tail);
    free(log);
}
