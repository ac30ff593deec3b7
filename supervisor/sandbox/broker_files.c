#include "supervisor/sandbox/broker_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <utime.h>

#include "runtime/base/scope.h"

#define NONE (-1)

/* `values` are the arguments that follow those which name the file. */
typedef int change_fn(const struct plea *plea, int fd, const uint64_t *values);

struct change {
    int call;
    change_fn *make;
    int at, path, flags; /* the positions of these arguments */
    bool keeps_to_link;
};

static int set_mode(const struct plea *plea UNUSED, int fd, const uint64_t *values)
{
    return verdict_of(chmod(fd_path(fd).text, values[0] & (ACCESSPERMS | S_ISVTX)));
}

/* A pod has one user and one group, so there is nothing to change. */
static int set_owner(const struct plea *plea UNUSED, int fd UNUSED, const uint64_t *values)
{
    uid_t user = (uid_t)values[0];
    gid_t group = (gid_t)values[1];

    return (user == (uid_t)-1 || user == getuid()) && (group == (gid_t)-1 || group == getgid())
               ? 0
               : -EPERM;
}

static int set_size(const struct plea *plea UNUSED, int fd, const uint64_t *values)
{
    return verdict_of(truncate(fd_path(fd).text, (off_t)values[0]));
}

static int set_times(const struct plea *plea, int fd, const uint64_t *values)
{
    struct timespec times[2];
    int result = values[0] ? plea_read(plea, values[0], times, sizeof times) : 0;

    return result < 0 ? result
                      : verdict_of(utimensat(fd, "", values[0] ? times : NULL, AT_EMPTY_PATH));
}

#ifdef SYS_utime
static int set_microseconds(const struct plea *plea, int fd, const uint64_t *values)
{
    struct timeval times[2];
    int result = values[0] ? plea_read(plea, values[0], times, sizeof times) : 0;

    return result < 0 ? result : verdict_of(utimes(fd_path(fd).text, values[0] ? times : NULL));
}

static int set_seconds(const struct plea *plea, int fd, const uint64_t *values)
{
    struct utimbuf times;
    int result = values[0] ? plea_read(plea, values[0], &times, sizeof times) : 0;

    return result < 0 ? result : verdict_of(utime(fd_path(fd).text, values[0] ? &times : NULL));
}
#endif

static const struct change changes[] = {
    { SYS_fchmod, set_mode, 0, NONE, NONE },
    { SYS_fchmodat, set_mode, 0, 1, NONE },
    { SYS_fchown, set_owner, 0, NONE, NONE },
    { SYS_fchownat, set_owner, 0, 1, 4 },
    { SYS_truncate, set_size, NONE, 0, NONE },
    { SYS_utimensat, set_times, 0, 1, 3 },
#ifdef SYS_utime /* the older calls, which only some architectures have */
    { SYS_chmod, set_mode, NONE, 0, NONE },
    { SYS_chown, set_owner, NONE, 0, NONE },
    { SYS_lchown, set_owner, NONE, 0, NONE, .keeps_to_link = true },
    { SYS_futimesat, set_microseconds, 0, 1, NONE },
    { SYS_utimes, set_microseconds, NONE, 0, NONE },
    { SYS_utime, set_seconds, NONE, 0, NONE },
#endif
};

static int judge(const struct plea *plea, const struct change *change, const char *home)
{
    int at = change->at == NONE ? AT_FDCWD : (int)plea->args[change->at];
    int flags = change->flags == NONE ? 0 : (int)plea->args[change->flags];
    uint64_t address = change->path == NONE ? 0 : plea->args[change->path];
    char path[PATH_MAX] = "";
    int result = address ? plea_read_path(plea, address, path) : 0;

    if (result < 0)
        return result;
    if (address ? !*path && !(flags & AT_EMPTY_PATH) : at == AT_FDCWD)
        return -ENOENT;

    bool follow = !change->keeps_to_link && !(flags & AT_SYMLINK_NOFOLLOW);
    AUTO(fd_release) int fd = plea_open_within(plea, home, at, path, follow);
    return fd < 0 ? fd : change->make(plea, fd, &plea->args[MAX(change->at, change->path) + 1]);
}

int broker_judge_file(const struct plea *plea, const char *home)
{
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
        if (changes[i].call == plea->call)
            return judge(plea, &changes[i], home);
    return -ENOSYS;
}
