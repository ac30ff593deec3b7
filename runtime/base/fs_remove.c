/*
 * A tree may be an engine's work, of any depth and with any modes. So the walk holds one folder
 * open at a time, builds no path, and climbs back through "..".
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct level {
    struct level *above;
    char *name;
    ino_t inode;
};

struct walk {
    struct level *level;
    DIR *folder;
};

static void drop_level(struct walk *walk)
{
    struct level *level = walk->level;

    walk->level = level->above;
    free(level->name);
    free(level);
}

static void walk_release(struct walk *walk)
{
    while (walk->level)
        drop_level(walk);
    if (walk->folder)
        closedir(walk->folder);
}

/* From here on, a failure is -1 with errno set. */

static int move_to(struct walk *walk, int *fd)
{
    DIR *folder = fdopendir(*fd);

    if (!folder)
        return -1;
    fd_move(fd);
    if (walk->folder)
        closedir(walk->folder);
    walk->folder = folder;
    return 0;
}

static int descend(struct walk *walk, int parent, const char *name)
{
    AUTO(fd_release) int fd = openat(parent, name, FOLDER_FLAGS);
    struct stat status;

    if (fd < 0 && errno == EACCES && fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        fchmod(fd, S_IRWXU);

    struct level *level = NEW(struct level);
    *level = (struct level){ walk->level, xstrdup(name), status.st_ino };
    walk->level = level;
    return move_to(walk, &fd);
}

/* Leaves a folder that is now empty, and removes it. */
static int ascend(struct walk *walk)
{
    const struct level *level = walk->level;

    if (!level->above) {
        if (rmdir(level->name) < 0)
            return -1;
        drop_level(walk);
        return 0;
    }

    AUTO(fd_release) int fd = openat(dirfd(walk->folder), "..", FOLDER_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    /* The folder has been moved, and its new parent may be no part of the tree. */
    if (status.st_ino != level->above->inode) {
        errno = ESTALE;
        return -1;
    }
    if (unlinkat(fd, level->name, AT_REMOVEDIR) < 0)
        return -1;
    drop_level(walk);
    return move_to(walk, &fd);
}

/* A mount point gives EBUSY, not ENOTEMPTY, so the walk never enters one. */
static int remove_or_descend(struct walk *walk, int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return 0;
    return errno == ENOTEMPTY || errno == EEXIST ? descend(walk, parent, name) : -1;
}

static int take_step(struct walk *walk)
{
    errno = 0;

    const struct dirent *entry = readdir(walk->folder);
    if (!entry)
        return errno ? -1 : ascend(walk);
    if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
        return 0;
    return remove_or_descend(walk, dirfd(walk->folder), entry->d_name);
}

int fs_remove_tree(const char *path, struct error *err)
{
    AUTO(walk_release) struct walk walk = { 0 };
    int result = remove_or_descend(&walk, AT_FDCWD, path);

    while (result == 0 && walk.level)
        result = take_step(&walk);
    return result < 0 ? error_errno(err, "remove %s", path) : 0;
}
