#include "runtime/config/paths.h"

#include <ctype.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

#define TOKEN_FILE "var/certs/token"
#define TOKEN_MIN_BYTES 16
#define TOKEN_MAX_BYTES 1024
#define SYSTEM_PARENT "/var/lib"
#define SYSTEM_ROOT SYSTEM_PARENT "/sotto"

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static char *default_root(void)
{
    bool exists = access(SYSTEM_ROOT, F_OK) == 0;

    if (variable("SOTTO_ROOT"))
        return xstrdup(variable("SOTTO_ROOT"));
    if (access(exists ? SYSTEM_ROOT : SYSTEM_PARENT, W_OK | X_OK) == 0)
        return xstrdup(SYSTEM_ROOT);

    const char *home = variable("HOME");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    return home || user ? xasprintf("%s/.local/state/sotto", home ? home : user->pw_dir) : NULL;
}

int paths_resolve(const char *root, struct paths *out, struct error *err)
{
    if (root && !*root)
        return error_set(err, ERROR_INVALID, "--root is empty");

    char *top = root ? xstrdup(root) : default_root();
    if (!top)
        return error_set(err, ERROR_INVALID, "this user has no home folder; pass --root DIR");
    *out = (struct paths){
        .root = top,
        .var = xasprintf("%s/var", top),
        .remembered = xasprintf("%s/var/node.json", top),
        .certs = xasprintf("%s/var/certs", top),
        .token = xasprintf("%s/" TOKEN_FILE, top),
        .store = xasprintf("%s/var/store", top),
        .data = xasprintf("%s/var/storage/data", top),
        .pending = xasprintf("%s/var/storage/pending", top),
        .work = xasprintf("%s/var/work", top),
        .images = xasprintf("%s/var/images", top),
        .logs = xasprintf("%s/var/logs", top),
        .log = xasprintf("%s/var/logs/sotto.log", top),
        .task_logs = xasprintf("%s/var/logs/tasks", top),
        .run = xasprintf("%s/var/run", top),
        .lock = xasprintf("%s/var/run/lock", top),
        .socket = xasprintf("%s/var/run/api.sock", top),
    };
    return 0;
}

int paths_find(const char *root, struct paths *out, struct error *err)
{
    if (root || variable("SOTTO_ROOT") || access(SYSTEM_ROOT, F_OK) < 0)
        return paths_resolve(root, out, err);

    AUTO(memory_release) char *own = default_root();
    return paths_resolve(own && access(own, F_OK) == 0 ? own : SYSTEM_ROOT, out, err);
}

bool paths_are_the_services(const struct paths *paths)
{
    return strcmp(paths->root, SYSTEM_ROOT) == 0 && access(PATHS_SERVICE_FOLDER, F_OK) == 0 &&
           access("/run/systemd/system", F_OK) == 0;
}

void paths_release(struct paths *paths)
{
    char *all[] = { paths->root,   paths->remembered, paths->certs,   paths->token,
                    paths->store,  paths->data,       paths->pending, paths->logs,
                    paths->log,    paths->task_logs,  paths->run,     paths->lock,
                    paths->socket, paths->var,        paths->work,    paths->images };

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        free(all[i]);
    *paths = (struct paths){ 0 };
}

int paths_read_token(const struct paths *paths, char **out, struct error *err)
{
    return paths_read_token_at(paths, AT_FDCWD, out, err);
}

int paths_read_token_at(const struct paths *paths, int root_fd, char **out, struct error *err)
{
    const char *path = root_fd == AT_FDCWD ? paths->token : TOKEN_FILE;
    AUTO(fd_release) int fd = openat(root_fd, path, O_RDONLY | O_CLOEXEC);
    AUTO(buf_wipe) struct buf text = { 0 };
    size_t length = 0;

    if (fd < 0)
        return error_errno(err, "open %s", paths->token);
    if (fd_read_rest(fd, paths->token, TOKEN_MAX_BYTES, &text, err) < 0)
        return -1;

    const char *token = buf_text(&text);
    while (isgraph((unsigned char)token[length]))
        length++;
    if (length < TOKEN_MIN_BYTES || length + strspn(token + length, "\r\n") != text.length)
        return error_set(err, ERROR_FAILED, "%s must be one word of %d or more ASCII characters",
                         paths->token, TOKEN_MIN_BYTES);
    *out = xstrndup(token, length);
    return 0;
}

char *paths_job_logs(const struct paths *paths, const char *job, const char *uid)
{
    return xasprintf("%s/%s.%.8s", paths->task_logs, job, uid);
}

/* No name holds a "+", so two tasks never share a file. */
