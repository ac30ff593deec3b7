#include "cmd/owner.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"

/* A link counts as its maker's, unless the superuser made it. */
static bool belongs_to_another(const struct paths *paths, struct stat *out)
{
    if (geteuid() != 0)
        return false;
    if (lstat(paths->var, out) < 0)
        return stat(paths->root, out) == 0 && out->st_uid != 0;
    return out->st_uid != 0 || (stat(paths->var, out) == 0 && out->st_uid != 0);
}

static int take_rights(const struct paths *paths, const struct stat *owned, bool for_good,
                       struct error *err)
{
    const struct passwd *user = getpwuid(owned->st_uid);
    gid_t group = user ? user->pw_gid : owned->st_gid;

    if ((user ? initgroups(user->pw_name, group) : setgroups(0, NULL)) < 0 ||
        (for_good ? setgid : setegid)(group) < 0 ||
        (for_good ? setuid : seteuid)(owned->st_uid) < 0)
        return error_errno(err, "become the owner of %s", paths->root);
    return 0;
}

static int visit_begin(const struct paths *paths, struct visit *visit, struct error *err)
{
    struct stat owned;

    if (!belongs_to_another(paths, &owned))
        return 0;

    int count = getgroups(0, NULL);
    visit->groups = xcalloc((size_t)count + 1, sizeof *visit->groups);
    visit->group_count = getgroups(count, visit->groups);
    visit->group = getegid();
    return take_rights(paths, &owned, false, err);
}

int owner_visit(const struct paths *paths, struct visit *visit, struct error *err)
{
    if (visit_begin(paths, visit, err) < 0)
        return -1;
    if (visit->groups && faccessat(AT_FDCWD, paths->root, X_OK, AT_EACCESS) < 0)
        return error_errno(err, "reach %s as user %u, who owns the node's files", paths->root,
                           (unsigned)geteuid());
    return 0;
}

/* What cannot be taken back is done without: the process then has fewer rights, and never more. */
void visit_end(struct visit *visit)
{
    if (visit->groups && seteuid(0) == 0 && setegid(visit->group) == 0)
        setgroups((size_t)visit->group_count, visit->groups);
    memory_release(&visit->groups);
}

/* The folders above the root may be closed to its owner, as those of a container's volume are. */
int owner_read_token(const struct paths *paths, char **out, struct error *err)
{
    AUTO(fd_release) int root_fd = open(paths->root, O_PATH | O_CLOEXEC);
    AUTO(visit_end) struct visit visit = { 0 };

    if (root_fd < 0)
        return error_errno(err, "open %s", paths->token);
    if (visit_begin(paths, &visit, err) < 0)
        return -1;
    return paths_read_token_at(paths, root_fd, out, err);
}

int owner_become(const struct paths *paths, struct error *err)
{
    struct stat owned;

    if (geteuid() != 0 || stat(paths->root, &owned) < 0 || owned.st_uid == 0)
        return 0;
    return take_rights(paths, &owned, true, err);
}
