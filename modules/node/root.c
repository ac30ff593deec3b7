#include "modules/node/root.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define REMEMBERED_MAX_BYTES 4096

static int read_remembered(const char *path, json_t **out, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };

    if (fs_read(path, REMEMBERED_MAX_BYTES, &text, err) < 0)
        return err->code == ERROR_NOT_FOUND || errno == ENOTDIR ? 0 : -1;
    if (json_parse(buf_data(&text), text.length, out, err) < 0 ||
        mode_parse(json_get_text(*out, "mode")) == MODE_UNSET ||
        name_check_domain(json_get_text(*out, "domain"), err) < 0)
        return error_set(err, ERROR_FAILED, "%s is damaged; it should name a mode and a domain",
                         path);
    return 0;
}

int root_recall(const struct paths *paths, struct config *config, struct error *err)
{
    AUTO(json_release) json_t *remembered = NULL;

    if (read_remembered(paths->remembered, &remembered, err) < 0)
        return -1;

    const char *domain = json_get_text(remembered, "domain");
    enum mode mode = mode_parse(json_get_text(remembered, "mode"));
    if (config->mode == MODE_UNSET)
        config->mode = mode;
    if (!config->domain && domain)
        config->domain = xstrdup(domain);

    if (config->mode == MODE_UNSET || !config->domain)
        return error_set(
            err, ERROR_INVALID,
            "the first start in %s needs --mode master|lite|autonomy and --domain NAME%s%s",
            paths->root, config->file ? ", or mode and domainID in " : "",
            config->file ? config->file : "");
    if (domain && (config->mode != mode || !text_equal(config->domain, domain)))
        return error_set(err, ERROR_INVALID,
                         "%s belongs to the %s node of %s; use another --root for a %s node of %s",
                         paths->root, mode_name(mode), domain, mode_name(config->mode),
                         config->domain);
    return 0;
}

int root_remember(const struct paths *paths, const struct config *config, struct error *err)
{
    AUTO(memory_release)
    char *text = xasprintf("{\"mode\": \"%s\", \"domain\": \"%s\"}\n", mode_name(config->mode),
                           config->domain);

    if (access(paths->remembered, F_OK) == 0)
        return 0;
    return fs_write(paths->remembered, text, strlen(text), 0640, err);
}

int root_lock(const struct paths *paths, int *fd, struct error *err)
{
    struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

    if (*fd >= 0)
        return 0;

    AUTO(fd_release) int opened = open(paths->lock, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    if (opened < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : error_errno(err, "open %s", paths->lock);
    if (fcntl(opened, F_SETLK, &lock) == 0) {
        *fd = fd_move(&opened);
        return 0;
    }
    if (errno != EAGAIN && errno != EACCES)
        return error_errno(err, "lock %s", paths->lock);
    /* The holder has no id if it is in another container. */
    if (fcntl(opened, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_pid <= 0)
        return error_set(err, ERROR_EXISTS, "another node is running in %s", paths->root);
    return error_set(err, ERROR_EXISTS, "another node, pid %d, is running in %s", (int)lock.l_pid,
                     paths->root);
}

void root_blame_owner(const struct paths *paths, struct error *err)
{
    const char *folder = access(paths->var, F_OK) == 0 ? paths->var : paths->root;
    struct error cause = *err;
    struct stat status;

    if (strstr(cause.message, strerror(EACCES)) && access(folder, W_OK | X_OK) < 0 &&
        stat(folder, &status) == 0 && status.st_uid != geteuid())
        error_write(err, cause.code,
                    "%s; %s belongs to user %u, and the node runs as user %u: change its owner "
                    "with `chown -R`, or run the node as that one",
                    cause.message, folder, (unsigned)status.st_uid, (unsigned)geteuid());
}

static char *first_missing(const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');

        char *prefix = xstrndup(path, (size_t)(end - path));
        if (faccessat(AT_FDCWD, prefix, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
            return prefix;
        free(prefix);
    }
    return NULL;
}

int root_make_folders(const struct paths *paths, char **out_made, struct error *err)
{
    const char *const folders[] = { paths->run,     paths->certs,     paths->store, paths->data,
                                    paths->pending, paths->task_logs, paths->work };

    *out_made = first_missing(paths->var);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (fs_make_folders(folders[i], 0750, err) < 0)
            return -1;
    return *out_made ? fs_sync_folder(paths->root, err) : 0;
}

void root_unmake(const struct paths *paths, const char *made)
{
    AUTO(memory_release) char *folder = xstrdup(paths->var);
    struct error ignored;

    fs_remove_tree(folder, &ignored);
    for (char *slash; (slash = strrchr(folder + strlen(made), '/'));) {
        *slash = '\0';
        rmdir(folder);
    }
}
