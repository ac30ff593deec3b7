#include "supervisor/sandbox/landlock.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

/* What is newer than the headers of Debian 12. */
#define ABI_TCP 4
#define ABI_IOCTL 5
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_IOCTL_DEVICE (UINT64_C(1) << 15)
#define ACCESS_BIND_AND_CONNECT 3
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3

struct handled {
    uint64_t files, network, scopes;
};

#define OF_FIRST_ABI ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define TO_READ \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define TO_WRITE (~(uint64_t)(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))
#define FOR_A_FILE                                                                               \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | \
     ACCESS_TRUNCATE | ACCESS_IOCTL_DEVICE)
#define TO_USE_UNLISTED                                                               \
    (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE | \
     LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE)

static const char *const proc_files[] = {
    "/proc/self",    "/proc/cpuinfo",      "/proc/meminfo",    "/proc/stat",
    "/proc/loadavg", "/proc/uptime",       "/proc/version",    "/proc/filesystems",
    "/proc/sys/vm",  "/proc/sys/net/core", "/proc/sys/kernel", NULL,
};
/* The C library keeps semaphores here and nowhere else, under names that are hard to guess. */
static const char *const shared_memory[] = { "/dev/shm", NULL };

struct ruleset {
    int fd;
    uint64_t handled;
    char **hidden; /* without symbolic links */
    size_t hidden_count;
};

static void ruleset_release(struct ruleset *set)
{
    fd_release(&set->fd);
    for (size_t i = 0; i < set->hidden_count; i++)
        free(set->hidden[i]);
    free(set->hidden);
}

int landlock_probe(struct error *err)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    if (abi > 0)
        return abi;
    if (errno == EOPNOTSUPP)
        return error_set(err, ERROR_REFUSED, "the kernel was started without landlock in `lsm=`");
    return error_errno(err, "Landlock takes Linux 5.13, and a container profile that allows it");
}

static struct handled handled_by(const struct landlock_spec *spec)
{
    struct handled handled = { .files = OF_FIRST_ABI };

    if (spec->abi >= LANDLOCK_ABI_REFER)
        handled.files |= LANDLOCK_ACCESS_FS_REFER;
    if (spec->abi >= LANDLOCK_ABI_TRUNCATE)
        handled.files |= ACCESS_TRUNCATE;
    if (spec->abi >= ABI_IOCTL)
        handled.files |= ACCESS_IOCTL_DEVICE;
    if (spec->abi >= ABI_TCP && spec->shares_host)
        handled.network = ACCESS_BIND_AND_CONNECT;
    if (spec->abi >= LANDLOCK_ABI_SCOPES && spec->shares_host)
        handled.scopes = SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS;
    return handled;
}

static bool is_hidden(const struct ruleset *set, const char *path)
{
    return text_index(path, (const char *const *)set->hidden, set->hidden_count) >= 0;
}

static bool holds_hidden(const struct ruleset *set, const char *folder)
{
    size_t length = text_equal(folder, "/") ? 0 : strlen(folder);

    for (size_t i = 0; i < set->hidden_count; i++)
        if (strncmp(set->hidden[i], folder, length) == 0 && set->hidden[i][length] == '/')
            return true;
    return false;
}

static bool is_out_of_reach(int number)
{
    return number == ENOENT || number == ENOTDIR || number == EACCES;
}

/* A link needs no rule: what counts is where it leads. */
static int allow_whole(const struct ruleset *set, const char *path, uint64_t access,
                       struct error *err)
{
    AUTO(fd_release) int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { access & set->handled, fd };
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return is_out_of_reach(errno) ? 0 : error_errno(err, "open %s", path);
    if (S_ISLNK(info.st_mode))
        return 0;
    if (!S_ISDIR(info.st_mode))
        rule.allowed_access &= FOR_A_FILE;
    if (syscall(SYS_landlock_add_rule, set->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return error_errno(err, "allow %s", path);
    return 0;
}

/* Landlock cannot take a right away, so a folder above a hidden path is given entry by entry. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than a hidden path
static int allow(const struct ruleset *set, const char *path, uint64_t access, struct error *err)
{
    if (is_hidden(set, path))
        return 0;
    if (!holds_hidden(set, path))
        return allow_whole(set, path, access, err);

    DIR *folder = opendir(path);
    int result = 0;
    if (!folder)
        return is_out_of_reach(errno) ? 0 : error_errno(err, "list %s", path);
    for (struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        AUTO(memory_release)
        char *below = xasprintf("%s/%s", text_equal(path, "/") ? "" : path, entry->d_name);

        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            result = allow(set, below, access, err);
    }
    closedir(folder);
    return result;
}

static int allow_each(const struct ruleset *set, const char *const *paths, uint64_t access,
                      struct error *err)
{
    for (; paths && *paths; paths++) {
        AUTO(memory_release) char *real = realpath(*paths, NULL);

        if (!real && !is_out_of_reach(errno))
            return error_errno(err, "find %s", *paths);
        if (real && allow(set, real, access, err) < 0)
            return -1;
    }
    return 0;
}

static int hide_each(struct ruleset *set, const char *const *paths, struct error *err)
{
    for (; paths && *paths; paths++) {
        char *real = realpath(*paths, NULL);

        if (real) {
            set->hidden = xreallocarray(set->hidden, set->hidden_count + 1, sizeof *set->hidden);
            set->hidden[set->hidden_count++] = real;
        } else if (!is_out_of_reach(errno)) {
            return error_errno(err, "find %s", *paths);
        }
    }
    return 0;
}

int landlock_confine(const struct landlock_spec *spec, struct error *err)
{
    struct handled handled = handled_by(spec);
    AUTO(ruleset_release)
    struct ruleset set = {
        .fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0),
        .handled = handled.files,
    };

    if (set.fd < 0)
        return error_errno(err, "make a Landlock ruleset");
    if (hide_each(&set, spec->hidden, err) < 0 ||
        allow_each(&set, spec->readable, TO_READ, err) < 0 ||
        allow_each(&set, spec->writable, TO_WRITE, err) < 0)
        return error_prefix(err, "Landlock");
    if (spec->shares_host && (allow_each(&set, proc_files, TO_READ, err) < 0 ||
                              allow_each(&set, shared_memory, TO_USE_UNLISTED, err) < 0))
        return error_prefix(err, "Landlock");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, set.fd, 0) < 0)
        return error_errno(err, "enforce the Landlock ruleset");
    return 0;
}
