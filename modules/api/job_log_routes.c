/* What the engines of a job or a serving have logged on this node. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "modules/api/download.h"
#include "modules/api/routes.h"
#include "runtime/base/alloc.h"
#include "runtime/resource/task_log.h"
#include "runtime/serving/serving.h"

static void add_log(json_t *by_task, const char *folder, const char *name)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", folder, name);
    AUTO(json_release) json_t *log = task_log_parse(name);
    struct stat status;

    if (!log || stat(path, &status) < 0)
        return;
    json_set_int(log, "bytes", status.st_size);
    json_array_append(json_object_get(by_task, json_get_text(log, "task")), log);
}

/* `by_task` has an empty array for each task, in the order that they are to be listed in. */
static int list_logs(struct api_request *request, const char *id, const char *uid, json_t *by_task,
                     struct error *err)
{
    AUTO(memory_release) char *folder = paths_job_logs(request->node->paths, id, uid);
    AUTO(memory_release) struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    const char *alias;
    json_t *logs;

    if (count < 0 && errno != ENOENT)
        return error_errno(err, "list %s", folder);
    for (int i = 0; i < count; i++) {
        add_log(by_task, folder, entries[i]->d_name);
        free(entries[i]);
    }

    json_t *items = json_array();
    json_object_foreach(by_task, alias, logs)
        json_array_extend(items, logs);
    api_succeed(request, json_pack("{so}", "items", items));
    return 0;
}

static int send_log(struct api_request *request, const char *id, const char *uid, struct error *err)
{
    const char *name = json_get_text_or(request->params, "log", "");
    int64_t offset = json_get_int(request->params, "offset");
    AUTO(json_release) json_t *log = task_log_parse(name);
    AUTO(memory_release) char *folder = paths_job_logs(request->node->paths, id, uid);
    struct stat status;

    if (!log || offset < 0)
        return error_set(err, ERROR_INVALID,
                         "log must be a name from the list of logs, and offset not negative");

    AUTO(memory_release) char *path = xasprintf("%s/%s", folder, name);
    AUTO(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "that replica has not run on this node");
    if (fd < 0 || fstat(fd, &status) < 0 || lseek(fd, MIN(offset, status.st_size), SEEK_SET) < 0)
        return error_errno(err, "open %s", path);
    download_start(request, fd_move(&fd), "text/plain; charset=utf-8",
                   MAX(status.st_size - offset, 0));
    return 0;
}

int route_job_logs(struct api_request *request, struct error *err)
{
    AUTO(job_file_release) struct job_file file = { 0 };
    AUTO(json_release) json_t *by_task = json_object();

    if (job_find(request, &file, err) < 0)
        return -1;
    JSON_FOREACH(task, job_tasks(file.job))
        json_object_set_new(by_task, json_get_text(task, "alias"), json_array());
    return list_logs(request, job_id(file.job), job_uid(file.job), by_task, err);
}

int route_job_log(struct api_request *request, struct error *err)
{
    AUTO(job_file_release) struct job_file file = { 0 };

    if (job_find(request, &file, err) < 0)
        return -1;
    return send_log(request, job_id(file.job), job_uid(file.job), err);
}

int route_serving_logs(struct api_request *request, struct error *err)
{
    AUTO(json_release) json_t *by_task = json_pack("{s[]}", SERVING_LOG_ALIAS);
    const struct doc *serving;

    if (serving_find(request, &serving, err) < 0)
        return -1;
    return list_logs(request, serving->id, job_uid(serving->body), by_task, err);
}

int route_serving_log(struct api_request *request, struct error *err)
{
    const struct doc *serving;

    if (serving_find(request, &serving, err) < 0)
        return -1;
    return send_log(request, serving->id, job_uid(serving->body), err);
}
