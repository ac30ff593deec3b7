#include "modules/datamesh/grant_cover.h"

#include "runtime/csv/table_scan.h"
#include "runtime/resource/job.h"

/* No columns means all of them, on either side. */
static bool covers_columns(const json_t *grant, const json_t *table, const json_t *input)
{
    json_t *granted = json_object_get(grant, "columns"), *all = json_object_get(table, "columns");
    json_t *wanted = json_object_get(input, "columns");
    struct error ignored;
    size_t position;

    if (json_array_size(granted) == 0)
        return true;
    JSON_FOREACH(column, wanted)
        if (table_find_column(all, json_string_value(column), &position, &ignored) < 0 ||
            !json_has_text(granted, json_string_value(json_array_get(all, position))))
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

static bool is_in_force(const json_t *grant, int64_t uses_planned, int64_t now_ms)
{
    int64_t max_uses = json_get_int(grant, "max_uses"), end_ms = json_get_int(grant, "expires_ms");

    return (!max_uses || json_get_int(grant, "uses") + uses_planned < max_uses) &&
           (!end_ms || now_ms < end_ms);
}

/* One without a limit on uses is preferred, so that none is spent needlessly. */
static const struct doc *find_grant(const struct round *round, const json_t *job,
                                    const json_t *task, const json_t *input, const json_t *uses)
{
    const char *name = json_get_text(input, "table");
    json_t *table = docs_body(round->found, KIND_TABLE, name);
    const struct doc *best = NULL;

    DOCS_FOREACH(grant, docs_of_parent(round->found, KIND_GRANT, name))
        if (is_for(grant->body, job, task, table) &&
            is_in_force(grant->body, json_get_int(uses, grant->id), round->now_ms) &&
            covers_columns(grant->body, table, input) &&
            (!best || json_get_int(best->body, "max_uses")))
            best = grant;
    return best;
}

json_t *grants_cover(const struct round *round, const json_t *job)
{
    AUTO(json_release) json_t *uses = json_object();

    JSON_FOREACH(task, job_tasks(job)) {
        JSON_FOREACH(input, json_object_get(task_party(task, round->domain), "inputs")) {
            const struct doc *grant = find_grant(round, job, task, input, uses);

            if (!grant)
                return NULL;
            json_set_int(uses, grant->id, json_get_int(uses, grant->id) + 1);
        }
    }
    return json_object_size(uses) ? MOVE(uses) : NULL;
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
