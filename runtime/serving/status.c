#include "runtime/serving/status.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/resource/app_image.h"
#include "runtime/resource/fields.h"

static int parse_endpoints(const json_t *endpoints, const char *domain, json_t *to,
                           struct error *err)
{
    AUTO(memory_release) char *suffix = xasprintf(".%s.svc", domain);

    JSON_FOREACH(item, endpoints) {
        const char *host = json_get_text_or(item, "endpoint", "");
        const char *port = json_get_text(item, "port_name");
        size_t length = strlen(host) - MIN(strlen(host), strlen(suffix));
        AUTO(memory_release) char *service = xstrndup(host, length);

        if (!text_equal(json_get_text(item, "scope"), "Cluster"))
            continue;
        if (!name_is_valid(port) || !name_is_valid(service) || !text_equal(host + length, suffix) ||
            json_array_size(to) == APP_MAX_PORTS)
            return error_set(err, ERROR_INVALID, "endpoints[%zu] is no port of its own",
                             item_index);
        json_array_append_new(
            to, json_pack("{ss ss ss}", "port_name", port, "scope", "Cluster", "endpoint", host));
    }
    return 0;
}

int status_parse(const json_t *untrusted, const char *domain, int64_t latest, json_t **out,
                 struct error *err)
{
    static const char *const counts[] = { "replicas", "running", "available", "updated" };
    AUTO(json_release) json_t *status = json_pack("{s[]}", "endpoints");

    if (field_int(untrusted, status, "generation", 0, latest, 0, err) < 0 ||
        parse_endpoints(json_object_get(untrusted, "endpoints"), domain,
                        json_object_get(status, "endpoints"), err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        if (field_int(untrusted, status, counts[i], 0, APP_MAX_REPLICAS, 0, err) < 0)
            return -1;
    if (consent_of(untrusted) != CONSENT_COUNT)
        json_set_text(status, "consent", consent_name(consent_of(untrusted)));
    json_set_text(status, "cause", cause_name(cause_of(untrusted)));
    *out = MOVE(status);
    return 0;
}

json_t *status_unable(int64_t generation, enum cause cause)
{
    return json_pack("{sI ss ss}", "generation", (json_int_t)generation, "consent",
                     consent_name(CONSENT_UNABLE), "cause", cause_name(cause));
}

const char *status_reason(const json_t *status)
{
    if (cause_of(status) != CAUSE_NONE)
        return cause_name(cause_of(status));
    if (consent_of(status) == CONSENT_AWAITING)
        return "awaiting_approval";
    return consent_of(status) == CONSENT_REJECTED ? "rejected" : NULL;
}

const char *status_explain(const json_t *status)
{
    /* Where a cause's own phrase speaks of a job. */
    static const char *const phrases[CAUSE_COUNT] = {
        [CAUSE_DELETED] = "it has deleted the serving",
        [CAUSE_UNREACHABLE] = "the link to it is down",
        [CAUSE_NEVER_FITS] = "a replica asks for more than it has, even when idle",
        [CAUSE_NO_ROOM] = "it has no room for another replica",
    };
    enum cause cause = cause_of(status);

    if (json_get_text(status, "text"))
        return json_get_text(status, "text");
    if (cause != CAUSE_NONE)
        return phrases[cause] ? phrases[cause] : cause_describe(cause);
    return consent_of(status) == CONSENT_AWAITING ? "it awaits its owner's approval"
                                                  : "its owner has rejected the serving";
}

const char *serving_state_name(enum serving_state state)
{
    static const char *const names[] = { "Failed", "Pending", "Progressing", "PartialAvailable",
                                         "Available" };

    return names[state];
}

enum serving_state status_state(const json_t *status)
{
    int64_t available = json_get_int(status, "available");
    enum consent consent = consent_of(status);

    if (available > 0)
        return available < json_get_int(status, "replicas") ? SERVING_PARTIAL : SERVING_AVAILABLE;
    if (consent == CONSENT_GIVEN || json_get_int(status, "replicas") > 0)
        return SERVING_PROGRESSING;
    return consent == CONSENT_REJECTED || consent == CONSENT_UNABLE ? SERVING_FAILED
                                                                    : SERVING_PENDING;
}

enum serving_state statuses_state(const json_t *statuses)
{
    enum serving_state least = SERVING_AVAILABLE;
    const char *key;
    json_t *status;

    json_object_foreach((json_t *)statuses, key, status)
        least = MIN(least, status_state(status));
    return least;
}

bool status_is_rolled_out(const json_t *status, int64_t generation)
{
    int64_t count = json_get_int(status, "replicas");

    return json_get_int(status, "generation") == generation &&
           consent_of(status) == CONSENT_GIVEN && json_get_int(status, "running") == count &&
           json_get_int(status, "updated") == count && json_get_int(status, "available") == count;
}
