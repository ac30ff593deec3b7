#include "modules/node/cli_group.h"

#include <dirent.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define NOT_OWNER (S_IRWXG | S_IRWXO)

int cli_group_find(const char *name, gid_t *out, struct error *err)
{
    const struct group *entry = name ? getgrnam(name) : NULL;
    int64_t id = entry ? entry->gr_gid : CLI_GROUP_NONE;

    if (name && !entry && text_parse_int(name, 0, CLI_GROUP_NONE - 1, &id, err) < 0)
        return error_set(err, ERROR_INVALID, "cliGroup: this machine has no group \"%s\"", name);
    if (name && geteuid() != 0 && id != getegid() && !group_member((gid_t)id))
        return error_set(err, ERROR_INVALID,
                         "cliGroup: the node's own user must be in the group %s", name);
    *out = (gid_t)id;
    return 0;
}

static int share(const char *path, gid_t group, mode_t mode, struct error *err)
{
    if (chown(path, (uid_t)-1, group) < 0 || chmod(path, mode) < 0)
        return error_errno(err, "cliGroup: share %s", path);
    return 0;
}

/* A path that is gone, or a link that leads nowhere, is closed enough. */
static int close_path(const char *path, struct error *err)
{
    struct stat status;

    if (stat(path, &status) == 0 && status.st_mode & NOT_OWNER &&
        chmod(path, status.st_mode & S_IRWXU) < 0)
        return error_errno(err, "cliGroup: make %s private", path);
    return 0;
}

/* Of what lies in `folder`, the token and the log's files go to the group, and the rest is closed.
 */
static int sort_entries(const struct paths *paths, const char *folder, gid_t group,
                        struct error *err)
{
    DIR *entries = opendir(folder);
    int result = 0;

    if (!entries)
        return error_errno(err, "open %s", folder);
    for (const struct dirent *entry; result == 0 && (entry = readdir(entries));) {
        AUTO(memory_release) char *path = xasprintf("%s/%s", folder, entry->d_name);

        if (text_equal(path, paths->token) || text_starts_with(path, paths->log))
            result = share(path, group, 0640, err);
        else if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            result = close_path(path, err);
    }
    closedir(entries);
    return result;
}

int cli_group_prepare(const struct paths *paths, gid_t group, struct error *err)
{
    const char *const on_the_way[] = { paths->var, paths->certs, paths->run, paths->logs };
    struct stat status;

    if (group == CLI_GROUP_NONE)
        return stat(paths->var, &status) == 0 && (status.st_mode & ACCESSPERMS) == PATHS_SHARED_MODE
                   ? close_path(paths->var, err)
                   : 0;
    umask(NOT_OWNER);
    for (size_t i = 0; i < ARRAY_SIZE(on_the_way); i++)
        if (sort_entries(paths, on_the_way[i], group, err) < 0)
            return -1;
    /* Set-group-id, for the files that rotation makes. */
    if (share(paths->logs, group, S_ISGID | 0750, err) < 0 ||
        share(paths->certs, group, PATHS_SHARED_MODE, err) < 0 ||
        share(paths->run, group, PATHS_SHARED_MODE, err) < 0 ||
        share(paths->var, group, PATHS_SHARED_MODE, err) < 0)
        return -1;
    if (stat(paths->root, &status) < 0)
        return error_errno(err, "find %s", paths->root);
    if (status.st_gid == group ? status.st_mode & S_IXGRP : status.st_mode & S_IXOTH)
        return 0;
    return share(paths->root, group, PATHS_SHARED_MODE, err);
}

int cli_group_admit(const struct paths *paths, gid_t group, struct error *err)
{
    if (group == CLI_GROUP_NONE)
        return 0;
    return share(paths->token, group, 0640, err) < 0 ? -1 : share(paths->socket, group, 0660, err);
}
