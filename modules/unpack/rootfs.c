/* Files' contents wait in a pool, under numbers, until the last layer has settled their names. */
#include "modules/unpack/rootfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "modules/unpack/tree.h"
#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

#define POOL "pool"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct rootfs {
    int folder_fd, pool_fd;
    struct quota *quota;
    struct tree tree;
    int64_t content_count;
    int64_t bytes; /* of the files written out so far */
};

struct pool_name {
    char text[24];
};

static struct pool_name pool_name(int64_t content)
{
    struct pool_name name;

    snprintf(name.text, sizeof name.text, "%" PRId64, content);
    return name;
}

/*
 * Images count on running as root, whom modes do not stop. An engine has no such power, but it owns
 * every file, so the owner gets root's rights. No set-id bit survives.
 */
static mode_t safe_mode(enum entry_type type, mode_t mode)
{
    if (type == ENTRY_FOLDER)
        return (mode & 01777) | S_IRWXU;
    return (mode & 0777) | S_IRUSR | S_IWUSR | (mode & 0111 ? S_IXUSR : 0);
}

/* Python's caches, for one, depend on the times. One that the disk cannot hold is no fault. */
static int set_attributes(int fd, enum entry_type type, mode_t mode, struct timespec modified)
{
    futimens(fd, (struct timespec[]){ modified, modified });
    return fchmod(fd, safe_mode(type, mode));
}

static int store_content(struct rootfs *rootfs, struct tar *layer, const struct entry *entry,
                         struct error *err)
{
    struct tar_block block;
    int64_t position = 0;
    int more;

    if (quota_charge(rootfs->quota, entry->size, err) < 0)
        return -1;

    AUTO(fd_release)
    int fd = openat(rootfs->pool_fd, pool_name(rootfs->content_count++).text,
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "create");
    while ((more = tar_read(layer, &block, err)) > 0) {
        if ((block.offset != position && lseek(fd, block.offset, SEEK_SET) < 0) ||
            fd_write_all(fd, block.bytes, block.length) < 0)
            return error_errno(err, "write");
        position = block.offset + (int64_t)block.length;
    }
    if (more < 0)
        return -1;
    if (ftruncate(fd, entry->size) < 0 ||
        set_attributes(fd, entry->type, entry->mode, entry->modified) < 0)
        return error_errno(err, "write");
    return 0;
}

static int add_entry(struct rootfs *rootfs, struct tar *layer, const struct entry *entry,
                     struct error *err)
{
    int is_file = tree_apply(&rootfs->tree, entry, rootfs->content_count, err);

    if (is_file <= 0)
        return is_file;
    if (quota_charge(rootfs->quota, ROOTFS_ENTRY_BYTES, err) < 0)
        return -1;
    return store_content(rootfs, layer, entry, err);
}

int rootfs_add_layer(struct rootfs *rootfs, struct tar *layer, struct error *err)
{
    struct entry entry;
    int more;

    tree_begin_layer(&rootfs->tree);
    while ((more = tar_next(layer, &entry, err)) > 0)
        if (add_entry(rootfs, layer, &entry, err) < 0)
            return error_prefix(err, "entry \"%.300s\"", entry.path);
    return more;
}

static int write_file(struct rootfs *rootfs, int parent_fd, const char *name, int64_t content)
{
    struct stat status;

    if (linkat(rootfs->pool_fd, pool_name(content).text, parent_fd, name, 0) < 0 ||
        fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (status.st_nlink == 2) /* its first name */
        rootfs->bytes += status.st_size;
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): TREE_MAX_DEPTH bounds it. */
static int write_node(struct rootfs *rootfs, int parent_fd, const char *name,
                      const struct tree_node *node, struct error *err)
{
    AUTO(fd_release) int fd = -1;
    int result;

    if (node->type == ENTRY_SPECIAL)
        return 0;
    if (node->type != ENTRY_FILE && quota_charge(rootfs->quota, ROOTFS_ENTRY_BYTES, err) < 0)
        return -1;
    if (node->type == ENTRY_FILE)
        result = write_file(rootfs, parent_fd, name, node->content);
    else if (node->type == ENTRY_SYMLINK)
        result = symlinkat(node->target, parent_fd, name);
    else if ((result = mkdirat(parent_fd, name, 0700)) == 0)
        result = fd = openat(parent_fd, name, FOLDER_FLAGS);
    if (result < 0)
        return error_errno(err, "create \"%s\"", name);

    MAP_FOREACH(child, &node->children)
        if (write_node(rootfs, fd, child->key, child->value, err) < 0)
            return -1;
    if (fd >= 0 && set_attributes(fd, node->type, node->mode, node->modified) < 0)
        return error_errno(err, "set the mode of \"%s\"", name);
    return 0;
}

int rootfs_finish(struct rootfs *rootfs, const char *name, int64_t *out_bytes, struct error *err)
{
    if (write_node(rootfs, rootfs->folder_fd, name, &rootfs->tree.root, err) < 0)
        return -1;
    for (int64_t content = 0; content < rootfs->content_count; content++)
        unlinkat(rootfs->pool_fd, pool_name(content).text, 0);
    if (unlinkat(rootfs->folder_fd, POOL, AT_REMOVEDIR) < 0)
        return error_errno(err, "remove a temporary folder");
    *out_bytes = rootfs->bytes;
    return 0;
}

int rootfs_new(int folder_fd, struct quota *quota, struct rootfs **out, struct error *err)
{
    int pool_fd = mkdirat(folder_fd, POOL, 0700) < 0 ? -1 : openat(folder_fd, POOL, FOLDER_FLAGS);

    if (pool_fd < 0)
        return error_errno(err, "create a temporary folder");
    *out = NEW(struct rootfs);
    **out = (struct rootfs){ .folder_fd = folder_fd, .pool_fd = pool_fd, .quota = quota };
    tree_init(&(*out)->tree);
    return 0;
}

void rootfs_free(struct rootfs *rootfs)
{
    if (!rootfs)
        return;
    tree_release(&rootfs->tree);
    fd_release(&rootfs->pool_fd);
    free(rootfs);
}
