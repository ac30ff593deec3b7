#include "tests/support/sample.h"

#include "runtime/base/alloc.h"
#include "tests/support/test.h"

json_t *sample_psi_task(const char *alias, const char *initiator, const char *partner)
{
    return test_json("{'alias': '%s', 'app_image': 'psi', 'parties': ["
                     " {'domain_id': '%s', 'inputs': [{'table': 'people'}],"
                     "  'outputs': [{'table': '%s-out'}]},"
                     " {'domain_id': '%s', 'inputs': [{'table': 'people', 'columns': ['id']}]}],"
                     " 'task_input_config': {'keys': {'%s': ['id'], '%s': ['id']}}}",
                     alias, initiator, alias, partner, initiator, partner);
}

json_t *sample_request(const char *id, const char *initiator, json_t *tasks)
{
    return json_pack("{ss ss so}", "job_id", id, "initiator", initiator, "tasks", tasks);
}

json_t *sample_job(const struct memory_store *store, json_t *request, int64_t now_ms)
{
    json_t *spec = NULL;
    struct error err;

    assert_ok(job_spec_parse(request, &spec, &err));
    json_decref(request);

    json_t *job = job_new(spec, SAMPLE_UID, NULL, now_ms);
    job_pin_keys(&store->live, job);
    return job;
}

void sample_put_job(struct memory_store *store, json_t *job)
{
    memory_store_put(store, KIND_JOB, job_id(job), job_sponsor(job), job);
}

void sample_pair(struct memory_store *store, const char *domain)
{
    memory_store_put(store, KIND_PEER, domain, NULL,
                     test_json("{'fingerprint': 'key-of-%s'}", domain));
}

void sample_put_table(struct memory_store *store)
{
    memory_store_put_archived(store, KIND_TABLE, "people", NULL,
                              test_json("{'uid': 'first', 'columns': ['id', 'name', 'age']}"));
}

void sample_put_grant(struct memory_store *store, const char *id, const char *to, json_t *changes)
{
    json_t *grant = test_json("{'to': '%s', 'fingerprint': 'key-of-%s', 'app': 'psi', 'uses': 0,"
                              " 'app_digest': 'built-in', 'table_uid': 'first', 'columns': []}",
                              to, to);

    if (changes)
        json_object_update_new(grant, changes);
    memory_store_put_archived(store, KIND_GRANT, id, "people", grant);
}

void sample_edit(json_t *root, const char *path, const char *text)
{
    AUTO(memory_release) char *key = xstrndup(path, strcspn(path, "/"));
    const char *rest = strchr(path, '/');
    size_t index = strtoul(key, NULL, 10);

    for (; rest; rest = strchr(rest, '/')) {
        root = json_is_array(root) ? json_array_get(root, index) : json_object_get(root, key);
        rest++;
        free(key);
        key = xstrndup(rest, strcspn(rest, "/"));
        index = strtoul(key, NULL, 10);
    }

    AUTO(json_release) json_t *wrapped = text ? test_json("[%s]", text) : NULL;
    json_t *value = json_array_get(wrapped, 0);
    if (!json_is_array(root))
        assert_int_equal(value ? json_object_set(root, key, value) : json_object_del(root, key), 0);
    else if (value && index == json_array_size(root))
        json_array_append(root, value);
    else
        assert_int_equal(
            value ? json_array_set(root, index, value) : json_array_remove(root, index), 0);
}
