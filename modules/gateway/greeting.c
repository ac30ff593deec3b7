#include "modules/gateway/greeting.h"

#include "runtime/base/text.h"
#include "runtime/service/peers.h"

#define VERSIONS_SHOWN_MAX 8

static const struct {
    const char *name, *advice;
} refusals[REFUSAL_COUNT] = {
    [REFUSAL_MALFORMED] = { "malformed", "it did not understand our greeting" },
    [REFUSAL_VERSION] = { "version", NULL },
    [REFUSAL_BUSY] = { "busy", "it is not ready for us yet" },
    [REFUSAL_UNPAIRED] = { "unpaired", NULL },
    [REFUSAL_NOT_INTRODUCED] = { "not_introduced", "no master has introduced our key to it yet, or "
                                                   "its owner has declined us" },
    [REFUSAL_KEY_CHANGED] = { "key_changed", "it has paired our domain name with another key; its "
                                             "owner must run `sotto peer rm` first" },
    [REFUSAL_INVITATION_UNKNOWN] = { "invitation_unknown",
                                     "it does not know this invitation; ask for a new one" },
    [REFUSAL_INVITATION_USED] = { "invitation_used",
                                  "the invitation has been used already; ask for a new one" },
    [REFUSAL_INVITATION_EXPIRED] = { "invitation_expired",
                                     "the invitation has expired; ask for a new one" },
    [REFUSAL_INVITATION_OTHER_GUEST] = { "invitation_other_guest",
                                         "the invitation is for another domain" },
    [REFUSAL_INVITATION_OTHER_ROLE] = { "invitation_other_role",
                                        "a lite needs an invitation made with --lite, and no other "
                                        "node can use one" },
    [REFUSAL_NAME_TAKEN] = { "name_taken",
                             "it knows our domain name in another role, as a partner or as a lite; "
                             "its owner must run `sotto peer rm` first" },
    [REFUSAL_NO_HOME] = { "no_home", "this machine was a worker, and its domain has no home there "
                                     "now; enrol the home first or, to make this machine the home, "
                                     "`sotto peer rm` the master here" },
    [REFUSAL_FULL] = { "full", "it has as many lite machines as a master takes; its owner must run "
                               "`sotto node rm` first" },
};

const char *refusal_name(enum refusal refusal)
{
    return refusals[refusal].name;
}

json_t *greeting_new(const char *purpose, const char *domain)
{
    return json_pack("{s[i] ss ss}", "versions", PROTOCOL_VERSION, "purpose", purpose, "domain",
                     domain);
}

struct mismatch version_mismatch(const json_t *message)
{
    AUTO(buf_release) struct buf theirs = { 0 };
    struct mismatch mismatch;
    json_int_t newest = 0;

    JSON_FOREACH(version, json_object_get(message, "versions")) {
        newest = MAX(newest, json_integer_value(version));
        if (version_index < VERSIONS_SHOWN_MAX)
            buf_printf(&theirs, "%s%lld", theirs.length ? ", " : "", json_integer_value(version));
    }
    snprintf(mismatch.text, sizeof mismatch.text,
             "it speaks version %s of the link protocol, and we speak %d; upgrade %s",
             theirs.length ? buf_text(&theirs) : "(none)", PROTOCOL_VERSION,
             newest > PROTOCOL_VERSION ? "this node" : "that node");
    return mismatch;
}

int answer_check(const json_t *answer, struct error *err)
{
    const char *refused = json_get_text(answer, "refused");

    if (text_equal(refused, refusals[REFUSAL_UNPAIRED].name))
        return error_set(err, ERROR_REFUSED, PEER_LINK_DISOWNED);
    if (text_equal(refused, refusals[REFUSAL_VERSION].name))
        return error_set(err, ERROR_REFUSED, "refused: %s", version_mismatch(answer).text);
    for (enum refusal refusal = REFUSAL_MALFORMED; refusal < REFUSAL_COUNT; refusal++)
        if (text_equal(refused, refusals[refusal].name))
            return error_set(err, refusal == REFUSAL_BUSY ? ERROR_UNAVAILABLE : ERROR_REFUSED,
                             "refused: %s", refusals[refusal].advice);
    if (refused)
        return error_set(err, ERROR_REFUSED,
                         "refused, for a reason that this release does not know");
    if (json_get_int(answer, "version") != PROTOCOL_VERSION)
        return error_set(err, ERROR_REFUSED,
                         "it chose version %lld of the link protocol, and we offered %d",
                         (long long)json_get_int(answer, "version"), PROTOCOL_VERSION);
    return 0;
}

enum refusal greeting_check(const json_t *greeting)
{
    struct error ignored;

    JSON_FOREACH(version, json_object_get(greeting, "versions"))
        if (json_integer_value(version) == PROTOCOL_VERSION)
            return name_check_domain(json_get_text(greeting, "domain"), &ignored) < 0
                       ? REFUSAL_MALFORMED
                       : REFUSAL_NONE;
    return REFUSAL_VERSION;
}

json_t *answer_new(enum refusal refusal)
{
    if (refusal == REFUSAL_NONE)
        return json_pack("{si}", "version", PROTOCOL_VERSION);
    return json_pack("{ss s[i]}", "refused", refusal_name(refusal), "versions", PROTOCOL_VERSION);
}
