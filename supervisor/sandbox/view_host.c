#include "supervisor/sandbox/view_host.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/charter.h"
#include "supervisor/sandbox/tree.h"

#define BLANK_FILE "/etc/.hidden"

enum origin {
    ORIGIN_SYSTEM,
    ORIGIN_READABLE,
    ORIGIN_WRITABLE,
    ORIGIN_COUNT
};

static const char *const origin_keys[ORIGIN_COUNT] = { "system", "readable", "writable" };

int view_add_path(int root, const char *path, bool is_writable, struct error *err)
{
    if (!path)
        return 0;

    AUTO(fd_release) int source = open(path, O_PATH | O_CLOEXEC);
    return source < 0 ? error_errno(err, "open %s", path)
                      : tree_bind(root, path, source, is_writable, err);
}

/* A mount point cannot be renamed, so what is hidden stays where the next pod expects it. */
static int pin_folders(int root, char *path, size_t from, struct error *err)
{
    for (char *slash = path + from; *slash && (slash = strchr(slash + 1, '/'));) {
        AUTO(fd_release) int folder = -1;

        *slash = '\0';
        if (tree_reach(root, path, TREE_FOLDER, &folder, err) < 0 ||
            tree_bind(root, path, folder, true, err) < 0)
            return -1;
        *slash = '/';
    }
    return 0;
}

static int cover(int root, const char *path, const char *hidden, json_t *covers, struct error *err)
{
    AUTO(fd_release) int blank = -1;
    struct stat status;

    if (stat(hidden, &status) < 0)
        return 0;
    if (S_ISDIR(status.st_mode)) {
        json_array_append_new(covers, json_string_nocheck(path));
        return tree_mount(root, path, "tmpfs", "mode=755", err);
    }
    if (tree_reach(root, BLANK_FILE, TREE_FILE, &blank, err) < 0)
        return -1;
    if (fchmodat(root, &BLANK_FILE[1], 0, 0) < 0)
        return error_errno(err, "hide %s", path);
    return tree_bind(root, path, blank, false, err);
}

static int add_listed(int root, const json_t *charter, const char *path, enum origin origin,
                      json_t *covers, struct error *err)
{
    AUTO(fd_release) int source = open(path, O_PATH | O_CLOEXEC);

    if (source < 0)
        return origin == ORIGIN_SYSTEM ? 0 : error_errno(err, "open %s", path);

    AUTO(memory_release) char *real = fd_real_path(source);
    if (origin == ORIGIN_SYSTEM && !text_equal(real, path) && text_starts_with(real, "/usr/"))
        return tree_link(root, path, real, err);
    if (tree_bind(root, path, source, origin == ORIGIN_WRITABLE, err) < 0)
        return -1;
    JSON_FOREACH(item, json_object_get(charter, "hidden")) {
        const char *rest = path_within(json_string_value(item), real);
        AUTO(memory_release) char *inside = rest ? xasprintf("%s%s", path, rest) : NULL;

        if (inside &&
            ((origin == ORIGIN_WRITABLE && pin_folders(root, inside, strlen(path), err) < 0) ||
             cover(root, inside, json_string_value(item), covers, err) < 0))
            return -1;
    }
    return 0;
}

/* A pod without a home runs a built-in engine, which has no use for what the config adds. */
int view_add_host(int root, const struct cell *cell, json_t *covers, struct error *err)
{
    const json_t *charter = cell->regime->charter;
    enum origin last = cell->spec.home ? ORIGIN_WRITABLE : ORIGIN_SYSTEM;

    for (enum origin origin = ORIGIN_SYSTEM; origin <= last; origin++)
        JSON_FOREACH(path, json_object_get(charter, origin_keys[origin]))
            if (add_listed(root, charter, json_string_value(path), origin, covers, err) < 0)
                return -1;
    return 0;
}
