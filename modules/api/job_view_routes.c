/* Reading jobs: the list, one job with its waits and this party's work, and a task's log. */
#include <fcntl.h>
#include <sys/stat.h>

#include "modules/api/download.h"
#include "modules/api/routes.h"
#include "runtime/base/alloc.h"
#include "runtime/resource/job_waits.h"

#define SHOW_WAIT_MAX_MS 60000

static const char *const shown_parts[] = { KIND_CONSENT, KIND_REPORT, KIND_ASSIGNMENT };

/* A job/show that is held back until the job changes. */
struct hold {
    struct api_request *request;
    struct store_watch watch;
    struct timer deadline;
};

int gather_jobs(const json_t *params, struct query *query, UNUSED struct error *err)
{
    api_gather_page(params, KIND_JOB, NULL, query);
    return 0;
}

int gather_job_and_parts(const json_t *params, struct query *query, struct error *err)
{
    if (gather_job(params, query, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(shown_parts); i++)
        query_list(query, shown_parts[i], json_get_text(params, "job_id"), 0, QUERY_MAX_DOCS);
    return 0;
}

static json_t *summarise(const json_t *job)
{
    AUTO(buf_release) struct buf description = { 0 };
    json_t *view = json_pack("{ss ss}", "job_id", job_id(job), "initiator", job_initiator(job));

    json_copy_fields(view, job,
                     (const char *[]){ "state", "parties", "created_ms", "started_ms", "ended_ms",
                                       "failure", NULL });
    job_describe(job, &description);
    json_set_text(view, "description", buf_text(&description));
    return view;
}

int route_job_list(struct api_request *request, UNUSED struct error *err)
{
    const struct map *page = docs_of_kind(&request->found, KIND_JOB);
    json_t *items = json_array();

    DOCS_FOREACH(job, page)
        json_array_append_new(items, summarise(job->body));
    api_succeed(request, api_page(items, page));
    return 0;
}

static json_t *describe_task(const struct docs *docs, const json_t *job, const char *alias)
{
    json_t *view =
        json_pack("{ss ss}", "alias", alias, "phase", task_phase_name(job_task_phase(job, alias)));

    json_copy_fields(view, docs_body(docs, KIND_ASSIGNMENT, part_id(job_id(job), alias).text),
                     (const char *[]){ "state", "progress", "summary", "cause", "text", NULL });
    return view;
}

static int64_t latest_revision(const struct docs *docs, const struct doc *job)
{
    int64_t revision = job->revision;

    for (size_t i = 0; i < ARRAY_SIZE(shown_parts); i++)
        DOCS_FOREACH(part, docs_of_parent(docs, shown_parts[i], job->id))
            revision = MAX(revision, part->revision);
    return revision;
}

static json_t *describe(const struct node *node, const struct docs *docs, const struct doc *job)
{
    json_t *view = summarise(job->body), *tasks = json_array(), *consent = json_object();

    JSON_FOREACH(task, job_tasks(job->body))
        json_array_append_new(tasks, describe_task(docs, job->body, json_get_text(task, "alias")));
    json_copy_fields(consent, docs_body(docs, KIND_CONSENT, job->id),
                     (const char *[]){ "consent", "basis", "grants", "cause", "text", NULL });
    json_object_set_new(view, "here", consent);
    json_object_set_new(view, "tasks", tasks);
    json_object_set_new(view, "waits", job_waits(docs, job->body, node->config->domain));
    json_object_set(view, "spec", json_object_get(job->body, "spec"));
    json_set_int(view, "revision", latest_revision(docs, job));
    return view;
}

static void hold_free(void *arg)
{
    struct hold *hold = arg;

    store_watch_stop(&hold->watch);
    timer_stop(&hold->deadline);
    free(hold);
}

static void release_hold(void *arg)
{
    struct hold *hold = arg;

    store_watch_stop(&hold->watch);
    timer_stop(&hold->deadline);
    api_rerun(hold->request);
}

static void on_change(void *arg, const json_t *records)
{
    struct hold *hold = arg;

    JSON_FOREACH(record, records) {
        struct doc doc = doc_of(record);

        if (text_equal(job_of_doc(&doc), json_get_text(hold->request->params, "job_id"))) {
            release_hold(hold);
            return;
        }
    }
}

static void hold_back(struct api_request *request, int64_t wait_ms)
{
    struct hold *hold = NEW(struct hold);

    hold->request = request;
    request->state = hold;
    request->free_state = hold_free;
    store_watch_start(&hold->watch, request->node->store, on_change, hold);
    timer_init(&hold->deadline, request->node->loop, release_hold, hold);
    timer_start(&hold->deadline, MIN(wait_ms, SHOW_WAIT_MAX_MS));
}

int route_job_show(struct api_request *request, struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    int64_t wait_ms = json_get_int(request->params, "wait_ms");
    const struct doc *job;

    if (job_find(request, &job, err) < 0)
        return -1;

    bool in_memory = docs_get(live, KIND_JOB, job->id) != NULL;
    if (!in_memory && job->live) /* it was archived after we had read it */
        api_rerun(request);
    else if (in_memory && wait_ms > 0 && !request->state &&
             latest_revision(live, job) <= json_get_int(request->params, "after_revision"))
        hold_back(request, wait_ms);
    else
        api_succeed(request, describe(request->node, in_memory ? live : &request->found, job));
    return 0;
}

int route_job_log(struct api_request *request, struct error *err)
{
    const struct doc *job;
    const char *alias;
    struct stat status;

    if (job_find(request, &job, err) < 0 || api_name(request->params, "task", &alias, err) < 0)
        return -1;

    AUTO(memory_release) char *path = paths_task_log(request->node->paths, job->id, alias);
    AUTO(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "task %s has not run on this node", alias);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open %s", path);
    download_start(request, fd_move(&fd), "text/plain; charset=utf-8", status.st_size);
    return 0;
}
