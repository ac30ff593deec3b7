#include "cmd/denial.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"

bool denial_applies(const char *path, int wanted)
{
    return access(path, wanted) < 0 && errno == EACCES;
}

static char *user_name(uid_t id)
{
    const struct passwd *user = getpwuid(id);

    return user ? xstrdup(user->pw_name) : xasprintf("%u", id);
}

static char *group_name(gid_t id)
{
    const struct group *group = getgrgid(id);

    return group ? xstrdup(group->gr_name) : xasprintf("%u", id);
}

int denial_explain(const struct paths *paths, struct error *err)
{
    struct stat status;

    if (stat(paths->var, &status) < 0 && stat(paths->root, &status) < 0)
        return error_errno(err, "reach %s", paths->root);

    AUTO(memory_release) char *caller = user_name(getuid());
    AUTO(memory_release) char *owner = user_name(status.st_uid);
    AUTO(memory_release) char *group = group_name(status.st_gid);
    bool is_member = status.st_gid == getgid() || group_member(status.st_gid);
    if ((status.st_mode & ACCESSPERMS) == PATHS_SHARED_MODE && !is_member)
        return error_set(err, ERROR_REFUSED,
                         "only root and the group %s may use the node in %s; to join that group, "
                         "run `sudo usermod -aG %s %s` and log in again",
                         group, paths->root, group, caller);
    return error_set(err, ERROR_REFUSED,
                     "only root and the user %s may use the node in %s, unless it is running with "
                     "--cli-group and one of your groups",
                     owner, paths->root);
}
