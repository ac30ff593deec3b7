#include "modules/agent/workspace.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "runtime/log/log.h"
#include "runtime/resource/app_image.h"
#include "runtime/resource/table.h"

#define LOG_MODULE "agent"
#define NAME_RANDOM_BYTES 8
#define STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* An array that ends in NULL, as execve takes it. */
struct words {
    char **items;
    size_t count;
};

struct workspace {
    struct sweeper *sweeper; /* NULL until the folder exists */
    char *folder, *inputs, *outputs, *config;
    char *program, *working_dir;
    struct words argv, envp;
};

/* Takes `word`. */
static void words_add(struct words *words, char *word)
{
    words->items = xreallocarray(words->items, words->count + 2, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

static void words_release(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

static char **find_variable(const struct words *envp, const char *name)
{
    for (size_t i = 0; i < envp->count; i++)
        if (text_starts_with(envp->items[i], name) && envp->items[i][strlen(name)] == '=')
            return &envp->items[i];
    return NULL;
}

static void set_variable(struct words *envp, const char *name, const char *value)
{
    char **slot = find_variable(envp, name);
    char *entry = xasprintf("%s=%s", name, value);

    if (slot) {
        free(*slot);
        *slot = entry;
    } else {
        words_add(envp, entry);
    }
}

static void set_number(struct words *envp, const char *name, int64_t value)
{
    AUTO(memory_release) char *text = xasprintf("%" PRId64, value);

    set_variable(envp, name, text);
}

/* Later ones replace earlier ones. */
static void build_environment(struct workspace *workspace, const struct workspace_spec *spec)
{
    struct words *envp = &workspace->envp;
    const char *path = getenv("PATH"), *alias = json_get_text(spec->task, "alias");
    const char *task_id = json_get_text_or(spec->task, "task_id", "");
    AUTO(memory_release) char *usual_id = xasprintf("%s-%s", spec->job, alias);

    set_variable(envp, "PATH", path && *path ? path : STANDARD_PATH);
    set_variable(envp, "HOME", workspace->folder);
    set_variable(envp, "TMPDIR", workspace->folder);
    set_variable(envp, "LANG", "C.UTF-8");

    JSON_FOREACH(variable, json_object_get(app_template_container(spec->template), "env"))
        set_variable(envp, json_get_text(variable, "name"), json_get_text(variable, "value"));

    set_variable(envp, "KUSCIA_DOMAIN_ID", spec->domain);
    set_variable(envp, "TASK_ID", *task_id ? task_id : usual_id);
    set_variable(envp, "SOTTO_JOB", spec->job);
    set_variable(envp, "SOTTO_TASK", alias);
    set_number(envp, "SOTTO_ATTEMPT", spec->attempt);
    set_variable(envp, "SOTTO_ROLE", json_get_text_or(spec->party, "role", ""));
    set_number(envp, "SOTTO_REPLICA", spec->index);
    set_number(envp, "SOTTO_REPLICAS", spec->count);
    set_variable(envp, "SOTTO_INPUTS", workspace->inputs);
    set_variable(envp, "SOTTO_OUTPUTS", workspace->outputs);
    set_variable(envp, "SOTTO_TASK_CONFIG", workspace->config);
}

static int check_program(const char *path, struct error *err)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set(err, ERROR_NOT_FOUND, "command %.300s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return error_set(err, ERROR_REFUSED, "command %.300s is not an executable file", path);
    return 0;
}

/* As in a shell, a file that cannot be run is passed over, and reported if no other is found. */
static int search_path(const char *command, const char *path, char **out, struct error *err)
{
    AUTO(memory_release) char *folders = xstrdup(path);

    error_set(err, ERROR_NOT_FOUND, "command \"%.80s\" is not found in PATH (%.600s)", command,
              path);
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO(memory_release) char *program = xasprintf("%s/%s", folder, command);
        struct error problem;

        if (*folder != '/') /* it would mean one thing here and another to the replica */
            continue;
        if (check_program(program, &problem) == 0) {
            *out = MOVE(program);
            return 0;
        }
        if (problem.code == ERROR_REFUSED)
            *err = problem;
    }
    return -1;
}

static int build_command(struct workspace *workspace, const json_t *container, struct error *err)
{
    const json_t *words = json_object_get(container, "command");
    const char *command = json_string_value(json_array_get(words, 0));
    char **path = find_variable(&workspace->envp, "PATH");

    JSON_FOREACH(word, words)
        words_add(&workspace->argv, xstrdup(json_string_value(word)));
    JSON_FOREACH(word, json_object_get(container, "args"))
        words_add(&workspace->argv, xstrdup(json_string_value(word)));
    workspace->working_dir = xstrdup(json_get_text_or(container, "working_dir", workspace->folder));

    if (!strchr(command, '/'))
        return search_path(command, *path + strlen("PATH="), &workspace->program, err);
    workspace->program =
        *command == '/' ? xstrdup(command) : xasprintf("%s/%s", workspace->working_dir, command);
    return check_program(workspace->program, err);
}

/* The root may have been given as a relative path, which is no use in another folder. */
static int make_absolute(const char *path, char **out, struct error *err)
{
    char *absolute = *path == '/' ? xstrdup(path) : realpath(path, NULL);

    if (!absolute)
        return error_errno(err, "find %s", path);
    *out = absolute;
    return 0;
}

/* A hard link keeps the content even if the table is replaced or removed meanwhile. */
static int link_input(const struct workspace *workspace, const struct paths *paths,
                      const struct doc *table, struct error *err)
{
    AUTO(memory_release)
    char *file = xasprintf("%s/%s", paths->data, json_get_text_or(table->body, "file", ""));
    AUTO(memory_release) char *name = xasprintf("%s/%s", workspace->inputs, table->id);
    AUTO(memory_release) char *target = NULL;

    if (link(file, name) == 0 || errno == EEXIST)
        return 0;
    if (errno == ENOENT)
        return error_errno(err, "open table %s at %s", table->id, file);
    if (make_absolute(file, &target, err) < 0)
        return -1;
    if (symlink(target, name) < 0 && errno != EEXIST)
        return error_errno(err, "create %s", name);
    return 0;
}

static int make_folder(const char *path, struct error *err)
{
    return mkdir(path, 0700) < 0 ? error_errno(err, "create folder %s", path) : 0;
}

/* It makes only what the task uses: for a short engine, new inodes are a large part of the cost. */
static int furnish(const struct workspace *workspace, const struct paths *paths,
                   const struct workspace_spec *spec, struct error *err)
{
    const char *config = json_get_text_or(spec->task, "task_input_config", "");

    if ((json_array_size(json_object_get(spec->party, "inputs")) > 0 &&
         make_folder(workspace->inputs, err) < 0) ||
        (json_array_size(json_object_get(spec->party, "outputs")) > 0 &&
         make_folder(workspace->outputs, err) < 0))
        return -1;
    JSON_FOREACH(input, json_object_get(spec->party, "inputs")) {
        const struct doc *table;

        if (table_find(spec->tables, json_get_text(input, "table"), &table, err) < 0 ||
            link_input(workspace, paths, table, err) < 0)
            return -1;
    }
    if (!*config)
        return 0;

    AUTO(fd_release)
    int fd = open(workspace->config, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, config, strlen(config)) < 0)
        return error_errno(err, "write %s", workspace->config);
    return 0;
}

int workspace_new(const struct paths *paths, struct sweeper *sweeper,
                  const struct workspace_spec *spec, struct workspace **out, struct error *err)
{
    AUTO(workspace_release) struct workspace *workspace = NEW(struct workspace);
    AUTO(memory_release) char *work = NULL;

    if (make_absolute(paths->work, &work, err) < 0)
        return -1;
    workspace->folder = xasprintf("%s/%s", work, hex_random(NAME_RANDOM_BYTES).text);
    workspace->inputs = xasprintf("%s/inputs", workspace->folder);
    workspace->outputs = xasprintf("%s/outputs", workspace->folder);
    workspace->config = *json_get_text_or(spec->task, "task_input_config", "")
                            ? xasprintf("%s/task_input_config", workspace->folder)
                            : xstrdup("/dev/null");
    build_environment(workspace, spec);
    if (build_command(workspace, app_template_container(spec->template), err) < 0 ||
        make_folder(workspace->folder, err) < 0)
        return -1;
    workspace->sweeper = sweeper;
    if (furnish(workspace, paths, spec, err) < 0)
        return -1;
    *out = MOVE(workspace);
    return 0;
}

void workspace_free(struct workspace *workspace)
{
    if (!workspace)
        return;
    if (workspace->sweeper)
        sweeper_remove(workspace->sweeper, workspace->folder, NULL);
    words_release(&workspace->argv);
    words_release(&workspace->envp);
    free(workspace->folder);
    free(workspace->inputs);
    free(workspace->outputs);
    free(workspace->config);
    free(workspace->program);
    free(workspace->working_dir);
    free(workspace);
}

void workspace_fill(const struct workspace *workspace, struct process_spec *process)
{
    process->path = workspace->program;
    process->argv = workspace->argv.items;
    process->envp = workspace->envp.items;
    process->folder = workspace->working_dir;
}

int workspace_open_output(const struct workspace *workspace, const char *table, int *out_fd,
                          struct error *err)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    AUTO(fd_release) int folder = open(workspace->outputs, flags | O_DIRECTORY);
    AUTO(fd_release) int fd = folder < 0 ? -1 : openat(folder, table, flags);
    struct stat status;

    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND,
                         "the app did not write its output table %s to $SOTTO_OUTPUTS/%s", table,
                         table);
    if (fd < 0 && errno != ELOOP)
        return error_errno(err, "open $SOTTO_OUTPUTS/%s", table);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID,
                         "$SOTTO_OUTPUTS/%s must be a regular file, not a link, a folder or a pipe",
                         table);
    *out_fd = fd_move(&fd);
    return 0;
}

void workspaces_sweep(const struct paths *paths, struct sweeper *sweeper)
{
    DIR *work = opendir(paths->work);

    if (!work) {
        log_warn(TAGS(), "look for old work folders in %s: %s", paths->work, strerror(errno));
        return;
    }
    for (const struct dirent *entry; (entry = readdir(work));) {
        AUTO(memory_release) char *path = xasprintf("%s/%s", paths->work, entry->d_name);

        if (hex_is_valid(entry->d_name, NAME_RANDOM_BYTES))
            sweeper_remove(sweeper, path, NULL);
    }
    closedir(work);
}
