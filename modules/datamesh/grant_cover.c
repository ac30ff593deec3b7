#include "modules/datamesh/grant_cover.h"

#include "modules/datamesh/finders.h"
#include "runtime/resource/job.h"
#include "runtime/resource/table.h"

struct cover {
    const struct round *round;
    const json_t *job;
    json_t *uses;
    struct map finders;
};

static void cover_release(struct cover *cover)
{
    json_release(&cover->uses);
    finders_release(&cover->finders);
}

/* No columns means all of them, on either side. */
static bool covers_columns(const json_t *grant, struct column_finder *finder, const json_t *input)
{
    json_t *granted = json_object_get(grant, "columns"),
           *wanted = json_object_get(input, "columns");

    if (json_array_size(granted) == 0)
        return true;
    JSON_FOREACH(column, wanted)
        if (!json_has_text(granted, column_finder_resolve(finder, json_string_value(column))))
            return false;
    return json_array_size(wanted) > 0;
}

static bool is_for(const json_t *grant, const json_t *job, const json_t *task, const json_t *table)
{
    const char *initiator = job_initiator(job);

    return text_equal(json_get_text(grant, "to"), initiator) &&
           text_equal(json_get_text(grant, "fingerprint"), job_pinned_key(job, initiator)) &&
           text_equal(json_get_text(grant, "app"), json_get_text(task, "app_image")) &&
           text_equal(json_get_text(grant, "table_uid"), json_get_text(table, "uid"));
}

static bool has_use_left(const struct cover *cover, const struct doc *grant)
{
    int64_t max_uses = json_get_int(grant->body, "max_uses");

    return !max_uses ||
           json_get_int(grant->body, "uses") + json_get_int(cover->uses, grant->id) < max_uses;
}

/* A grant without a limit on uses is preferred, so that none is spent needlessly. */
static bool cover_input(struct cover *cover, const json_t *task, const json_t *input)
{
    const struct round *round = cover->round;
    const struct doc *table = docs_get(round->found, KIND_TABLE, json_get_text(input, "table"));
    const struct doc *best = NULL;

    if (!table)
        return false;
    DOCS_FOREACH(grant, docs_of_parent(round->found, KIND_GRANT, table->id))
        if ((!best || json_get_int(best->body, "max_uses")) &&
            is_for(grant->body, cover->job, task, table->body) &&
            grant_is_in_force(grant->body, round->now_ms) && has_use_left(cover, grant) &&
            covers_columns(grant->body, finder_for(&cover->finders, table), input))
            best = grant;
    if (best)
        json_set_int(cover->uses, best->id, json_get_int(cover->uses, best->id) + 1);
    return best != NULL;
}

json_t *grants_cover(const struct round *round, const json_t *job)
{
    AUTO(cover_release) struct cover cover = { round, job, json_object() };

    JSON_FOREACH(task, job_tasks(job)) {
        json_t *inputs = json_object_get(task_party(task, round->domain), "inputs");

        if (inputs && json_array_size(inputs) == 0)
            return NULL;
        JSON_FOREACH(input, inputs)
            if (!cover_input(&cover, task, input))
                return NULL;
    }
    return json_object_size(cover.uses) ? MOVE(cover.uses) : NULL;
}

void grants_spend(struct round *round, const json_t *uses)
{
    DOCS_FOREACH(grant, docs_of_kind(round->found, KIND_GRANT)) {
        if (!json_object_get(uses, grant->id))
            continue;

        json_t *spent = json_copy(grant->body);
        json_set_int(spent, "uses", json_get_int(spent, "uses") + json_get_int(uses, grant->id));
        txn_update(&round->txn, grant, spent);
    }
}
