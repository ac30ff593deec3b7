#include "modules/api/disk_gate.h"

#include "runtime/base/disk.h"
#include "runtime/resource/disk_need.h"
#include "runtime/resource/job.h"

int disk_gate_file(const struct api_request *request, const char *folder, const char *who,
                   struct error *err)
{
    const char *size = http_header(request->http, "content-length");
    int64_t bytes = 0;

    if (!size)
        size = http_header(request->http, API_SIZE_HEADER);
    if (size && text_parse_int(size, 0, INT64_MAX, &bytes, err) < 0)
        return error_prefix(err, "the file's size");
    return disk_check(disk_room_at(folder), who, bytes, err);
}

void disk_gate_gather(const struct api_request *request, struct query *query)
{
    AUTO(json_release) json_t *asked = json_object();

    JSON_FOREACH(task, json_object_get(request->params, "tasks")) {
        ROLES_FOREACH(party, task, request->node->config->domain) {
            JSON_FOREACH(input, json_object_get(party, "inputs")) {
                const char *table = json_get_text(input, "table");

                if (!name_is_valid(table) || json_object_get(asked, table) ||
                    json_object_size(asked) == QUERY_MAX_DOCS)
                    continue;
                json_object_set_new(asked, table, json_true());
                query_get(query, KIND_TABLE, table);
            }
        }
    }
}

int disk_gate_job(const struct api_request *request, const json_t *job, json_t *warnings,
                  struct error *err)
{
    const struct paths *paths = request->node->paths;
    const char *domain = request->node->config->domain;
    struct error risk;

    if (disks_check(paths, "the job", err) < 0)
        return -1;
    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");

        if (task_check_disks(paths, &request->found, task, domain, err) < 0)
            return error_prefix(err, "task %s", alias);
        if (task_check_largest_result(paths, &request->found, task, domain, &risk) < 0)
            json_array_append_new(
                warnings, json_sprintf("if every row matches in task %s, %s", alias, risk.message));
    }
    return 0;
}
