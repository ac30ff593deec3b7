#include "supervisor/sandbox/plea.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/base/text.h"

#define OWN_PROC "/proc/self/"

bool plea_receive(int listener_fd, struct plea *out)
{
    struct seccomp_notif notice = { 0 };

    if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return false;
    *out = (struct plea){ listener_fd, notice.id, (pid_t)notice.pid, notice.data.nr };
    memcpy(out->args, notice.data.args, sizeof out->args);
    return true;
}

void plea_answer(const struct plea *plea, int verdict)
{
    struct seccomp_notif_resp response = { .id = plea->id };

    if (verdict == VERDICT_LATER)
        return;
    if (verdict == VERDICT_PROCEED)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (verdict < 0)
        response.error = verdict;
    else
        response.val = verdict;
    TEMP_FAILURE_RETRY(ioctl(plea->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

bool plea_stands(const struct plea *plea)
{
    return ioctl(plea->listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &plea->id) == 0;
}

int plea_give(const struct plea *plea, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd gift = { .id = plea->id,
                                        .srcfd = (uint32_t)fd,
                                        .newfd_flags = close_on_exec ? O_CLOEXEC : 0 };

    return verdict_of(
        TEMP_FAILURE_RETRY(ioctl(plea->listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &gift)));
}

static int open_in_proc(const struct plea *plea, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", plea->thread, name);

    AUTO(fd_release) int fd = verdict_of(open(path, flags | O_CLOEXEC));
    return plea_stands(plea) ? fd_move(&fd) : -ESRCH;
}

/* Stops at the first page that is not mapped. */
static int read_some(const struct plea *plea, uint64_t address, void *out, size_t length)
{
    AUTO(fd_release) int memory = open_in_proc(plea, "mem", O_RDONLY);

    if (memory < 0)
        return memory;

    ssize_t count = pread(memory, out, length, (off_t)address);
    return count < 0 ? -EFAULT : (int)count;
}

int plea_read(const struct plea *plea, uint64_t address, void *out, size_t length)
{
    int count = read_some(plea, address, out, length);

    if (count < 0)
        return count;
    return (size_t)count == length ? 0 : -EFAULT;
}

int plea_read_path(const struct plea *plea, uint64_t address, char out[static PATH_MAX])
{
    int count = read_some(plea, address, out, PATH_MAX);

    if (count < 0)
        return count;
    if (memchr(out, '\0', (size_t)count))
        return 0;
    return count == PATH_MAX ? -ENAMETOOLONG : -EFAULT;
}

static int open_start(const struct plea *plea, int at)
{
    char name[32];

    snprintf(name, sizeof name, "fd/%d", at);

    int fd = open_in_proc(plea, at == AT_FDCWD ? "cwd" : name, O_PATH);
    return fd == -ENOENT ? -EBADF : fd;
}

int plea_open(const struct plea *plea, int at, const char *path, bool follow)
{
    bool names_itself = text_starts_with(path, OWN_PROC);
    AUTO(fd_release)
    int start = names_itself ? open_in_proc(plea, ".", O_PATH)
                             : open_start(plea, *path == '/' ? AT_FDCWD : at);

    if (start < 0 || !*path)
        return fd_move(&start);
    return verdict_of(openat(start, names_itself ? path + strlen(OWN_PROC) : path,
                             O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)));
}

/* Landlock lets a pod neither link nor move a file from elsewhere into its home. */
int plea_open_within(const struct plea *plea, const char *home, int at, const char *path,
                     bool follow)
{
    AUTO(fd_release) int fd = plea_open(plea, at, path, follow);
    char place[PATH_MAX] = "";

    if (fd < 0)
        return fd;
    if (!home || readlink(fd_path(fd).text, place, sizeof place - 1) < 0 ||
        !text_starts_with(place, home) || !strchr("/", place[strlen(home)]))
        return -EACCES;
    return fd_move(&fd);
}

struct fd_path fd_path(int fd)
{
    struct fd_path path;

    snprintf(path.text, sizeof path.text, OWN_PROC "fd/%d", fd);
    return path;
}
