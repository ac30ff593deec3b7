#include <inttypes.h>

#include "runtime/resource/follower.h"
#include "tests/support/rig.h"

json_t *rig_doc(const struct rig_node *node, const char *kind, const char *id)
{
    return docs_body(&node->store.all, kind, id);
}

json_t *rig_job(const struct rig_node *node)
{
    return rig_doc(node, KIND_JOB, "job");
}

json_t *rig_part(const struct rig_node *node, const char *kind, const char *name)
{
    AUTO(job_file_release) struct job_file file;

    job_file_open(&file, &node->store.live, &node->store.all, "job");
    return docs_body(file.parts, kind, part_id("job", name).text);
}

bool rig_is_live(const struct rig_node *node)
{
    return docs_get(&node->store.live, KIND_JOB, "job") != NULL;
}

static void add_word(const char *word)
{
    bool begins = rig.text.length == 0 || buf_text(&rig.text)[rig.text.length - 1] == ';';

    if (word)
        buf_printf(&rig.text, "%s%s", begins ? "" : " ", word);
}

const char *rig_state(const struct rig_node *node)
{
    json_t *job = rig_job(node), *failure = json_object_get(job, "failure");

    buf_release(&rig.text);
    add_word(json_get_text_or(job, "state", "gone"));
    add_word(json_get_text(failure, "party"));
    add_word(json_get_text(failure, "task"));
    add_word(json_get_text(failure, "cause"));
    return buf_text(&rig.text);
}

const char *rig_phases(const struct rig_node *node)
{
    buf_release(&rig.text);
    JSON_FOREACH(task, job_tasks(rig_job(node))) {
        const char *alias = json_get_text(task, "alias");

        add_word(alias);
        buf_printf(&rig.text, ":%s", task_phase_name(job_task_phase(rig_job(node), alias)));
    }
    return buf_text(&rig.text);
}

const char *rig_work(const struct rig_node *node)
{
    buf_release(&rig.text);
    DOCS_FOREACH(assignment, docs_of_kind(&node->store.live, KIND_ASSIGNMENT)) {
        add_word(json_get_text(assignment->body, "state"));
        if (cause_of(assignment->body) != CAUSE_NONE)
            buf_printf(&rig.text, ":%s", json_get_text(assignment->body, "cause"));
    }
    return buf_text(&rig.text);
}

const char *rig_waits(const struct rig_node *node)
{
    struct round round = memory_store_round(&node->store, node->domain, "job", rig.now_ms);
    json_t *job = rig_job(node);
    AUTO(json_release) json_t *waits = json_array();

    json_array_extend(waits, json_object_get(job, "waits"));
    if (job_source(job)) {
        AUTO(json_release) json_t *own = follower_waits(&round, job);

        json_array_extend(waits, own);
    }
    buf_release(&rig.text);
    JSON_FOREACH(wait, waits) {
        int64_t since_ms = json_get_int(wait, "since_ms");

        add_word(json_get_text(wait, "for"));
        add_word(json_get_text(wait, "party"));
        add_word(json_get_text(wait, "task"));
        add_word(json_get_text(wait, "machine"));
        buf_printf(&rig.text, " %" PRId64 "+%" PRId64 "s", since_ms,
                   (json_get_int(wait, "until_ms") - since_ms) / SECOND_MS);
        add_word(json_get_text(wait, "cause"));
        buf_append_text(&rig.text, ";");
    }
    return buf_text(&rig.text);
}
