/* Takes each job through its states, from the store alone. */
#include "modules/controller/job_round.h"
#include "modules/modules.h"
#include "runtime/module/reconciler.h"
#include "runtime/resource/job.h"

static void on_change(struct reconciler *reconciler, const struct docs *live, const struct doc *doc)
{
    if (job_of_doc(doc) && doc->live && !text_equal(doc->kind, KIND_OUTBOX))
        reconciler_wake(reconciler, job_of_doc(doc));
    if (text_equal(doc->kind, KIND_ROUTE) || text_equal(doc->kind, KIND_PEER))
        DOCS_FOREACH(job, docs_of_kind(live, KIND_JOB))
            if (json_has_text(json_object_get(job->body, "parties"), doc->id))
                reconciler_wake(reconciler, job->id);
}

static void decide(UNUSED void *arg, struct round *round)
{
    job_round_decide(round);
}

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    static const struct reconciler_rules rules = { "controller", on_change, NULL, decide };

    *out_self = reconciler_new(node, &rules, NULL);
    node_on_destroy(node, "controller", reconciler_free, *out_self);
    return 0;
}

const struct module_type controller_module = { start, reconciler_check };
