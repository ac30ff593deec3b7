#include "supervisor/sandbox/group.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define FILE_MAX_BYTES (16 * 1024 * 1024)
#define REMOVAL_STEP_MS 2

int group_open(const char *group, const char *file, int flags)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", group, file);

    return open(path, flags | O_CLOEXEC);
}

int group_write(const char *group, const char *file, const char *format, ...)
{
    AUTO(fd_release) int fd = group_open(group, file, O_WRONLY);
    va_list arguments;

    if (fd < 0)
        return -1;
    va_start(arguments, format);

    int written = vdprintf(fd, format, arguments);
    va_end(arguments);
    return written < 0 ? -1 : 0;
}

char *group_read_fd(int fd, struct buf *text)
{
    struct error ignored;

    buf_clear(text);
    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_rest(fd, "", FILE_MAX_BYTES, text, &ignored) < 0)
        buf_clear(text);
    return buf_text(text);
}

char *group_read(const char *group, const char *file, struct buf *text)
{
    AUTO(fd_release) int fd = group_open(group, file, O_RDONLY);

    return group_read_fd(fd, text);
}

int64_t group_number(int fd, const char *key)
{
    AUTO(buf_release) struct buf text = { 0 };

    for (char *rest = group_read_fd(fd, &text), *line; (line = strsep(&rest, "\n"));)
        if (*line && text_starts_with(line, key))
            return strtoll(line + strlen(key), NULL, 10);
    return -1;
}

static void kill_members(const char *group)
{
    AUTO(buf_release) struct buf text = { 0 };

    if (group_write(group, "cgroup.kill", "1") == 0)
        return;
    for (char *rest = group_read(group, "cgroup.procs", &text), *line;
         (line = strsep(&rest, "\n"));) {
        pid_t member = (pid_t)strtol(line, NULL, 10);

        if (member > 0) /* 0 stands for one in another PID namespace */
            kill(member, SIGKILL);
    }
}

static void remove_leaf(const char *group, int64_t deadline_ms)
{
    while (rmdir(group) < 0 && errno == EBUSY) {
        kill_members(group);
        if (clock_monotonic_ms() > deadline_ms)
            return;
        poll(NULL, 0, REMOVAL_STEP_MS);
    }
}

void group_remove(const char *group)
{
    int64_t deadline_ms = clock_monotonic_ms() + SECOND_MS;
    DIR *folder = rmdir(group) < 0 ? opendir(group) : NULL;

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        AUTO(memory_release) char *below = xasprintf("%s/%s", group, entry->d_name);

        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_leaf(below, deadline_ms);
    }
    closedir(folder);
    remove_leaf(group, deadline_ms);
}
