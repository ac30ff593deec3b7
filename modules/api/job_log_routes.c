/* What a job's engines have logged on this node. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "modules/api/download.h"
#include "modules/api/routes.h"
#include "runtime/base/alloc.h"
#include "runtime/resource/task_log.h"

static int find_folder(const struct api_request *request, json_t **out_job, char **out_folder,
                       struct error *err)
{
    AUTO(job_file_release) struct job_file file = { 0 };

    if (job_find(request, &file, err) < 0)
        return -1;
    *out_job = json_incref((json_t *)file.job);
    *out_folder = paths_job_logs(request->node->paths, job_id(file.job), job_uid(file.job));
    return 0;
}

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

int route_job_logs(struct api_request *request, struct error *err)
{
    AUTO(json_release) json_t *job = NULL;
    AUTO(json_release) json_t *by_task = json_object();
    AUTO(memory_release) char *folder = NULL;
    AUTO(memory_release) struct dirent **entries = NULL;

    if (find_folder(request, &job, &folder, err) < 0)
        return -1;

    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0 && errno != ENOENT)
        return error_errno(err, "list %s", folder);
    JSON_FOREACH(task, job_tasks(job))
        json_object_set_new(by_task, json_get_text(task, "alias"), json_array());
    for (int i = 0; i < count; i++) {
        add_log(by_task, folder, entries[i]->d_name);
        free(entries[i]);
    }

    json_t *items = json_array();
    JSON_FOREACH(task, job_tasks(job))
        json_array_extend(items, json_object_get(by_task, json_get_text(task, "alias")));
    api_succeed(request, json_pack("{so}", "items", items));
    return 0;
}

int route_job_log(struct api_request *request, struct error *err)
{
    const char *name = json_get_text_or(request->params, "log", "");
    int64_t offset = json_get_int(request->params, "offset");
    AUTO(json_release) json_t *log = task_log_parse(name);
    AUTO(json_release) json_t *job = NULL;
    AUTO(memory_release) char *folder = NULL;
    struct stat status;

    if (!log || offset < 0)
        return error_set(err, ERROR_INVALID,
                         "log must be a name that job/logs gave, and offset not negative");
    if (find_folder(request, &job, &folder, err) < 0)
        return -1;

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
