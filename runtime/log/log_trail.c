#include "runtime/log/log_trail.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/log/log_output.h"

/* A longer line is not the node's, and is cut into pieces. */
#define READ_BYTES 65536

static int64_t written_ms(const struct stat *file)
{
    return file->st_mtim.tv_sec * SECOND_MS + file->st_mtim.tv_nsec / 1000000;
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

struct choice {
    int age; /* -1 for none */
    struct stat file;
    bool follows; /* it is the very next after the current file */
};

/*
 * The file that is next younger than `current`. If that is NULL or gone, the oldest that can hold
 * unread lines. A rotation leaves one age empty at a time, so the files end with two such.
 */
static int choose(const struct log_trail *trail, const struct stat *current, struct choice *out,
                  struct error *err)
{
    /* A file's time comes from a coarser clock than its lines' do. */
    int64_t since_ms = current ? written_ms(current) : trail->since_ms - SECOND_MS;
    struct choice younger = { -1 };

    *out = younger;
    for (int age = 0, empty = 0; empty < 2; age++) {
        AUTO(memory_release) char *path = log_path_at_age(trail->path, age);
        struct stat file;

        if (stat(path, &file) < 0) {
            if (errno != ENOENT)
                return error_errno(err, "read %s", path);
            empty++;
        } else if (current && is_same(&file, current)) {
            *out = younger;
            break;
        } else {
            empty = 0;
            younger = (struct choice){ age, file, true };
            if (out->age < 0 || written_ms(&file) >= since_ms)
                *out = (struct choice){ age, file, !current };
        }
    }
    return 0;
}

/* A choice counts only if the same is made again once the file is open. */
static int open_next(struct log_trail *trail, const struct stat *current, struct error *err)
{
    for (;;) {
        struct choice first, second;
        struct stat opened;

        if (choose(trail, current, &first, err) < 0)
            return -1;
        if (first.age < 0)
            return current ? 0 : error_set(err, ERROR_NOT_FOUND, "there is no log %s", trail->path);
        if (current && !first.follows && written_ms(&first.file) < written_ms(current))
            return 0; /* ours was removed, and the node has not begun another */

        AUTO(memory_release) char *path = log_path_at_age(trail->path, first.age);
        AUTO(fd_release) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            return error_errno(err, "read %s", path);
        if (choose(trail, current, &second, err) < 0)
            return -1;
        if (fstat(fd, &opened) == 0 && second.age >= 0 && is_same(&opened, &second.file)) {
            trail->has_gap |= !second.follows;
            trail->next_fd = fd_move(&fd);
            return 0;
        }
    }
}

/* Reads afresh from the start of a line, since the node takes back one that it could not finish. */
static int refill(struct log_trail *trail, struct stat *file, struct error *err)
{
    buf_clear(&trail->bytes);
    if (fstat(trail->fd, file) < 0)
        return error_errno(err, "read %s", trail->path);
    if (file->st_size < trail->offset) /* someone has emptied it */
        trail->offset = 0;

    ssize_t count =
        pread(trail->fd, buf_reserve(&trail->bytes, READ_BYTES), READ_BYTES, trail->offset);
    if (count < 0)
        return error_errno(err, "read %s", trail->path);
    buf_commit(&trail->bytes, (size_t)count);
    return 0;
}

static bool take_line(struct log_trail *trail, bool even_unfinished, const char **out_line,
                      size_t *out_length)
{
    const char *line = (char *)buf_data(&trail->bytes);
    const char *end = memchr(line, '\n', trail->bytes.length);
    size_t taken = end ? (size_t)(end + 1 - line) : even_unfinished ? trail->bytes.length : 0;

    *out_line = line;
    *out_length = end ? taken - 1 : taken;
    buf_consume(&trail->bytes, taken);
    trail->offset += (int64_t)taken;
    return taken > 0;
}

/* A file is read once more after its successor has been seen, and is then known to be whole. */
int log_trail_next(struct log_trail *trail, const char **out_line, size_t *out_length,
                   struct error *err)
{
    struct stat file = { 0 };

    if (take_line(trail, false, out_line, out_length))
        return 1;
    for (;;) {
        bool is_whole = trail->next_fd >= 0;

        if (trail->fd >= 0 && refill(trail, &file, err) < 0)
            return -1;
        if (take_line(trail, is_whole || trail->bytes.length == READ_BYTES, out_line, out_length))
            return 1;
        if (is_whole) {
            fd_release(&trail->fd);
            trail->fd = fd_move(&trail->next_fd);
            trail->offset = 0;
        } else if (open_next(trail, trail->fd < 0 ? NULL : &file, err) < 0) {
            return -1;
        } else if (trail->next_fd < 0) {
            return 0;
        }
    }
}

void log_trail_release(struct log_trail *trail)
{
    fd_release(&trail->fd);
    fd_release(&trail->next_fd);
    buf_release(&trail->bytes);
}
