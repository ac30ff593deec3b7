#include "runtime/resource/job_waits.h"

enum wait {
    WAIT_DELIVERY,
    WAIT_APPROVAL,
    WAIT_ROOM,
    WAIT_LINK
};

static const struct {
    const char *name;
    int64_t timeout_ms;
    enum cause cause;
} kinds[] = {
    [WAIT_DELIVERY] = { "delivery", DELIVERY_TIMEOUT_MS, CAUSE_UNDELIVERED },
    [WAIT_APPROVAL] = { "approval", APPROVAL_TIMEOUT_MS, CAUSE_APPROVAL_TIMEOUT },
    [WAIT_ROOM] = { "room", ROOM_TIMEOUT_MS, CAUSE_NO_ROOM },
    [WAIT_LINK] = { "link", LINK_TIMEOUT_MS, CAUSE_UNREACHABLE },
};

static void add(json_t *waits, enum wait kind, const char *party, const char *alias,
                int64_t since_ms)
{
    json_array_append_new(waits,
                          json_pack("{ss ss ss* sI sI ss}", "for", kinds[kind].name, "party", party,
                                    "task", alias, "since_ms", (json_int_t)since_ms, "until_ms",
                                    (json_int_t)since_ms + kinds[kind].timeout_ms, "cause",
                                    cause_name(kinds[kind].cause)));
}

int64_t link_down_since_ms(const struct docs *live, const char *peer)
{
    json_t *route = docs_body(live, KIND_ROUTE, peer);

    return json_get_bool(route, "up") ? 0 : json_get_int(route, "since_ms");
}

static void add_link_wait(json_t *waits, const struct docs *live, const char *peer,
                          const char *alias, int64_t needed_since_ms)
{
    int64_t down_ms = link_down_since_ms(live, peer);

    if (down_ms)
        add(waits, WAIT_LINK, peer, alias, MAX(down_ms, needed_since_ms));
}

static void add_consent_waits(json_t *waits, const struct docs *live, const json_t *job,
                              const char *domain)
{
    bool initiates = text_equal(job_initiator(job), domain);
    int64_t created_ms = json_get_int(job, "created_ms");

    JSON_FOREACH(name, json_object_get(job, "parties")) {
        const char *party = json_string_value(name);
        enum consent consent = consent_of(job_report(live, job, party));

        if (consent == CONSENT_AWAITING)
            add(waits, WAIT_APPROVAL, party, NULL, created_ms);
        else if (consent == CONSENT_COUNT && initiates && !text_equal(party, domain))
            add(waits, WAIT_DELIVERY, party, NULL, created_ms);
    }
}

static void add_task_waits(json_t *waits, const struct docs *live, const json_t *job,
                           const json_t *task, const char *domain)
{
    const char *alias = json_get_text(task, "alias");
    json_t *status = job_task_status(job, alias);
    enum task_phase phase = job_task_phase(job, alias);
    int64_t since_ms = json_get_int(status, "since_ms");

    if (phase != TASK_RESERVING && phase != TASK_RUNNING)
        return;
    if (phase == TASK_RESERVING)
        add(waits, WAIT_ROOM, json_get_text(status, "turn"), alias, since_ms);
    if (!text_equal(job_initiator(job), domain)) {
        add_link_wait(waits, live, job_initiator(job), alias, since_ms);
        return;
    }
    JSON_FOREACH(entry, json_object_get(task, "parties")) {
        const char *party = json_get_text(entry, "domain_id");
        enum work_state state = work_state_of(report_task(job_report(live, job, party), alias));

        /* Its lease ran out just before the order to start reached it. */
        if (phase == TASK_RUNNING && state == WORK_QUEUED)
            add(waits, WAIT_ROOM, party, alias, since_ms);
        if (!text_equal(party, domain) && !work_has_ended(state))
            add_link_wait(waits, live, party, alias, since_ms);
    }
}

json_t *job_waits(const struct docs *live, const json_t *job, const char *domain)
{
    json_t *waits = json_array();

    if (job_state_of(job) == JOB_RUNNING) {
        JSON_FOREACH(task, job_tasks(job))
            add_task_waits(waits, live, job, task, domain);
    } else if (!job_has_ended(job)) {
        add_consent_waits(waits, live, job, domain);
    }
    return waits;
}
