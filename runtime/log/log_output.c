#include "runtime/log/log_output.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"

#define FILE_FLAGS (O_RDWR | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC)
#define FILE_MODE 0640

struct log_output {
    int fd;
    bool mid_line; /* the last byte there is not a newline */

    char *path; /* NULL for a bare descriptor */
    int64_t max_bytes;
    int count;
};

static int open_file(struct log_output *output)
{
    AUTO(fd_release) int fd = open(output->path, FILE_FLAGS, FILE_MODE);
    struct stat status;
    char last;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        fchmod(fd, FILE_MODE); /* whatever the umask */
    fd_release(&output->fd);
    output->fd = fd_move(&fd);
    output->mid_line =
        status.st_size > 0 && pread(output->fd, &last, 1, status.st_size - 1) == 1 && last != '\n';
    return 0;
}

struct log_output *log_output_for_fd(int fd)
{
    struct log_output *output = NEW(struct log_output);

    output->fd = fd;
    return output;
}

int log_output_for_file(const char *path, int64_t max_bytes, int count, struct log_output **out,
                        struct error *err)
{
    AUTO(log_output_release) struct log_output *output = log_output_for_fd(-1);

    output->path = xstrdup(path);
    output->max_bytes = max_bytes;
    output->count = MAX(count, 1);
    if (open_file(output) < 0)
        return error_errno(err, "open the log %s", path);
    *out = MOVE(output);
    return 0;
}

void log_output_free(struct log_output *output)
{
    if (!output)
        return;
    fd_release(&output->fd);
    free(output->path);
    free(output);
}

size_t log_output_batch(const struct log_output *output, const char *lines, size_t length)
{
    /* Up to PIPE_BUF, a pipe keeps a write in one piece even if others write to it too. */
    size_t limit = output->max_bytes > 0 ? (size_t)MIN(output->max_bytes, PIPE_BUF) : PIPE_BUF;
    const char *end = memrchr(lines, '\n', MIN(length, limit));

    if (!end)
        end = memchr(lines, '\n', length);
    return end ? (size_t)(end - lines) + 1 : length;
}

char *log_path_at_age(const char *path, int age)
{
    return age ? xasprintf("%s.%d", path, age) : xstrdup(path);
}

static bool exists_at_age(const struct log_output *output, int age)
{
    AUTO(memory_release) char *path = log_path_at_age(output->path, age);

    return access(path, F_OK) == 0;
}

/*
 * Only the files before the first gap move, so a rotation that keeps failing half way costs the
 * older files nothing. Until one succeeds, lines go on into the file that is open.
 */
static void rotate(struct log_output *output)
{
    int present = 0;

    while (exists_at_age(output, present))
        present++;
    for (int age = present - 1; age >= 0; age--) {
        AUTO(memory_release) char *from = log_path_at_age(output->path, age);
        AUTO(memory_release) char *to = log_path_at_age(output->path, age + 1);

        if ((age + 1 < output->count ? rename(from, to) : unlink(from)) < 0)
            return;
    }
    open_file(output);
}

/* Asks the file for its size each time, because an operator may have emptied or removed it. */
static void make_room(struct log_output *output, size_t length)
{
    struct stat status;

    if (fstat(output->fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (status.st_nlink == 0)
        open_file(output);
    else if (output->max_bytes > 0 && status.st_size > 0 &&
             (int64_t)length > output->max_bytes - status.st_size)
        rotate(output);
}

/* Returns how many bytes were written. Whoever shares the descriptor may have set O_NONBLOCK. */
static size_t write_patiently(int fd, const char *bytes, size_t length)
{
    size_t done = 0;

    while (done < length) {
        ssize_t count = write(fd, bytes + done, length - done);

        if (count > 0)
            done += (size_t)count;
        else if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (count == 0 || errno != EINTR)
            break;
    }
    return done;
}

static bool take_back(struct log_output *output, size_t length)
{
    off_t end = output->path ? lseek(output->fd, 0, SEEK_END) : -1;

    return end >= (off_t)length && ftruncate(output->fd, end - (off_t)length) == 0;
}

int log_output_write(struct log_output *output, const char *lines, size_t length)
{
    if (output->path)
        make_room(output, length);
    if (output->mid_line && write_patiently(output->fd, "\n", 1) < 1)
        return -1;

    size_t done = write_patiently(output->fd, lines, length);
    output->mid_line =
        done > 0 && done < length && !take_back(output, done) && lines[done - 1] != '\n';
    return done == length ? 0 : -1;
}
