#include "modules/api/id_probe.h"

#include "runtime/resource/job_message.h"
#include "runtime/resource/peer.h"

static void gather(UNUSED const struct round *round, const json_t *message, struct query *query)
{
    query_get(query, KIND_JOB, json_get_text(message, "job"));
}

static enum cause decide(struct round *round, const json_t *message, struct error *why)
{
    if (peer_role_of(round->live, round->key) != PEER_PARTNER)
        return refuse(why, CAUSE_INVALID_JOB, "only a partner may ask about an id");
    if (docs_get(round->found, KIND_JOB, json_get_text(message, "job")))
        return refuse(why, CAUSE_DUPLICATE_JOB, "another job has that id");
    return CAUSE_NONE;
}

const struct mail_rules id_probe_rules = { "api", gather, decide, NULL, MESSAGE_PROBE };
