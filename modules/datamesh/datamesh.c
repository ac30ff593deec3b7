/* Holds the tables, and decides which jobs may use them. */
#include "modules/datamesh/consent.h"
#include "modules/datamesh/tables.h"
#include "modules/modules.h"
#include "runtime/base/alloc.h"
#include "runtime/module/reconciler.h"
#include "runtime/resource/job.h"

struct datamesh {
    struct tables tables;
    struct reconciler *consent;
};

/* A new grant, or new columns in a granted table, may release a job that awaits approval. */
static void on_change(struct reconciler *reconciler, const struct docs *live, const struct doc *doc)
{
    bool is_new_grant = text_equal(doc->kind, KIND_GRANT) && !json_get_int(doc->body, "uses");
    bool is_own_table = text_equal(doc->kind, KIND_TABLE) && !json_get_text(doc->body, "job");
    bool is_new_job = text_equal(doc->kind, KIND_JOB) && !docs_get(live, KIND_CONSENT, doc->id);

    if (doc->live && (is_new_job || text_equal(doc->kind, KIND_ORDER)))
        reconciler_wake(reconciler, doc->id);
    if (doc->body && (is_new_grant || is_own_table))
        DOCS_FOREACH(job, docs_of_kind(live, KIND_JOB))
            reconciler_wake(reconciler, job->id);
}

static void decide(UNUSED void *arg, struct round *round)
{
    consent_decide(round);
}

static void destroy(void *arg)
{
    struct datamesh *datamesh = arg;

    datamesh->tables.node->datamesh = NULL;
    reconciler_free(datamesh->consent);
    tables_release(&datamesh->tables);
    storage_free(datamesh->tables.storage);
    free(datamesh);
}

static int start(struct node *node, void **out_self, struct error *err)
{
    static const struct reconciler_rules rules = { "datamesh", on_change, consent_gather, decide };
    struct storage *storage;

    if (storage_open(node, &storage, err) < 0)
        return -1;

    struct datamesh *datamesh = NEW(struct datamesh);
    tables_init(&datamesh->tables, node, storage);
    datamesh->consent = reconciler_new(node, &rules, NULL);
    node->datamesh = &datamesh->tables.service;
    node_on_destroy(node, "datamesh", destroy, datamesh);
    *out_self = datamesh;
    return 0;
}

static const char *check(void *self)
{
    const struct datamesh *datamesh = self;
    const char *reason = storage_check(datamesh->tables.storage);

    return reason ? reason : reconciler_check(datamesh->consent);
}

const struct module_type datamesh_module = { start, check };
