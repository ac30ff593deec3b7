/*
 * A system call that waits for the broker's verdict. Its arguments cannot change, but the memory
 * and the descriptors that they name can. So a call is let through only on the strength of its
 * arguments; otherwise the broker makes it itself, on what it has copied or opened.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A verdict is the call's result, a negated errno, or one of these. */
#define VERDICT_PROCEED INT_MIN
#define VERDICT_LATER (INT_MIN + 1)

struct plea {
    int listener_fd;
    uint64_t id;
    pid_t thread;
    int call;
    uint64_t args[6];
};

/* False if the caller has given up. Call it only when the listener is readable. */
bool plea_receive(int listener_fd, struct plea *out);
void plea_answer(const struct plea *plea, int verdict);
/* Whether the caller still waits, and so whether what was just read of its id was about it. */
bool plea_stands(const struct plea *plea);

/* The rest return a negated errno on failure. */

/* Gives the caller a copy of a descriptor, and returns its number there. */
int plea_give(const struct plea *plea, int fd, bool close_on_exec);
int plea_read(const struct plea *plea, uint64_t address, void *out, size_t length);
int plea_read_path(const struct plea *plea, uint64_t address, char out[static PATH_MAX]);
/*
 * Opens with O_PATH what the caller would find at `path`, starting from its descriptor `at` or
 * AT_FDCWD. An empty path gives that starting point.
 */
int plea_open(const struct plea *plea, int at, const char *path, bool follow);
/* The same, but what is not `home` or below it is EACCES. `home` has no link in it, or is NULL. */
int plea_open_within(const struct plea *plea, const char *home, int at, const char *path,
                     bool follow);

struct fd_path {
    char text[32];
};
/* A path that leads to one of our own descriptors, whatever is renamed. */
struct fd_path fd_path(int fd);

static inline int verdict_of(long result)
{
    return result < 0 ? -errno : (int)result;
}
